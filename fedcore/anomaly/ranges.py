"""The normal range of each thing that can be counted or measured, in the site's own units."""

from typing import NamedTuple, Self

import numpy as np

from fedcore.anomaly.norms import lookup
from fedcore.anomaly.sketches import Hashes
from fedcore.arrays import FloatArray

# The share of the normal graphs' values that lies beyond each end of a range.
TAIL = 0.01


class Ranges(NamedTuple):
    keys: Hashes  # sorted
    low: FloatArray
    high: FloatArray

    @classmethod
    def of(cls, keys: Hashes, values: FloatArray, at_least: int = 0) -> Self:
        """Summarise the values of each key, with zeros added until it has `at_least` of them."""
        known = ~np.isnan(values)
        order = np.flatnonzero(known)[np.lexsort([values[known], keys[known]])]
        distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        zeros = np.maximum(at_least - counts, 0)
        last = counts + zeros - 1
        # Rounding inwards keeps a training graph's own extreme out of the range that judges it.
        inset = np.minimum(np.ceil(TAIL * last).astype(np.int64), last // 2)
        low, high = (
            np.where(rank < zeros, 0.0, values[order][starts + np.maximum(rank - zeros, 0)])
            for rank in (inset, last - inset)
        )
        return cls(distinct, low, high)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        keys, low, high = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(keys)
        return cls(keys[order], low[order], high[order])

    def find(self, keys: Hashes, default: float = np.nan) -> tuple[FloatArray, FloatArray]:
        """Return the low and the high end for each key."""
        places = lookup(self.keys, keys)
        return np.append(self.low, default)[places], np.append(self.high, default)[places]
