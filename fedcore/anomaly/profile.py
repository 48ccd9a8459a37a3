"""The profile: what normal graphs look like in each view, and how far a graph lies from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from fedcore.anomaly.views import DEGREES, VIEWS, Views
from fedcore.arrays import BoolArray, FloatArray

GRAPHS_AT_ONCE = 4096


@dataclass(frozen=True)
class Profile:
    """For each view, the sum G [width, width] of the outer products of normal graphs' vectors.

    Its size does not grow with the number of graphs, and sites' profiles add up.
    """

    grams: dict[str, FloatArray]

    @classmethod
    def of(cls, views: Views, members: BoolArray) -> Self:
        """Return the profile of the graphs that are `members`."""
        grams: dict[str, FloatArray] = {}
        for name, rows in views.items():
            grams[name] = np.zeros((rows.shape[1],) * 2)
            for part in _parts(rows[members]):
                grams[name] += part.T @ part
        return cls(grams)

    def novelty(self, views: Views, members: BoolArray) -> dict[str, FloatArray]:
        """Return [graphs] for each view. `members` are judged as if they had been left out."""
        novelty = {}
        for name, gram in self.grams.items():
            measure = _surprise if name == DEGREES else _uncertainty
            novelty[name] = measure(gram, VIEWS[name].ridge, views[name], members)
        return novelty

    def flat(self) -> FloatArray:
        """Return the upper triangles, as long at every site: zeros stand for a missing view."""
        return np.concatenate(
            [
                self.grams.get(name, np.zeros((view.width,) * 2))[np.triu_indices(view.width)]
                for name, view in VIEWS.items()
            ]
        )

    def within(self, total: FloatArray) -> Self:
        """Return the profile of a group, given the rounded sum of `flat`s that includes this."""
        lengths = [view.width * (view.width + 1) // 2 for view in VIEWS.values()]
        triangles = np.split(total - self.flat(), np.cumsum(lengths)[:-1])
        others = dict(zip(VIEWS, triangles, strict=True))
        return type(self)(
            {name: own + _nearest_gram(others[name], len(own)) for name, own in self.grams.items()}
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


def _surprise(gram: FloatArray, prior: float, rows: FloatArray, members: BoolArray) -> FloatArray:
    """The cross-entropy of a graph's shares v^2 under the normal graphs', G's diagonal."""
    shares = np.square(rows, dtype=np.float64)
    usual = np.diag(gram) - members[:, None] * shares + prior
    return -(shares * np.log(usual / usual.sum(axis=1, keepdims=True))).sum(axis=1)


def _nearest_gram(triangle: FloatArray, width: int) -> FloatArray:
    """Unfold an upper triangle, without the negative eigenvalues that rounding has given it."""
    upper = np.zeros((width, width))
    upper[np.triu_indices(width)] = triangle
    values, vectors = np.linalg.eigh(upper, UPLO="U")
    return vectors * np.maximum(values, 0) @ vectors.T


def _parts(rows: FloatArray) -> Iterator[FloatArray]:
    """Yield the rows in double precision, since a member's leverage can be very near 1."""
    for start in range(0, len(rows), GRAPHS_AT_ONCE):
        yield rows[start : start + GRAPHS_AT_ONCE].astype(np.float64)
