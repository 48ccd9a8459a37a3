"""The profile: what normal graphs look like in each view, and how far a graph lies from them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fedcore.anomaly.views import VIEWS, View, Views
from fedcore.anomaly.weighting import DEGREES
from fedcore.arrays import BoolArray, FloatArray, IntArray

GRAPHS_AT_ONCE = 4096
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Profile:
    """For each view, the sum G [width, width] of the outer products of normal graphs' vectors.

    A binned view needs only G's diagonal. The size does not grow with the number of graphs, and
    sites' profiles add up.
    """

    grams: dict[str, FloatArray]
    device: torch.device = CPU  # where the matrix products run

    @classmethod
    def of(cls, views: Views, members: BoolArray, device: torch.device = CPU) -> Self:
        """Return the profile of the graphs that are `members`."""
        grams = {name: _empty(VIEWS[name]) for name in views}
        for name, rows in views.items():
            for part in _parts(rows[members], device):
                gram = part.square().sum(dim=0) if VIEWS[name].binned else part.T @ part
                grams[name] += gram.numpy(force=True)
        return cls(grams, device)

    def novelty(self, views: Views, copies: IntArray) -> dict[str, FloatArray]:
        """Return [graphs] for each view. Each graph's `copies` in the profile are left out."""
        novelty = {}
        for name, gram in self.grams.items():
            by_bins = _surprise if name == DEGREES else _rarity
            measure = by_bins if VIEWS[name].binned else partial(_uncertainty, device=self.device)
            novelty[name] = measure(gram, VIEWS[name].ridge, views[name], copies)
        return novelty

    def flat(self, names: Iterable[str], limit: float) -> FloatArray:
        """Return what this site adds to a sum of the views `names`, with zeros for one it lacks.

        Numbers and counts have no bound, and a sum needs one. A view beyond `limit` is scaled down.
        """
        grams = (self.grams.get(name, _empty(VIEWS[name])) for name in names)
        return np.concatenate([_fold(gram) * (limit / max(gram.max(), limit)) for gram in grams])

    def plus(self, names: list[str], flat: FloatArray) -> Self:
        """Add other sites' profiles, given the rounded sum of their `flat`s."""
        lengths = [len(_fold(_empty(VIEWS[name]))) for name in names]
        others = dict(zip(names, np.split(flat, np.cumsum(lengths)[:-1]), strict=True))
        grams = self.grams.items()
        return type(self)(
            {name: own + _unfold(others[name], VIEWS[name]) for name, own in grams}, self.device
        )


def leverages(gram: Tensor, ridge: float, parts: Iterable[Tensor]) -> Tensor:
    """Return v (G + ridge)^-1 v for each row v of the `parts`."""
    factor = torch.linalg.cholesky(gram + ridge * gram.new_ones(len(gram)).diag())
    solved = (torch.linalg.solve_triangular(factor, part.T, upper=False) for part in parts)
    return torch.cat([columns.square().sum(dim=0) for columns in solved])


def _uncertainty(
    gram: FloatArray, ridge: float, rows: FloatArray, copies: IntArray, device: torch.device
) -> FloatArray:
    """sqrt(v (G + ridge)^-1 v): the root of ridge leverage, and a Gaussian process's deviation."""
    on_device = leverages(torch.tensor(gram, device=device), ridge, _parts(rows, device))
    leverage = on_device.numpy(force=True)
    # Sherman-Morrison takes a graph's outer products back out of G. Should copies differ by
    # rounding, the result is still no more than with an empty G.
    most = np.square(rows).sum(axis=1) / ridge
    return np.sqrt(np.minimum(leverage / np.maximum(1 - copies * leverage, 1e-12), most))


def _surprise(totals: FloatArray, prior: float, rows: FloatArray, copies: IntArray) -> FloatArray:
    """The cross-entropy of a graph's shares v^2 under the normal graphs'."""
    shares = np.square(rows, dtype=np.float64)
    usual = np.maximum(totals - copies[:, None] * shares, 0) + prior
    return -(shares * np.log(usual / usual.sum(axis=1, keepdims=True))).sum(axis=1)


def _rarity(counts: FloatArray, prior: float, rows: FloatArray, copies: IntArray) -> FloatArray:
    """One over the root of how many other graphs have the rarest of a graph's bins."""
    fewest = np.broadcast_to(counts, rows.shape).min(axis=1, where=rows != 0, initial=np.inf)
    return (fewest - copies + prior) ** -0.5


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


def _parts(rows: FloatArray, device: torch.device) -> Iterator[Tensor]:
    """Yield the rows in double precision, since a member's leverage can be very near 1."""
    for start in range(0, len(rows), GRAPHS_AT_ONCE):
        yield torch.tensor(rows[start : start + GRAPHS_AT_ONCE], device=device).double()
