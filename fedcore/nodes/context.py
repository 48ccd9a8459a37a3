"""What the trees read besides a node's own row: its neighbors' rows, and their risk levels."""

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import FloatArray, IntArray
from fedcore.nodes.boosting import Rows, rows_with
from fedcore.nodes.forest import Bins, Forest, binned
from fedcore.nodes.labels import Labels

# Whose means follow a node's own columns, in this order.
AROUND = ("neighbors at this site", "their neighbors", "nodes that share a neighbor")
MOST_DISCRETE = 96
FEWEST_HOLDERS = 20  # of a discrete column that trees may split on
COLUMNS_AT_ONCE = 16
LEVELS = 8
RISK_FORESTS = 4


def common_columns(counts: FloatArray) -> IntArray:
    """Return the discrete columns that trees read, from how many nodes of all sites have each."""
    commonest = np.argsort(-counts, kind="stable")[:MOST_DISCRETE]
    return np.sort(commonest[counts[commonest] >= FEWEST_HOLDERS])


def means_around(x: FloatArray, adjacency: csr_array) -> list[Bins]:
    """Return the binned means of `x` [own nodes, columns] over each kind of node in `AROUND`."""
    own = len(x)
    within, out = adjacency[:own, :own], adjacency[:own]
    degrees = np.maximum(np.diff(within.indptr), 1).astype(np.float32)[:, None]
    # A neighbor that many share says less. Paths that return to the node are taken out.
    sharing = np.bincount(out.indices, minlength=out.shape[1])
    through = np.where(sharing > 1, 1 / np.maximum(sharing, 1), 0).astype(np.float32)[:, None]
    returning = out @ through
    others = np.maximum(out @ (sharing[:, None] > 1).astype(np.float32) - returning, 1e-3)
    means = [np.empty(x.shape, np.uint8) for _ in AROUND]
    for start in range(0, x.shape[1], COLUMNS_AT_ONCE):
        part = np.ascontiguousarray(x[:, (columns := slice(start, start + COLUMNS_AT_ONCE))])
        near = within @ part / degrees
        shared = (out @ (through * (out.T @ part)) - returning * part) / others
        for mean, values in zip(means, (near, within @ near / degrees, shared), strict=True):
            mean[:, columns] = binned(values)
    return means


def risk_examples(bins: Bins, labels: Labels, folds: IntArray, within: csr_array) -> list[Rows]:
    """Return for even and for odd folds the examples of a node's class, and its neighbors'."""
    examples = []
    for half in range(2):
        is_positive = labels.classes == labels.positive
        members = labels.trains & (folds % 2 == half)
        own = np.column_stack([members & ~is_positive, members & is_positive]).astype(np.float32)
        near = within @ own
        near /= np.maximum(near.sum(axis=1, keepdims=True), 1)
        examples += [rows_with(bins, targets, padded=True) for targets in (own, near)]
    return examples


def risk_levels(forests: list[Forest], bins: Bins, folds: IntArray) -> FloatArray:
    """Return how likely each node, and a neighbor of it, is to be positive: [own nodes, 2].

    Each is one of `LEVELS` steps from 0 to 1, from the forests that did not see the node's fold.
    """
    levels = np.empty((len(bins), 2), np.float32)
    for number, forest in enumerate(forests):
        speakers = folds % 2 != number // 2
        logits = forest.logits(bins[speakers]) - forest.values[0, 0]  # beyond the classes' shares
        steps = np.rint(2 * np.arcsinh(logits[:, 1] - logits[:, 0])) + LEVELS // 2 - 1
        levels[speakers, number % 2] = steps.clip(0, LEVELS - 1) / (LEVELS - 1)
    return levels


def mean_levels(sums: FloatArray) -> FloatArray:
    """Map sums of levels, and their count, to means that are 0 at the usual risk."""
    steps, count = sums[:, :-1] * (LEVELS - 1), sums[:, -1:]
    return ((steps - (LEVELS // 2 - 1) * count) / np.maximum(count, 1)).astype(np.float32)
