"""The profile: what normal graphs look like in each view, and how far a graph lies from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from fedcore.anomaly.views import DEGREES, EXTREMES, VIEWS, View, Views
from fedcore.arrays import BoolArray, FloatArray

GRAPHS_AT_ONCE = 4096


@dataclass(frozen=True)
class Profile:
    """For each view, the sum G [width, width] of the outer products of normal graphs' vectors.

    A binned view needs only G's diagonal. The size does not grow with the number of graphs, and
    sites' profiles add up.
    """

    grams: dict[str, FloatArray]

    @classmethod
    def of(cls, views: Views, members: BoolArray) -> Self:
        """Return the profile of the graphs that are `members`."""
        grams = {name: _empty(VIEWS[name]) for name in views}
        for name, rows in views.items():
            for part in _parts(rows[members]):
                grams[name] += np.square(part).sum(axis=0) if VIEWS[name].binned else part.T @ part
        return cls(grams)

    def novelty(self, views: Views, members: BoolArray) -> dict[str, FloatArray]:
        """Return [graphs] for each view. `members` are judged as if they had been left out."""
        novelty = {}
        for name, gram in self.grams.items():
            by_bins = _surprise if name == DEGREES else _rarity
            measure = by_bins if VIEWS[name].binned else _uncertainty
            novelty[name] = measure(gram, VIEWS[name].ridge, views[name], members)
        return novelty

    def flat(self) -> FloatArray:
        """Return what this site adds to a sum, as long at every site: zeros for a missing view."""
        grams = {name: _empty(view) for name, view in VIEWS.items()} | self.grams
        # Extremes have no bound, and a sum needs one: the number of graphs, in G's last entry.
        extremes = grams[EXTREMES]
        grams[EXTREMES] = extremes * (extremes[-1, -1] / max(extremes.max(), 1))
        return np.concatenate([_fold(gram) for gram in grams.values()])

    def within(self, total: FloatArray) -> Self:
        """Return the profile of a group, given the rounded sum of `flat`s that includes this."""
        lengths = [len(_fold(_empty(view))) for view in VIEWS.values()]
        folded = np.split(total - self.flat(), np.cumsum(lengths)[:-1])
        others = dict(zip(VIEWS, folded, strict=True))
        return type(self)(
            {name: own + _unfold(others[name], VIEWS[name]) for name, own in self.grams.items()}
        )


def _uncertainty(
    gram: FloatArray, ridge: float, rows: FloatArray, members: BoolArray
) -> FloatArray:
    """sqrt(v (G + ridge)^-1 v): the root of ridge leverage, and a Gaussian process's deviation."""
    factor = cholesky(gram + ridge * np.eye(len(gram)), lower=True)
    solved = (solve_triangular(factor, part.T, lower=True) for part in _parts(rows))
    leverage = np.concatenate([np.square(columns).sum(axis=0) for columns in solved])
    # Sherman-Morrison takes a graph's own outer product back out of G.
    leverage[members] /= 1 - leverage[members]
    return np.sqrt(leverage)


def _surprise(totals: FloatArray, prior: float, rows: FloatArray, members: BoolArray) -> FloatArray:
    """The cross-entropy of a graph's shares v^2 under the normal graphs'."""
    shares = np.square(rows, dtype=np.float64)
    usual = totals - members[:, None] * shares + prior
    return -(shares * np.log(usual / usual.sum(axis=1, keepdims=True))).sum(axis=1)


def _rarity(counts: FloatArray, prior: float, rows: FloatArray, members: BoolArray) -> FloatArray:
    """One over the root of how many other graphs have the rarest of a graph's bins."""
    fewest = np.concatenate([np.where(part, counts, np.inf).min(axis=1) for part in _parts(rows)])
    return (fewest - members + prior) ** -0.5


def _empty(view: View) -> FloatArray:
    return np.zeros(view.width if view.binned else (view.width, view.width))


def _fold(gram: FloatArray) -> FloatArray:
    return gram if gram.ndim == 1 else gram[np.triu_indices(len(gram))]


def _unfold(folded: FloatArray, view: View) -> FloatArray:
    """Undo `_fold`, without the negative eigenvalues that rounding has brought in."""
    if view.binned:
        return np.maximum(folded, 0)
    upper = _empty(view)
    upper[np.triu_indices(view.width)] = folded
    values, vectors = np.linalg.eigh(upper, UPLO="U")
    return vectors * np.maximum(values, 0) @ vectors.T


def _parts(rows: FloatArray) -> Iterator[FloatArray]:
    """Yield the rows in double precision, since a member's leverage can be very near 1."""
    for start in range(0, len(rows), GRAPHS_AT_ONCE):
        yield rows[start : start + GRAPHS_AT_ONCE].astype(np.float64)
