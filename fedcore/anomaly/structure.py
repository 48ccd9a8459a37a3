"""The structure encoding S of Section 3.1: one-hot degrees and random-walk return rates."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from fedcore.anomaly.blocks import diagonal_blocks, even_runs, positions
from fedcore.arrays import FloatArray, IntArray
from fedcore.layers import SparseRows

# Walks advance in slabs of about this shape, which stay in a CPU's cache.
SLAB_NODES = 1024
SLAB_PROBES = 128
CPU = torch.device("cpu")


def structure_encoding(degrees: IntArray, bins: int, walks: FloatArray) -> FloatArray:
    """Return S [nodes, bins + steps]. The last bin takes all higher degrees."""
    encoding = np.zeros((len(degrees), bins + walks.shape[1]), np.float32)
    encoding[np.arange(len(degrees)), np.minimum(degrees, bins - 1)] = 1
    encoding[:, bins:] = walks
    return encoding


def walk_encoding(normalized: csr_array, ptr: IntArray, steps: int, exact_nodes: int) -> FloatArray:
    """Return [nodes, steps]: the chance that a walk on A + I is back after 1, 2, ... steps.

    That is the diagonal of M^k for the normalised adjacency M. As M is symmetric, entry i of
    M^(a+b) is the dot product of rows i of M^a X and M^b X, if X X^T = I. So half the powers
    suffice, and all graphs share the columns of X. A graph of more than `exact_nodes` nodes has
    to share them among its own nodes too, with random signs, which gives an unbiased estimate.
    """
    walks = np.zeros((ptr[-1], steps), np.float32)
    sizes = np.diff(ptr)
    for graphs in _slabs(sizes, exact_nodes):
        nodes, matrix = diagonal_blocks(normalized, ptr, graphs)
        if len(nodes) > exact_nodes and len(graphs) == 1:
            walks[nodes] = _estimated_rates(matrix, exact_nodes, steps)
        else:
            walks[nodes] = _rates(matrix, positions(sizes[graphs]), np.ones(len(nodes)), steps)
    return walks.clip(0, 1, out=walks)


def _slabs(sizes: IntArray, exact_nodes: int) -> Iterator[IntArray]:
    """Group graphs of like size, and leave each one that is to be estimated by itself."""
    order = np.argsort(sizes, kind="stable")
    small = order[sizes[order] <= exact_nodes]
    yield from even_runs(small, sizes[small] / SLAB_NODES)
    yield from order[len(small) :, None]


def _estimated_rates(matrix: csr_array, probes: int, steps: int) -> FloatArray:
    nodes = matrix.shape[0]
    # Only nodes that share a column disturb each other, so deal columns out along the graph.
    columns = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True)) % probes
    signs = np.random.default_rng(nodes).choice([-1.0, 1.0], nodes)
    # Long walks tend to the stationary distribution, on which the error of X is known.
    stationary = np.diff(matrix.indptr) / matrix.nnz
    excess = np.square(np.bincount(columns, signs * np.sqrt(stationary))).sum() - 1
    return _rates(matrix, columns, signs, steps) - excess * stationary[:, None]


def _rates(matrix: csr_array, columns: IntArray, signs: FloatArray, steps: int) -> FloatArray:
    """Return the diagonals [nodes, steps], where row i of X has `signs[i]` in `columns[i]`."""
    rows = SparseRows.of(matrix, CPU)
    rates = np.zeros((steps, len(columns)), np.float32)
    probes = columns.max(initial=-1) + 1
    for first in range(0, probes, SLAB_PROBES):
        started = np.flatnonzero((columns >= first) & (columns < first + SLAB_PROBES))
        # Vector instructions want a multiple of 16 columns.
        width = min(SLAB_PROBES, -(-(probes - first) // 16) * 16)
        ahead = np.zeros((len(columns), width), np.float32)
        ahead[started, columns[started] - first] = signs[started]
        for step in range(steps):
            behind = ahead
            if step % 2 == 0:
                ahead = rows.times(torch.from_numpy(behind)).numpy()
            rates[step] += np.vecdot(behind, ahead)
    return rates.T
