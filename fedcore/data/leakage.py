"""Find columns that give the label away, as one does that was filled in after the verdict."""

from collections.abc import Iterator

import numpy as np

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Edges, Features

MOST_NODES = 50_000
# A column gives the label away if one of its values, or all on one side of some value, mark this
# share of a class that is no majority, and hardly any other node.
LEAST_SHARE, FEWEST_MARKED, PURITY = 1 / 3, 20, 0.99


def leaking_columns(features: Features, edges: Edges | None, classes: IntArray) -> list[str]:
    """Return the columns of nodes or edges that single out much of a class without fail."""
    nodes = np.flatnonzero(classes >= 0)
    nodes = nodes[:: len(nodes) // MOST_NODES + 1]
    _, labels, sizes = np.unique(classes[nodes], return_inverse=True, return_counts=True)
    needed = np.where(
        2 * sizes <= len(nodes), np.maximum(LEAST_SHARE * sizes, FEWEST_MARKED), np.inf
    )
    if not (needed <= sizes).any():
        return []
    columns = _by_node(features, edges)
    return [name for name, values in columns if _marks(values[nodes], labels, needed)]


def _by_node(features: Features, edges: Edges | None) -> Iterator[tuple[str, FloatArray]]:
    """Yield each column. For one of edges, a node has the largest value among its edges."""
    yield from _numbers(features).items()
    for name, values in _numbers(edges.features).items() if edges else ():
        assert edges
        largest = np.full(max(features.nodes, edges.index.max(initial=0) + 1), np.nan)
        for ends in edges.index:
            np.fmax.at(largest, ends, values)
        yield name, largest


def _numbers(features: Features) -> dict[str, FloatArray]:
    codes = {name: column.codes.astype(float) for name, column in features.categorical.items()}
    return features.numeric | codes


def _marks(values: FloatArray, labels: IntArray, needed: FloatArray) -> bool:
    distinct, places = np.unique(np.nan_to_num(values, nan=-np.inf), return_inverse=True)
    shape = len(distinct), len(needed)
    at = np.bincount(places * shape[1] + labels, minlength=shape[0] * shape[1]).reshape(shape)
    marked = np.vstack([at, at.cumsum(axis=0), at[::-1].cumsum(axis=0)])
    return bool(((marked >= needed) & (marked >= PURITY * marked.sum(axis=1, keepdims=True))).any())
