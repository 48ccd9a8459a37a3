"""The site's own labels as evidence for the nodes near them: arrays [own nodes, classes]."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Split
from fedcore.nodes.blend import log_odds

LABEL_HOPS = 6
# Labels are biased if a class's score tells the labelled nodes from the others with an AUC this
# far from a half, and chance is this unlikely as the cause.
LEAST_SHIFT, CHANCE = 0.1, 0.002


def label_bias(scores: FloatArray, split: IntArray, labels: IntArray) -> FloatArray:
    """Return each class's share of the training labels, or zeros if those are a fair sample.

    A site that labels mostly its frauds has frauds near every node, and validation nodes cannot
    show that this misleads. It shows in `scores` from features alone, which then differ between
    the validation nodes and those without a usable label.
    """

    classes = scores.shape[1]
    validating = scores[split == Split.VAL]
    others = scores[np.isin(split, [Split.NONE, Split.TEST])]
    if not (len(validating) and len(others) and Split.TRAIN in split):
        return np.zeros(classes, np.float32)
    # The Mann-Whitney test. Importing SciPy's would take a tenth of a run on Cora.
    shifts = np.abs(np.array(list(map(_auc, validating.T, others.T))) - 0.5)
    m, n = len(validating), len(others)
    p_values = 2 * ndtr(-shifts / np.sqrt((m + n + 1) / (12 * m * n)))
    biased = ((shifts > LEAST_SHIFT) & (p_values < CHANCE / classes)).any()
    taught = np.bincount(labels[split == Split.TRAIN], minlength=classes)
    return (biased * taught / taught.sum()).astype(np.float32)


def training_labels(adjacency: csr_array, labels: IntArray, bias: FloatArray) -> list[FloatArray]:
    """Return the training labels one hop away, and spread over all edges that the site knows."""
    return _beyond_bias(_adjacent_and_spread, adjacency, labels, bias)


def others_labels(adjacency: csr_array, labels: IntArray, bias: FloatArray) -> list[FloatArray]:
    """Return the labels one and two hops away, the latter also by way of halo nodes.

    A node's own label has no part in its row, so validation nodes stay held out.
    """
    return _beyond_bias(_one_and_two_hops, adjacency, labels, bias)


def _auc(first: FloatArray, second: FloatArray) -> float:
    ordered = np.sort(second)
    below = np.searchsorted(ordered, first, "left") + np.searchsorted(ordered, first, "right")
    return float(below.mean() / 2 / len(second))


def _beyond_bias(
    count: Callable[[csr_array, FloatArray], list[FloatArray]],
    adjacency: csr_array,
    labels: IntArray,
    bias: FloatArray,
) -> list[FloatArray]:
    """Count the labels, less what any labelled node of a biased site would have said."""
    seeds = np.zeros((adjacency.shape[0], len(bias)), np.float32)
    members = np.flatnonzero(labels >= 0)
    seeds[members, labels[members]] = 1
    pieces = count(adjacency, seeds)
    if bias.any():
        seeds[members] = bias
        pieces = list(map(np.subtract, pieces, count(adjacency, seeds)))
    return [piece[: len(labels)] for piece in pieces]


def _adjacent_and_spread(adjacency: csr_array, seeds: FloatArray) -> list[FloatArray]:
    degrees = np.maximum(np.diff(adjacency.indptr), 1).astype(np.float32)[:, None]
    spread = seeds
    for _ in range(LABEL_HOPS):
        spread = seeds + 0.8 * (adjacency @ spread) / degrees
    spread = spread + 0.01 / seeds.shape[1]
    return [np.log1p(adjacency @ seeds), log_odds(spread / spread.sum(axis=1, keepdims=True))]


def _one_and_two_hops(adjacency: csr_array, seeds: FloatArray) -> list[FloatArray]:
    adjacent = adjacency @ seeds
    # A path through a hub says less. Powers of two make taking out the paths that return exact.
    through = np.exp2(-np.round(np.log2(np.maximum(np.diff(adjacency.indptr), 1)) / 2))[:, None]
    further = adjacency @ (through * adjacent) - (adjacency @ through) * seeds
    return [np.log1p(adjacent), np.log1p(further)]
