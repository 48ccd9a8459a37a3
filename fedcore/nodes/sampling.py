"""Weighted samples of rows, whose weighted sums estimate the sums over all rows."""

import numpy as np

from fedcore.arrays import FloatArray, IntArray


def by_importance(
    importance: FloatArray, size: float, rng: np.random.Generator
) -> tuple[IntArray, FloatArray]:
    """Draw up to about `size` rows, each by its positive `importance`. Return their weights too."""
    if len(importance) <= size:
        return np.arange(len(importance)), np.ones(len(importance))
    chances = np.minimum(size * importance / importance.sum(), 1)
    chosen = np.flatnonzero(rng.random(len(chances)) < chances)
    return chosen, 1 / chances[chosen]


def thinned(targets: FloatArray, size: int) -> FloatArray:
    """Zero all but about `size` rows of `targets` [rows, classes]. A rare class stays whole."""
    rows = np.flatnonzero(targets.any(axis=1))
    if len(rows) <= size:
        return targets
    totals = targets.sum(axis=0, dtype=np.float64)
    importance = targets[rows] @ (1 / np.where(totals > 0, totals, 1))
    chosen, weights = by_importance(importance, size, np.random.default_rng(0))
    kept = np.zeros_like(targets)
    kept[rows[chosen]] = targets[rows[chosen]] * weights[:, None]
    return kept
