"""Take out of a site's data what only one or two of its nodes or graphs hold.

Scales, counts and weights that are computed from the result cannot show such a value.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data.forms import Categories, Features, GraphPart, GraphSet, NamedSparse

FEWEST_HOLDERS = 3
# A number is extreme if it lies beyond the third highest or lowest by this share of their distance.
MARGIN = 0.25
NOBODY = -1

Data = TypeVar("Data", GraphSet, GraphPart)


def without_rare_values(data: Data) -> Data:
    """Blank rare categories and sparse features, and clip extreme numbers to ordinary ones.

    A holder is a training graph, or one of the site's nodes. An edge has that of its first end.
    """
    if isinstance(data, GraphSet):
        graphs = np.where(data.trains, np.arange(len(data.trains)), NOBODY)
        holders = np.repeat(graphs, np.diff(data.ptr))
    else:
        holders = np.arange(len(data.node_ids))
    edges = data.edges
    if edges:
        edges = replace(edges, features=_thinned(edges.features, holders[edges.index.min(axis=0)]))
    return replace(data, features=_thinned(data.features, holders), edges=edges)


def _thinned(features: Features, holders: IntArray) -> Features:
    """Built-in indicators stay. They are not hashed, so a job can leave out rare ones by column."""
    return replace(
        features,
        numeric={name: _clipped(values, holders) for name, values in features.numeric.items()},
        categorical={name: _common(each, holders) for name, each in features.categorical.items()},
        sparse=features.sparse and _common_names(features.sparse, holders),
    )


def _clipped(values: FloatArray, holders: IntArray) -> FloatArray:
    counted = (holders != NOBODY) & ~np.isnan(values)
    known, owners = values[counted], holders[counted]
    high, low = _third_highest(known, owners), -_third_highest(-known, owners)
    if not np.isfinite(high):  # too few holders have a value at all
        return np.full_like(values, np.nan)
    if low > high:  # the two highest and the two lowest are all there are
        low = high = float(np.median(known))
    margin = MARGIN * high - MARGIN * low
    return np.where(
        (values < low - margin) | (values > high + margin), values.clip(low, high), values
    )


def _third_highest(values: FloatArray, holders: IntArray) -> float:
    """Return the highest value that is left without the two holders of the highest ones."""
    for _ in range(FEWEST_HOLDERS - 1):
        if len(values):
            others = holders != holders[values.argmax()]
            values, holders = values[others], holders[others]
    return float(values.max(initial=-np.inf))


def _common(column: Categories, holders: IntArray) -> Categories:
    kept = _is_common(column.codes, holders, len(column.values))
    codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)  # the last is for blanks
    return Categories(codes[column.codes].astype(column.codes.dtype), column.values[kept])


def _common_names(sparse: NamedSparse, holders: IntArray) -> NamedSparse:
    rows, columns = sparse.matrix.nonzero()
    kept = np.flatnonzero(_is_common(columns, holders[rows], len(sparse.names)))
    matrix = csr_array(sparse.matrix[:, kept])
    clipped = _clipped(matrix.data, np.repeat(holders, np.diff(matrix.indptr)))
    matrix.data = np.nan_to_num(clipped).astype(matrix.dtype)
    return NamedSparse(matrix, sparse.names[kept])


def _is_common(codes: IntArray, holders: IntArray, values: int) -> BoolArray:
    counted = (codes >= 0) & (holders != NOBODY)
    held = np.ones(np.count_nonzero(counted), bool), (codes[counted], holders[counted])
    pairs = csr_array(held, shape=(values, holders.max(initial=0) + 1))
    return np.diff(pairs.indptr) >= FEWEST_HOLDERS
