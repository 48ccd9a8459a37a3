"""What speaks for each class at a node. None of it leaves the site; the blend weighs it.

Each piece of evidence is an array [own nodes, classes].
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import FloatArray, IntArray
from fedcore.nodes.score_sums import Chains
from fedcore.nodes.scorer import FOLDS, NO_FOLD

LARGEST_EVIDENCE = 10
# Added to probabilities before taking logarithms, as a share of an even guess.
SMOOTHING = 0.07
LABEL_HOPS = 6
# A class with this many examples has its affinity shrunk by half.
AFFINITY_PRIOR = 5
# The first weights of the network, the student early and late, and labels one and two hops away.
LATE_GUESS = (0.3, 0.0, 0.2, 0.0, 0.0)
# The student's first average is timid, and the blend's pull would deny it a large weight.
FIRST_AVERAGE_GAIN = 4


class Clues(NamedTuple):
    """What the linear models say of a site's own nodes."""

    hops: list[FloatArray]  # class probabilities from the node alone, then from ever further away
    kinship: FloatArray


class LateClues(NamedTuple):
    """What joins the blend after the rounds. No model is taught from it."""

    network: FloatArray  # class probabilities
    student: FloatArray  # [own nodes, 2, classes]: after its first exchange, and after its last
    labels: IntArray  # -1 but for training and validation nodes


def chain_clues(chains: Chains, affinity: FloatArray) -> Clues:
    """Return the clues of score sums: each hop's mean over the two chains."""
    hops = [hop.mean(axis=1) for hop in (chains.exact, *chains.hops[1:])]
    return Clues(hops, _kinship(chains, affinity))


def spread_clues(first: list[FloatArray], adjacency: csr_array, hops: int) -> Clues:
    """Continue the `first` hops over the edges that the site knows, which costs no exchange."""
    alone, found = first[0], list(first)
    sizes = np.diff(adjacency.indptr)[:, None] + np.float32(1)
    while len(found) <= hops:
        found.append((adjacency @ found[-1] + found[-1]) / sizes)
    return Clues([hop[: len(alone)] for hop in found], np.zeros_like(alone))


def gather(
    clues: Clues, adjacency: csr_array, labels: IntArray, late: LateClues | None
) -> FloatArray:
    """Return all evidence, in the order of `first_guess`: [own nodes, classes, pieces].

    `labels` is -1 but for training nodes.
    """
    hops, kinship = clues
    nearby = _nearby_labels(adjacency, labels, kinship.shape[1])
    pieces = [*map(log_odds, hops), *hops, *nearby, kinship]
    if late is None:
        pieces += [np.zeros_like(kinship)] * len(LATE_GUESS)
    else:
        first, last = map(log_odds, late.student.swapaxes(0, 1))
        pieces += [log_odds(late.network), FIRST_AVERAGE_GAIN * first, last]
        pieces += others_labels(adjacency, late.labels, kinship.shape[1])
    return np.stack(pieces, axis=2, dtype=np.float32).clip(-LARGEST_EVIDENCE, LARGEST_EVIDENCE)


def hops_of(weights: FloatArray, classes: int) -> int:
    """Return the `hops` that a blend with these weights was fitted for."""
    return (len(weights) - classes - len(first_guess(0))) // 2


def first_guess(hops: int) -> FloatArray:
    """Return the weight that each piece has until validation nodes say otherwise."""
    logs, means = np.full(hops + 1, 2 / (hops + 1)), np.zeros(hops + 1)
    return np.concatenate([logs, means, [0.2, 0.2, 0.0], LATE_GUESS])


def log_odds(probabilities: FloatArray) -> FloatArray:
    """Return smoothed logarithms that are about 0 for an even guess."""
    return np.log(probabilities * probabilities.shape[1] + SMOOTHING)


def _nearby_labels(adjacency: csr_array, labels: IntArray, classes: int) -> list[FloatArray]:
    """Return the site's own training labels one hop away, and spread over all edges it knows."""
    own, seeds = len(labels), _seeds(labels, adjacency.shape[0], classes)
    adjacent = (adjacency @ seeds)[:own]
    degrees = np.maximum(np.diff(adjacency.indptr), 1).astype(np.float32)[:, None]
    spread = seeds
    for _ in range(LABEL_HOPS):
        spread = seeds + 0.8 * (adjacency @ spread) / degrees
    spread = spread[:own] + 0.01 / classes
    return [np.log1p(adjacent), log_odds(spread / spread.sum(axis=1, keepdims=True))]


def others_labels(adjacency: csr_array, labels: IntArray, classes: int) -> list[FloatArray]:
    """Return the site's own labels one and two hops away, the latter also by way of far ends.

    A node's own label has no part in its row, so validation nodes stay held out.
    """
    own, seeds = len(labels), _seeds(labels, adjacency.shape[0], classes)
    adjacent = adjacency @ seeds
    # A path through a hub says less. Powers of two make taking out the paths that return exact.
    through = np.exp2(-np.round(np.log2(np.maximum(np.diff(adjacency.indptr), 1)) / 2))[:, None]
    further = adjacency @ (through * adjacent) - (adjacency @ through) * seeds
    return [np.log1p(adjacent[:own]), np.log1p(further[:own])]


def _seeds(labels: IntArray, nodes: int, classes: int) -> FloatArray:
    seeds, members = np.zeros((nodes, classes), np.float32), np.flatnonzero(labels >= 0)
    seeds[members, labels[members]] = 1
    return seeds


def affinity_terms(chains: Chains) -> FloatArray:
    """Return the neighbors' mean scores, summed over each class's training nodes.

    The result is [classes, classes]. A node uses the chain that did not see its label.
    """
    members = np.flatnonzero(chains.folds != NO_FOLD)
    around = chains.around[members, (chains.folds[members] + 1) % FOLDS]
    terms = np.zeros((around.shape[1],) * 2)
    np.add.at(terms, chains.labels[members], _shares(around))
    return terms


def _kinship(chains: Chains, affinity: FloatArray) -> FloatArray:
    """How much a node's neighbors look like those of each class, whether alike or different."""
    examples = affinity.sum(axis=1, keepdims=True)
    usual = affinity.sum(axis=0) / max(examples.sum(), 1)
    typical = (affinity - examples * usual) / (examples + AFFINITY_PRIOR)
    around = chains.around.sum(axis=1)
    sizes = np.square(typical).sum(axis=1)
    closeness = ((_shares(around) - usual) @ typical.T - sizes / 2) / (sizes.mean() + 1e-6)
    return closeness * np.log1p(around.sum(axis=1, keepdims=True) / FOLDS) / 2


def _shares(sums: FloatArray) -> FloatArray:
    return sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-6)
