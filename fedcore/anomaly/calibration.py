"""Compare values with those of normal graphs, but never with the graph itself or its copies."""

from typing import NamedTuple, Self

import numpy as np

from fedcore.anomaly.sketches import Hashes
from fedcore.arrays import BoolArray, FloatArray, IntArray

# Floors for a deviation, as a share of the mean and as such. Without them, rounding noise would
# count as evidence wherever all normal graphs agree.
RELATIVE_FLOOR = 0.02
ABSOLUTE_FLOOR = 1e-3
# Added to the spread of a trend's causes, so that equal ones give no slope.
SPREAD_FLOOR = 0.05
# Scores this close are a tie: equal graphs in different batches differ in their last bits.
TIE = 1e-4
# The upper edges of the bins in which sites pool their scores, about 2% apart.
SCORE_EDGES = np.append(np.geomspace(1e-3, 1e6, 1023), np.inf)


class Baseline(NamedTuple):
    """The number of some normal graphs, and the mean and variance of each of their columns."""

    size: FloatArray
    mean: FloatArray
    variance: FloatArray

    @classmethod
    def of(cls, values: FloatArray) -> Self:
        """Summarise [graphs, columns], even if there is no graph."""
        size = max(len(values), 1)
        mean = values.sum(axis=0, dtype=np.float64) / size
        return cls(np.array(float(len(values))), mean, np.square(values - mean).sum(axis=0) / size)

    def standardize(self, values: FloatArray, copies: IntArray) -> FloatArray:
        """Return z-scores. Each row's `copies` in the baseline are first taken out of it.

        Fewer than two other graphs say nothing of what is usual, and give 0.
        """
        others = (self.size - copies)[:, None]
        growth = self.size / np.maximum(others, 1)
        distance = (values - self.mean) * growth
        own_part = copies[:, None] * distance**2 / np.maximum(self.size, 1)
        deviation = np.sqrt(np.maximum(growth * self.variance - own_part, 0))
        floor = RELATIVE_FLOOR * np.abs(values - distance) + ABSOLUTE_FLOOR
        return np.where(others < 2, 0, distance / (deviation + floor))

    def varies(self) -> BoolArray:
        """Say of each column whether the graphs differ in it by more than the floors."""
        return np.sqrt(self.variance) > RELATIVE_FLOOR * np.abs(self.mean) + ABSOLUTE_FLOOR


class Trend(NamedTuple):
    """The least-squares line through some normal graphs' (cause, value) pairs."""

    size: FloatArray
    mean: FloatArray  # [2]
    moments: FloatArray  # [2]: the centred sums of cause times cause, and of cause times value

    @classmethod
    def of(cls, pairs: FloatArray) -> Self:
        """Summarise [graphs, 2]."""
        mean = pairs.mean(axis=0, dtype=np.float64)
        centred = pairs - mean
        return cls(np.array(float(len(pairs))), mean, centred[:, 0] @ centred)

    def level(self, pairs: FloatArray, copies: IntArray) -> FloatArray:
        """Return the values as the mean cause would give them. No `copies` shape their slope."""
        centred = pairs - self.mean
        own_part = copies * centred[:, 0] * self.size / np.maximum(self.size - copies, 1)
        spread, together = (self.moments - own_part[:, None] * centred).T
        return pairs[:, 1] - together / (spread + SPREAD_FLOOR) * centred[:, 0]


def copy_groups(digests: Hashes) -> IntArray:
    """Number training graphs so that those which must be left out together have one number.

    Copies would vouch for each other, as nothing will for a new graph. But what makes up much of
    the data will come again: a graph with more copies than the root of all is left out alone.
    """
    _, group, counts = np.unique(digests, return_inverse=True, return_counts=True)
    recurs = counts[group] ** 2 > len(digests)
    order = np.argsort(group, kind="stable")
    starts = (np.diff(group[order], prepend=-1) > 0) | recurs[order]
    return (np.cumsum(starts) - 1)[np.argsort(order)]


def p_values(
    scores: FloatArray, normal_scores: FloatArray, members: BoolArray, weight: float = 1
) -> FloatArray:
    """Return conformal p-values: the share of the normal graphs and the graph itself that score
    at least as high. `normal_scores` is sorted, and already holds those of `members`. A new graph
    has the `weight` of a training graph with its copies."""
    as_high = len(normal_scores) - np.searchsorted(normal_scores, scores - TIE)
    return (as_high + weight * ~members) / (len(normal_scores) + weight * ~members)


def score_histogram(scores: FloatArray) -> IntArray:
    """Count scores in the bins of `SCORE_EDGES`."""
    return np.bincount(np.searchsorted(SCORE_EDGES, scores), minlength=len(SCORE_EDGES))


def pooled_scores(own: FloatArray, others: FloatArray) -> FloatArray:
    """Add other sites' histogram to sorted scores. Theirs are rounded up, towards fewer alarms."""
    return np.sort(np.concatenate([own, np.repeat(SCORE_EDGES, np.rint(others).astype(np.int64))]))
