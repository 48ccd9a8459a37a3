"""What a site knows of the graph, first as SciPy matrices and then on its device."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, eye_array, hstack
from torch import Tensor

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Encoded
from fedcore.layers import SparseMatrix, normalized_adjacency
from fedcore.nodes.attention import Neighborhoods

DEGREE_BINS = 32
# Where more of a matrix than this is filled, the dense product is the faster one.
DENSE_FROM = 0.25


class View(NamedTuple):
    """The nodes that a site's classifier runs on. The site's own nodes come first."""

    x: csr_array  # [nodes, width]
    adjacency: csr_array  # [nodes, nodes]
    # Whether `x` is already a mean over each node's neighbors at all sites.
    summed: bool = False


class Graph:
    """A `View` on a device, as the layers need it."""

    def __init__(self, view: View, heads: int, device: torch.device) -> None:
        self.view = view
        self.heads = heads
        self.device = device
        self.x: Tensor | SparseMatrix
        if view.x.nnz > DENSE_FROM * view.x.shape[0] * view.x.shape[1]:
            self.x = torch.as_tensor(view.x.toarray(), dtype=torch.float32, device=device)
        else:
            self.x = SparseMatrix(view.x, device)

    @cached_property
    def convolution(self) -> SparseMatrix:
        """Eq. 1: D^-1/2 (A + I) D^-1/2."""
        return SparseMatrix(normalized_adjacency(self.view.adjacency), self.device, symmetric=True)

    def narrowed_to(self, rows: IntArray) -> "Graph":
        """Return the part that one convolution reads, whose `convolution` yields only `rows`."""
        x, adjacency, summed = self.view
        convolution = normalized_adjacency(adjacency)[rows]
        read = np.unique(convolution.indices)
        part = Graph(View(x[read], adjacency[read][:, read], summed), self.heads, self.device)
        part.convolution = SparseMatrix(convolution[:, read], self.device)
        return part

    @cached_property
    def neighborhoods(self) -> Neighborhoods:
        return Neighborhoods(self.view.adjacency, self.heads, self.device)


def local_view(features: Encoded, adjacency: csr_array) -> View:
    """Return the site's own nodes, with the edges among them."""
    own = features.discrete.shape[0]
    return View(side_by_side(*features), adjacency[:own, :own])


def with_structure(features: Encoded, adjacency: csr_array) -> Encoded:
    """Give the nodes of a bare edge list one-hot degrees, in bins of half an octave."""
    nodes = features.discrete.shape[0]
    if features.discrete.shape[1] + features.continuous.shape[1]:
        return features
    degrees = np.diff(adjacency.indptr)[:nodes]
    bins = np.minimum(2 * np.log2(degrees + 1), DEGREE_BINS - 1).astype(int)
    one_hot = eye_array(DEGREE_BINS, dtype=np.float32, format="csr")[bins]
    return Encoded(one_hot, features.continuous)


def side_by_side(*blocks: csr_array | FloatArray) -> csr_array:
    """Return one sparse float32 matrix with the columns of all blocks."""
    return hstack([csr_array(block) for block in blocks], format="csr", dtype=np.float32)


def divide_rows(matrix: csr_array, divisors: FloatArray) -> csr_array:
    """Return `matrix` with each row divided. A row whose divisor is 0 must be empty."""
    return diags_array(1 / np.where(divisors > 0, divisors, 1), dtype=np.float32) @ matrix
