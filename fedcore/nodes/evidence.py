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


class Clues(NamedTuple):
    """What the linear models say of a site's own nodes."""

    hops: list[FloatArray]  # class probabilities from the node alone, then from ever further away
    kinship: FloatArray


def chain_clues(chains: Chains, affinity: FloatArray) -> Clues:
    """Return the clues of score sums: each hop's mean over the two chains."""
    hops = [hop.mean(axis=1) for hop in (chains.exact, *chains.hops[1:])]
    return Clues(hops, _kinship(chains, affinity))


def summed_clues(alone: FloatArray, summed: FloatArray, adjacency: csr_array, hops: int) -> Clues:
    """Return the clues of feature sums, from scores of own nodes' rows and of known nodes' sums.

    Further hops use the edges that the site knows, and so cost no exchange.
    """
    found, sizes = [alone, summed], np.diff(adjacency.indptr)[:, None] + np.float32(1)
    while len(found) <= hops:
        found.append((adjacency @ found[-1] + found[-1]) / sizes)
    return Clues([hop[: len(alone)] for hop in found], np.zeros_like(alone))


def gather(
    clues: Clues, adjacency: csr_array, labels: IntArray, network: FloatArray | None
) -> FloatArray:
    """Return all evidence, in the order of `first_guess`: [own nodes, classes, pieces].

    `labels` is -1 but for training nodes. The `network`'s probabilities join once it is trained.
    """
    hops, kinship = clues
    nearby = _nearby_labels(adjacency, labels, kinship.shape[1])
    learned = np.zeros_like(kinship) if network is None else log_odds(network)
    pieces = [*map(log_odds, hops), *hops, *nearby, kinship, learned]
    return np.stack(pieces, axis=2, dtype=np.float32).clip(-LARGEST_EVIDENCE, LARGEST_EVIDENCE)


def hops_of(weights: FloatArray, classes: int) -> int:
    """Return the `hops` that a blend with these weights was fitted for."""
    return (len(weights) - classes - len(first_guess(0))) // 2


def first_guess(hops: int) -> FloatArray:
    """Return the weight that each piece has until validation nodes say otherwise."""
    logs, means = np.full(hops + 1, 2 / (hops + 1)), np.zeros(hops + 1)
    return np.concatenate([logs, means, [0.2, 0.2, 0.0, 0.5]])


def log_odds(probabilities: FloatArray) -> FloatArray:
    """Return smoothed logarithms that are about 0 for an even guess."""
    return np.log(probabilities * probabilities.shape[1] + SMOOTHING)


def _nearby_labels(adjacency: csr_array, labels: IntArray, classes: int) -> list[FloatArray]:
    """Return the site's own training labels one hop away, and spread over all edges it knows."""
    own, members = len(labels), np.flatnonzero(labels >= 0)
    seeds = np.zeros((adjacency.shape[0], classes), np.float32)
    seeds[members, labels[members]] = 1
    adjacent = (adjacency @ seeds)[:own]
    degrees = np.maximum(np.diff(adjacency.indptr), 1).astype(np.float32)[:, None]
    spread = seeds
    for _ in range(LABEL_HOPS):
        spread = seeds + 0.8 * (adjacency @ spread) / degrees
    spread = spread[:own] + 0.01 / classes
    return [np.log1p(adjacent), log_odds(spread / spread.sum(axis=1, keepdims=True))]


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
