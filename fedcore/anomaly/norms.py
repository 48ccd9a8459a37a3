"""What is normal for a number, given the kind of node or edge that it was measured on.

A runtime that is usual for one job is a fault in another, so each kind has its own mean and
deviation in each column.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from fedcore.anomaly.sketches import Hashes
from fedcore.arrays import BoolArray, FloatArray, IntArray

# A kind's variance starts from that within all kinds, which counts as this many values. So a
# column in whole seconds that happened never to vary does not raise an alarm at its first tick.
PRIOR_VALUES = 10
# In deviations of the whole column, which is standardised.
SPREAD_FLOOR = 0.003
# A kind with fewer values is judged against the whole column.
FEWEST_VALUES = 3


class Readings(NamedTuple):
    """Numeric columns of the nodes or of the edges of some graphs."""

    graph: IntArray  # [rows]
    kinds: Hashes  # [rows]
    values: FloatArray  # [rows, columns]


class Norms(NamedTuple):
    """The count, sum and sum of squares of each column, for each kind in the normal graphs."""

    kinds: Hashes  # [kinds], sorted
    moments: FloatArray  # [kinds, 3, columns]

    @classmethod
    def of(cls, readings: Readings, members: BoolArray) -> Self:
        """Summarise the graphs that are `members`."""
        rows = members[readings.graph]
        kinds, kind = np.unique(readings.kinds[rows], return_inverse=True)
        return cls(kinds, _moments(readings.values[rows], kind, len(kinds)))

    def deviations(self, readings: Readings, copies: IntArray) -> FloatArray:
        """Return z-scores [rows, columns]. Each graph's `copies` are first taken out."""
        graph, _, values = readings
        kind = lookup(self.kinds, readings.kinds)
        known = np.concatenate([self.moments, np.zeros((1, *self.moments.shape[1:]))])
        # All rows of one kind in one graph are judged alike.
        groups, group = np.unique(graph * len(known) + kind, return_inverse=True)
        owner, kind = np.divmod(groups, len(known))
        own = _moments(values, group, len(groups)) * copies[owner, None, None]
        count, mean, scatter = _centered(known[kind] - own)
        everywhere = known.sum(axis=0) - _sums(own, owner, len(copies))
        all_count, all_mean, all_scatter = _centered(everywhere)

        # The scatter within kinds, like all else, must not hold the graph's own values.
        kind_count, _, kind_scatter = _centered(known)
        freedom, own_freedom = np.maximum(kind_count - 1, 0), np.maximum(count - 1, 0)
        within = kind_scatter.sum(axis=0) - _sums(kind_scatter[kind] - scatter, owner, len(copies))
        within_freedom = freedom.sum(axis=0) - _sums(
            freedom[kind] - own_freedom, owner, len(copies)
        )
        prior = (np.maximum(within, 0) / np.maximum(within_freedom, 1))[owner]

        is_rare = count < FEWEST_VALUES
        variance = (scatter + PRIOR_VALUES * prior) / (own_freedom + PRIOR_VALUES)
        variance = np.where(is_rare, (all_scatter / np.maximum(all_count - 1, 1))[owner], variance)
        mean = np.where(is_rare, all_mean[owner], mean)
        z = (values - mean[group]) / (np.sqrt(variance) + SPREAD_FLOOR)[group]
        return np.nan_to_num(z).astype(np.float32)


def lookup(known: Hashes, wanted: Hashes) -> IntArray:
    """Return the place of each of `wanted` in the sorted `known`, or else `len(known)`."""
    places = np.searchsorted(known, wanted)
    return np.where(np.append(known, np.uint64(0))[places] == wanted, places, len(known))


def _moments(values: FloatArray, group: IntArray, groups: int) -> FloatArray:
    known = np.nan_to_num(values).astype(np.float64)
    powers = (~np.isnan(values), known, np.square(known))
    return np.stack([_sums(power, group, groups) for power in powers], axis=1)


def _sums(rows: FloatArray, group: IntArray, groups: int) -> FloatArray:
    ones = np.ones(len(group)), group, np.arange(len(group) + 1)
    flat = rows.reshape(len(rows), int(np.prod(rows.shape[1:])))
    return (csr_array(ones, shape=(len(group), groups)).T @ flat).reshape(groups, *rows.shape[1:])


def _centered(moments: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return counts, means, and sums of squares about the means."""
    count, total, squares = moments.transpose(1, 0, 2)
    mean = total / np.maximum(count, 1)
    return count, mean, np.maximum(squares - total * mean, 0)
