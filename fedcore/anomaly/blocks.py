"""Index arithmetic for many graphs that are stored as one block-diagonal matrix."""

import math

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import FloatArray, IntArray


def offsets(sizes: IntArray) -> IntArray:
    """Return where each run starts, and where the last ends: [2, 3] gives [0, 2, 5]."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def positions(sizes: IntArray) -> IntArray:
    """Return each item's place within its run: [2, 3] gives [0, 1, 0, 1, 2]."""
    starts = offsets(sizes)
    return np.arange(starts[-1]) - np.repeat(starts[:-1], sizes)


def even_runs(items: IntArray, loads: FloatArray) -> list[IntArray]:
    """Cut `items` into runs of about equal load, at most 1 but for a run's last item."""
    if len(items) == 0:
        return []
    total = loads.sum()
    runs = math.ceil(round(total, 6))
    run = ((np.cumsum(loads) - loads) * runs / total + 1e-9).astype(np.int64)
    return np.split(items, np.flatnonzero(np.diff(run)) + 1)


def diagonal_blocks(
    matrix: csr_array, ptr: IntArray, graphs: IntArray
) -> tuple[IntArray, csr_array]:
    """Return the nodes of `graphs`, and their blocks of `matrix` as a new block-diagonal one."""
    sizes = ptr[graphs + 1] - ptr[graphs]
    nodes = np.repeat(ptr[graphs], sizes) + positions(sizes)
    rows = matrix[nodes]
    shift = (nodes - np.arange(len(nodes))).astype(rows.indices.dtype)
    columns = rows.indices - np.repeat(shift, np.diff(rows.indptr))
    return nodes, csr_array((rows.data, columns, rows.indptr), shape=(len(nodes), len(nodes)))
