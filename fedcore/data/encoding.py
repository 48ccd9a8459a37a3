"""Turn values into model inputs, by rules that are the same at every site and in every process."""

import hashlib
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import FloatArray, TextArray
from fedcore.data.forms import Categories, NamedSparse

# Two names are confused only if they share all their buckets.
BUCKETS_PER_NAME = 3
EXACT_UP_TO = 16
_LARGEST = np.finfo(np.float64).max


class Scale(NamedTuple):
    """How a numeric column is standardised: (compress(x, exponent) - center) / spread."""

    exponent: int = 0
    center: float = 0.0
    spread: float = 1.0

    def apply(self, values: FloatArray) -> FloatArray:
        """Return finite values, with a blank at the federation's mean."""
        return tame((compress(values, self.exponent) - self.center) / self.spread)

    def undo(self, scaled: FloatArray) -> FloatArray:
        """Return the values that `apply` takes to `scaled`, within +-`EXACT_UP_TO`."""
        with np.errstate(over="ignore"):
            compressed = scaled.astype(np.float64) * self.spread + self.center
            return np.ldexp(np.sinh(compressed), self.exponent)


def compress(values: FloatArray, exponent: int) -> FloatArray:
    """Return asinh(x / 2**exponent): linear for usual values, logarithmic for a heavy tail."""
    with np.errstate(over="ignore"):
        ratio = np.ldexp(values.astype(np.float64), -exponent)
    return np.arcsinh(np.clip(ratio, -_LARGEST, _LARGEST))


def tame(values: FloatArray) -> FloatArray:
    """Keep values within +-EXACT_UP_TO, let larger ones grow by their logarithm, zero blanks."""
    finite = np.nan_to_num(values)
    exact = np.clip(finite, -EXACT_UP_TO, EXACT_UP_TO)
    return (exact + np.sign(finite) * np.log1p(np.abs(finite - exact))).astype(np.float32)


def buckets(names: TextArray, width: int, salt: str) -> csr_array:
    """Return [names, width], with ones in the distinct buckets that each name hashes to."""
    size = 8 * BUCKETS_PER_NAME
    digests = b"".join(
        hashlib.blake2b(f"{salt}\0{name}".encode(), digest_size=size).digest() for name in names
    )
    hashes = np.frombuffer(digests, dtype="<u8").reshape(-1, BUCKETS_PER_NAME)
    picks = (hashes % (width - np.arange(BUCKETS_PER_NAME, dtype=np.uint64))).astype(np.int32)
    # Draw without replacement: each pick counts only the buckets that are still free.
    for draw in range(1, BUCKETS_PER_NAME):
        for taken in np.sort(picks[:, :draw], axis=1).T:
            picks[:, draw] += picks[:, draw] >= taken
    starts = np.arange(0, picks.size + 1, BUCKETS_PER_NAME, dtype=np.int32)
    ones = np.ones(picks.size, dtype=np.float32)
    return csr_array((ones, np.sort(picks, axis=1).ravel(), starts), shape=(len(names), width))


def hash_categories(column: Categories, width: int, salt: str) -> csr_array:
    """Return [nodes, width], with an empty row for a blank."""
    by_value = buckets(column.values, width, salt)
    by_value.resize(len(column.values) + 1, width)  # the code -1 picks this last row
    return by_value[column.codes]


def hash_sparse(features: NamedSparse, width: int) -> csr_array:
    """Return [nodes, width], with each tamed value added to the buckets of its name."""
    matrix = features.matrix
    tamed = csr_array((tame(matrix.data), matrix.indices, matrix.indptr), shape=matrix.shape)
    return tamed @ buckets(features.names, width, "")


def stack_flags(columns: list[FloatArray], nodes: int) -> csr_array:
    """Return [nodes, columns] for columns that are mostly zero, without a dense copy of all."""
    rows = [np.flatnonzero(column) for column in columns]
    values = [column[kept] for column, kept in zip(columns, rows, strict=True)]
    starts = np.cumsum([0, *map(len, rows)])
    by_column = (tame(np.concatenate(values)), np.concatenate(rows), starts)
    return csr_array(by_column, shape=(len(columns), nodes)).T.tocsr()
