"""Trees as plain arrays, on a grid of bins that depends on no data.

A tree is complete: node `i` has the children `2i + 1` and `2i + 2`. Where it does not split, all
rows go left.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedcore.arrays import FloatArray, IntArray

Bins = NDArray[np.uint8]

DEPTH = 5
SPLITS, LEAVES = 2**DEPTH - 1, 2**DEPTH
NO_SPLIT = 255
# Bins to a standard deviation near the mean. The last one starts about 7 deviations from it.
BINS_PER_UNIT = 48
ROWS_AT_ONCE = 8192  # they stay in the cache while all trees read them


class Forest(NamedTuple):
    shapes: IntArray  # [trees, 2, SPLITS]: each split's column, and the last bin that goes left
    values: FloatArray  # [trees, SPLITS + LEAVES, classes]: logits; for a split, its leaves' mean

    def trees(self, start: int, stop: int | None = None) -> "Forest":
        return Forest(self.shapes[start:stop], self.values[start:stop])

    def logits(self, bins: Bins, earlier: FloatArray | None = None) -> FloatArray:
        """Map `bins` [rows, columns] to [rows, classes].

        Trees are added one by one to the logits of any `earlier` ones, so that a forest gives the
        same bits whole or in pieces.
        """
        total = np.zeros((len(bins), self.values.shape[2]), np.float32)
        total += 0 if earlier is None else earlier
        for start in range(0, len(bins), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            for shape, values in zip(*self, strict=True):
                total[rows] += values.take(path(shape, bins[rows])[-1], axis=0)
        return total

    def contributions(self, bins: Bins, of_class: int) -> FloatArray:
        """Credit each column with what its splits add to a class's logit: [rows, columns]."""
        credit, rows = np.zeros(bins.shape, np.float32), np.arange(len(bins))
        for shape, values in zip(*self, strict=True):
            margin = values[:, of_class] - np.delete(values, of_class, axis=1).mean(axis=1)
            nodes = path(shape, bins)
            for parent, child in pairwise(nodes):
                credit[rows, shape[0, parent]] += margin[child] - margin[parent]
        return credit


def binned(standardised: FloatArray) -> Bins:
    """Return each value's bin. The grid is fixed, so it shows nothing of any site's values."""
    places = np.rint(BINS_PER_UNIT * np.arcsinh(standardised, dtype=np.float32))
    return (places.clip(-127, 127) + 127).astype(np.uint8)


def unbinned(bins: Bins) -> FloatArray:
    """Return the middle of each bin."""
    return np.sinh((bins.astype(np.float32) - 127) / BINS_PER_UNIT)


def path(shape: IntArray, bins: Bins) -> list[IntArray]:
    """Return the node that each row is at on each level, from the root to its leaf."""
    columns, thresholds = shape
    flat, starts = bins.ravel(), np.arange(len(bins)) * bins.shape[1]
    nodes: list[IntArray] = [np.zeros(len(bins), np.intp)]
    for _ in range(DEPTH):
        at = nodes[-1]
        nodes.append(2 * at + 1 + (flat.take(starts + columns.take(at)) > thresholds.take(at)))
    return nodes


def with_splits(leaves: FloatArray, weights: FloatArray) -> FloatArray:
    """Put before `leaves` [trees, LEAVES, classes] each split's weighted mean of those below it."""
    levels, weights = [leaves], weights + 1e-9
    for _ in range(DEPTH):
        weighted, weights = levels[0] * weights, weights[:, ::2] + weights[:, 1::2]
        levels.insert(0, (weighted[:, ::2] + weighted[:, 1::2]) / weights)
    return np.concatenate(levels, axis=1, dtype=np.float32)
