"""The two operations that dominate a step of either model: sparse products and dropout."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array, eye_array
from torch import Tensor

from fedcore.arrays import IntArray

DROPOUT_LEVELS = 256  # one random byte decides on each value


class SparseRows(NamedTuple):
    """A sparse matrix on a device, row by row, as in SciPy's CSR format."""

    indptr: Tensor
    indices: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: csr_array, device: torch.device) -> Self:
        return cls(
            torch.as_tensor(matrix.indptr, dtype=torch.int32, device=device),
            torch.as_tensor(matrix.indices, dtype=torch.int32, device=device),
            torch.as_tensor(matrix.data, dtype=torch.float32, device=device),
        )

    def times(self, x: Tensor) -> Tensor:
        """Return the product with `x` [columns, d]."""
        # A weighted bag of rows is this product. On a CPU its kernel is several times faster
        # than that of `torch.sparse`, and on a GPU it is one launch.
        return F.embedding_bag(
            self.indices,
            x.contiguous(),
            self.indptr,
            mode="sum",
            per_sample_weights=self.values,
            include_last_offset=True,
        )


class SparseMatrix:
    """A constant sparse matrix: `matrix @ x` is differentiable in `x`.

    The transpose is made once, so the backward pass costs no more than the forward one. With
    `symmetric`, a matrix that proves to be its own transpose is stored once.
    """

    def __init__(self, matrix: csr_array, device: torch.device, *, symmetric: bool = False) -> None:
        self.rows = SparseRows.of(matrix, device)
        shared = symmetric and _is_symmetric(matrix)
        self.columns = self.rows if shared else SparseRows.of(matrix.T.tocsr(), device)

    def __matmul__(self, x: Tensor) -> Tensor:
        return sparse_product(self.rows, self.columns, x)


def _is_symmetric(matrix: csr_array) -> bool:
    """Multiply by a random vector from both sides, which is cheaper than transposing."""
    rows, columns = matrix.shape
    probe = np.random.default_rng(0).random(rows)
    return rows == columns and np.allclose(matrix @ probe, probe @ matrix, rtol=1e-6, atol=0)


def sparse_product(rows: SparseRows, columns: SparseRows, x: Tensor) -> Tensor:
    """Return `M @ x` for the matrix M that has these `rows`, and whose transpose is `columns`."""
    return _SparseProduct.apply(x, rows, columns)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: SparseRows, columns: SparseRows) -> Tensor:
        ctx.columns = columns
        return rows.times(x.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.columns.times(gradient), None, None


def adjacency_matrix(edge_index: IntArray, nodes: int) -> csr_array:
    """Return A [nodes, nodes] for edges that are listed in both directions, without repeats."""
    source, target = edge_index.astype(np.int32)
    return csr_array((np.ones(len(source), np.float32), (source, target)), shape=(nodes, nodes))


def normalized_adjacency(adjacency: csr_array) -> csr_array:
    """Return a GCN's D^-1/2 (A + I) D^-1/2, where D holds the row sums of A + I.

    A may be directed, and have weights that are not negative. Row `i` is what node `i` reads.
    """
    looped = adjacency + eye_array(adjacency.shape[0], dtype=np.float32, format="csr")
    scale = np.add.reduceat(looped.data, looped.indptr[:-1], dtype=np.float32) ** -0.5
    both_ends = np.repeat(scale, np.diff(looped.indptr)) * scale[looped.indices]
    looped.data = both_ends * looped.data.astype(np.float32)
    return looped


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Do what `F.dropout` does, but on a CPU from an eighth of the random draws."""
    if not training or rate == 0:
        return x
    if x.is_cuda:
        return F.dropout(x, rate)
    return x * dropout_mask(x, rate).to(x.dtype).mul_(1 / kept_share(rate))


def dropout_mask(x: Tensor, rate: float) -> Tensor:
    """Return a byte for each value of `x`: 1 with the chance `kept_share(rate)`, else 0."""
    words = x.new_empty(x.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
    dropped = round((1 - kept_share(rate)) * DROPOUT_LEVELS)
    return words.view(torch.uint8)[: x.numel()].ge_(dropped).view(x.shape)


def kept_share(rate: float) -> float:
    """Return 1 - `rate`, to the precision of a byte."""
    return max(round((1 - rate) * DROPOUT_LEVELS), 1) / DROPOUT_LEVELS
