"""Several integers in one slot: GFL-SAR's Boolean packing, for any range.

A slot holds `sum(value[lane] * base ** lane)`. That is linear, so slots add lane by lane, and the
lanes can be told apart again as long as each total stays within a range of `base` values.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedcore.arrays import FloatArray, IntArray
from fedcore.errors import OutOfRangeError
from fedcore.secure.ckks import SLOT_BITS, SLOTS
from fedcore.secure.errors import DamagedError


@dataclass(frozen=True)
class Range:
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise OutOfRangeError(f"The range from {self.low} to {self.high} is empty.")

    def holds(self, values: IntArray | FloatArray) -> bool:
        """Whether all values are in the range. NaN is in none."""
        return bool(not values.size or self.low <= values.min() <= values.max() <= self.high)

    def check(self, values: IntArray | FloatArray) -> None:
        if not self.holds(values):
            raise OutOfRangeError(
                f"Values from {values.min()} to {values.max()} do not fit a sum that allows this "
                f"site {self.low} to {self.high}."
            )


@dataclass(frozen=True)
class Packing:
    """The lanes of a sum whose every partial total lies in `total`."""

    total: Range

    @classmethod
    def of(cls, total: Range) -> "Packing":
        """Return the densest packing, with room for the zero that an absent site adds."""
        packing = cls(Range(min(int(total.low), 0), max(int(total.high), 0)))
        if packing.base > 2**SLOT_BITS:
            raise OutOfRangeError(
                f"A sum from {total.low} to {total.high} needs more than {SLOT_BITS} bits. "
                "Rescale the values, or round them more coarsely."
            )
        return packing

    @property
    def base(self) -> int:
        return max(self.total.high - self.total.low + 1, 2)

    @cached_property
    def lanes(self) -> int:
        lanes = 1
        while self.base ** (lanes + 1) <= 2**SLOT_BITS:
            lanes += 1
        return lanes

    @property
    def capacity(self) -> int:
        """The number of values in one ciphertext."""
        return self.lanes * SLOTS

    def count_slots(self, length: int) -> int:
        return -(-length // self.lanes)

    def count_blocks(self, length: int) -> int:
        return -(-length // self.capacity)

    def cut(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Return a view of each ciphertext's values."""
        flat = values.ravel()
        return [flat[at : at + self.capacity] for at in range(0, len(flat), self.capacity)]

    def check_allotment(self, own: Range) -> None:
        """Refuse a site's range if that site alone could overflow the sum."""
        self.total.check(np.array([own.low, own.high]))

    def pack(self, values: IntArray) -> IntArray:
        """[length] -> [slots]."""
        padding = -len(values) % self.lanes
        if padding:
            values = np.concatenate([values, np.zeros(padding, np.int64)])
        return np.einsum("l,ls->s", self._powers, values.reshape(self.lanes, -1))

    def pack_sparse(self, positions: IntArray, values: IntArray, length: int) -> IntArray:
        """Pack `length` values that are zero except at `positions`."""
        slots = np.zeros(self.count_slots(length), np.int64)
        lanes = positions // len(slots)
        np.add.at(slots, positions - lanes * len(slots), values * self._powers[lanes])
        return slots

    def unpack(self, slots: IntArray, length: int) -> IntArray:
        """[slots or more] -> [length]."""
        rest = slots[: self.count_slots(length)]
        values = np.empty((self.lanes, len(rest)), np.int64)
        for lane in values[:-1]:
            # NumPy vectorises division by a scalar, but not divmod.
            higher = (rest - self.total.low) // self.base
            np.subtract(rest, higher * self.base, out=lane)
            rest = higher
        if not self.total.holds(rest):
            raise DamagedError("A sum left its range: the sites' allotments add up to too much.")
        values[-1] = rest
        return values.ravel()[:length]

    @cached_property
    def _powers(self) -> IntArray:
        return self.base ** np.arange(self.lanes, dtype=np.int64)
