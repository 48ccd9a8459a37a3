"""A graph's edges as the sparse matrices that the layers multiply by.

PyG's GCNConv and GATConv compute the same, and tests compare the two. These are several times
faster, as `python -m benchmarks.performance.nodes_speed` shows, and spare a site the import of PyG.
"""

from functools import cached_property

import numpy as np
import torch
from scipy.sparse import block_diag, csr_array
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from fedcore.arrays import IntArray
from fedcore.layers import SparseMatrix, SparseRows, normalized_adjacency

_MADE = WeakIdKeyDictionary()


class Neighborhoods:
    """One copy of the edges and of a loop at each node for each head.

    Head `m` of node `i` is row `i * heads + m`. If `directed`, odd heads read the edges backwards.
    """

    def __init__(
        self, index: IntArray, nodes: int, heads: int, directed: bool, device: torch.device
    ) -> None:
        looped = np.hstack([index, np.tile(np.arange(nodes, dtype=np.int32), (2, 1))])
        copies = [looped[:: -1 if directed and m % 2 else 1] * heads + m for m in range(heads)]
        source, target = np.stack(copies, axis=2).reshape(2, -1)
        order = np.argsort(target.astype(np.int64) * nodes * heads + source, kind="stable")
        source, target = source[order], target[order]
        by_source = np.argsort(source, kind="stable")

        def rows(of: IntArray, columns: IntArray) -> SparseRows:
            starts = np.append(0, np.bincount(of, minlength=nodes * heads).cumsum())
            return SparseRows(placed(starts), placed(columns), torch.empty(0))

        def placed(array: IntArray) -> Tensor:
            return torch.as_tensor(array, dtype=torch.int32, device=device)

        self.rows, self.columns = rows(target, source), rows(source, target[by_source])
        self.source, self.target = self.rows.indices, placed(target)
        self.by_source = placed(by_source)
        self.listed = placed(order)  # each entry's place in [edges and loops, heads], flattened

    def add_up(self, values: Tensor, ends: Tensor) -> Tensor:
        """Return each row's sum of `values` [entries], by the entries' `source` or `target`."""
        return values.new_zeros(len(self.rows.indptr) - 1).index_add_(0, ends, values)


class Operators:
    """Messages go from `edge_index[0]` to `edge_index[1]`, as in PyG."""

    def __init__(self, edge_index: Tensor, nodes: int) -> None:
        self.index = edge_index.numpy(force=True).astype(np.int32)
        self.nodes = nodes
        self.device = edge_index.device
        self._neighborhoods: dict[tuple[int, bool], Neighborhoods] = {}

    @cached_property
    def normalized(self) -> csr_array:
        """Eq. 1: D^-1/2 (A + I) D^-1/2."""
        return normalized_adjacency(self._adjacency())

    @cached_property
    def convolution(self) -> SparseMatrix:
        return SparseMatrix(self.normalized, self.device, symmetric=True)

    @cached_property
    def two_way_convolution(self) -> SparseMatrix:
        """Row `2i` reads node i's incoming edges, and row `2i + 1` its outgoing ones."""
        ways = self.normalized, normalized_adjacency(self._adjacency().T.tocsr())
        order = np.arange(2 * self.nodes).reshape(2, -1).T.ravel()
        return SparseMatrix(block_diag(ways, format="csr")[order][:, order], self.device)

    def neighborhoods(self, heads: int, directed: bool) -> Neighborhoods:
        if (key := (heads, directed)) not in self._neighborhoods:
            self._neighborhoods[key] = Neighborhoods(self.index, self.nodes, *key, self.device)
        return self._neighborhoods[key]

    def _adjacency(self) -> csr_array:
        ones = np.ones(self.index.shape[1], np.float32)
        return csr_array((ones, tuple(self.index[::-1])), shape=(self.nodes, self.nodes))


def operators_of(edge_index: Tensor, nodes: int) -> Operators:
    """Return the operators of an `edge_index` without self loops. They are made once for each."""
    if edge_index not in _MADE or _MADE[edge_index].nodes != nodes:
        _MADE[edge_index] = Operators(edge_index, nodes)
    found: Operators = _MADE[edge_index]
    return found
