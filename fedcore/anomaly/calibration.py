"""Compare values with those of normal graphs. A graph is never compared with itself."""

from typing import NamedTuple, Self

import numpy as np

from fedcore.arrays import BoolArray, FloatArray

# Floors for a deviation, as a share of the mean and as such. Without them, rounding noise would
# count as evidence wherever all normal graphs agree.
RELATIVE_FLOOR = 0.02
ABSOLUTE_FLOOR = 1e-3
# Added to the spread of a trend's causes, so that equal ones give no slope.
SPREAD_FLOOR = 0.05
# Scores this close are a tie: equal graphs in different batches differ in their last bits.
TIE = 1e-4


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

    def standardize(self, values: FloatArray, members: BoolArray) -> FloatArray:
        """Return z-scores. Rows that are `members` of the baseline are first taken out of it.

        Fewer than two other graphs say nothing of what is usual, and give 0.
        """
        others = (self.size - members)[:, None]
        growth = self.size / np.maximum(others, 1)
        distance = (values - self.mean) * growth
        own_part = members[:, None] * distance**2 / np.maximum(self.size, 1)
        deviation = np.sqrt(np.maximum(growth * self.variance - own_part, 0))
        floor = RELATIVE_FLOOR * np.abs(values - distance) + ABSOLUTE_FLOOR
        return np.where(others < 2, 0, distance / (deviation + floor))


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

    def level(self, pairs: FloatArray, members: BoolArray) -> FloatArray:
        """Return the values as the mean cause would give them. No member has a say in its slope."""
        centred = pairs - self.mean
        own_part = members * centred[:, 0] * self.size / np.maximum(self.size - 1, 1)
        spread, together = (self.moments - own_part[:, None] * centred).T
        return pairs[:, 1] - together / (spread + SPREAD_FLOOR) * centred[:, 0]


def p_values(scores: FloatArray, normal_scores: FloatArray, members: BoolArray) -> FloatArray:
    """Return conformal p-values: the share of the normal graphs and the graph itself that score
    at least as high. `normal_scores` is sorted, and already holds those of `members`."""
    as_high = len(normal_scores) - np.searchsorted(normal_scores, scores - TIE)
    return (as_high + ~members) / (len(normal_scores) + ~members)


def smallest_rate(normal_graphs: int) -> float:
    """Return the lowest p-value that a new graph can get, and so the lowest rate that flags any."""
    return 1 / (normal_graphs + 1)
