"""What speaks for each class at a node. None of it leaves the site; the blend weighs it.

Each piece of evidence is an array [own nodes, classes].
"""

import numpy as np

from fedcore.arrays import FloatArray
from fedcore.nodes.score_sums import Chains
from fedcore.nodes.scorer import FOLDS, NO_FOLD

LARGEST_EVIDENCE = 10
# Added to probabilities before taking logarithms, as a share of an even guess.
SMOOTHING = 0.07
LABEL_HOPS = 6
# A class with this many examples has its affinity shrunk by half.
AFFINITY_PRIOR = 5


def gather(
    chains: Chains,
    affinity: FloatArray,
    network: FloatArray | None = None,
) -> FloatArray:
    """Return all evidence, in the order of `first_guess`: [own nodes, classes, pieces]."""
    means = [hop.mean(axis=1) for hop in (chains.exact, *chains.hops[1:])]
    learned = np.zeros_like(means[0]) if network is None else log_odds(network)
    pieces = [
        *map(log_odds, means),
        *means,
        *_nearby_labels(chains),
        _kinship(chains, affinity),
        learned,
    ]
    return np.stack(pieces, axis=2, dtype=np.float32).clip(-LARGEST_EVIDENCE, LARGEST_EVIDENCE)


def first_guess(hops: int) -> FloatArray:
    """Return the weight that each piece has until validation nodes say otherwise."""
    logs, means = np.full(hops + 1, 2 / (hops + 1)), np.zeros(hops + 1)
    return np.concatenate([logs, means, [0.2, 0.2, 0.0, 0.5]])


def log_odds(probabilities: FloatArray) -> FloatArray:
    """Return smoothed logarithms that are about 0 for an even guess."""
    return np.log(probabilities * probabilities.shape[1] + SMOOTHING)


def _nearby_labels(chains: Chains) -> list[FloatArray]:
    """Return the site's own training labels one hop away, and spread over all edges it knows."""
    own, _, classes = chains.hops[0].shape
    adjacency, members = chains.adjacency, np.flatnonzero(chains.folds != NO_FOLD)
    seeds = np.zeros((adjacency.shape[0], classes), np.float32)
    seeds[members, chains.labels[members]] = 1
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
