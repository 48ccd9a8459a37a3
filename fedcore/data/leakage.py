"""Find columns that give the label away, as one does that was filled in after the verdict."""

from collections.abc import Iterator

import numpy as np
from scipy.special import xlogy

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Edges, Features

FEWEST_NODES, MOST_NODES = 50, 50_000
FEWEST_IN_CLASS = 10
NODES_PER_VALUE = 10  # with fewer, a column's values would part any labels
# A column gives the label away if it leaves no more than this share of the label's entropy.
LEFT_OVER = 0.15


def leaking_columns(features: Features, edges: Edges | None, classes: IntArray) -> list[str]:
    """Return the columns of nodes or edges from which alone the class can nearly always be told."""
    nodes = np.flatnonzero(classes >= 0)
    nodes = nodes[:: len(nodes) // MOST_NODES + 1]
    _, labels, sizes = np.unique(classes[nodes], return_inverse=True, return_counts=True)
    if len(nodes) < FEWEST_NODES or np.count_nonzero(sizes >= FEWEST_IN_CLASS) < 2:
        return []
    limit = LEFT_OVER * _entropy(sizes)
    return [
        name
        for name, values in _by_node(features, edges)
        if _entropy_left(values[nodes], labels, len(sizes)) <= limit
    ]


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


def _entropy_left(values: FloatArray, labels: IntArray, classes: int) -> float:
    """Return the labels' entropy given each value or, if those are many, given the best cut."""
    distinct, places = np.unique(np.nan_to_num(values, nan=-np.inf), return_inverse=True)
    if len(distinct) * NODES_PER_VALUE <= len(values):
        counts = np.bincount(places * classes + labels, minlength=len(distinct) * classes)
        return float(_entropy(counts.reshape(-1, classes)).sum())
    if classes > 2:
        return np.inf
    below = np.column_stack([np.bincount(places, labels == c) for c in range(2)]).cumsum(axis=0)
    return float((_entropy(below) + _entropy(below[-1] - below)).min())


def _entropy(counts: np.ndarray) -> FloatArray:
    """Return the entropy of each row of class `counts`, times its number of nodes."""
    total = counts.sum(axis=-1)
    return xlogy(total, total) - xlogy(counts, counts).sum(axis=-1)
