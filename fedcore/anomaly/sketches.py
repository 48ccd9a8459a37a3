"""Fixed random maps that turn any graph's description into vectors of a known width.

Every site, run and release draws the same maps, so vectors can be compared and added anywhere.
Nothing here hides anything: the hash only spreads values over buckets.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from fedcore.arrays import FloatArray
from fedcore.seeds import derive_seed

Hashes = NDArray[np.uint64]


def scramble(values: NDArray[np.integer], salt: int = 0) -> Hashes:
    """Hash integers one by one, with SplitMix64's finaliser."""
    state = values.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    return np.bitwise_xor(state, state >> 31, dtype=np.uint64)


def run_sums(hashes: Hashes, ptr: NDArray[np.integer]) -> Hashes:
    """Hash each multiset `hashes[ptr[i] : ptr[i + 1]]`, by a sum that wraps around."""
    running = np.zeros(len(hashes) + 1, np.uint64)
    np.cumsum(hashes, out=running[1:])
    return np.diff(running[ptr])


def row_hashes(rows: csr_array) -> Hashes:
    """Hash each row, so that equal rows and only those are likely to agree."""
    bits = rows.data.astype(np.float32).view(np.uint32)
    return run_sums(scramble(scramble(rows.indices) + bits), rows.indptr)


def fourier_features(
    rows: FloatArray, name: str, width: int, scale: float, spread: float = 1
) -> FloatArray:
    """Map [n, d] to unit vectors [n, width] whose dot products approximate a Gaussian kernel.

    Rows `scale` apart are still alike. With a `spread`, the kernel is a mixture of scales from
    `scale / spread` to `scale * spread`, which resolves near rows and still orders far ones.
    """
    scales = np.geomspace(scale / spread, scale * spread, width // 2, dtype=np.float32)
    angles = rows.astype(np.float32) @ (fixed_draws(name, rows.shape[1], width // 2) / scales)
    return np.hstack([np.cos(angles), np.sin(angles)]) * np.float32((2 / width) ** 0.5)


@lru_cache(maxsize=64)
def fixed_draws(name: str, rows: int, columns: int) -> FloatArray:
    """Return the standard normal matrix of this name and shape."""
    # Saved models rely on these draws, and only RandomState's stream is the same in every NumPy.
    random = np.random.RandomState(derive_seed("frequencies", name))
    return random.standard_normal((rows, columns)).astype(np.float32)
