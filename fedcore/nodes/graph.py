"""What a site knows of the graph, first as SciPy matrices and then on its device."""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, eye_array, hstack
from torch import Tensor

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Encoded
from fedcore.layers import SparseMatrix, normalized_adjacency
from fedcore.nodes.architecture import Inputs
from fedcore.nodes.operators import operators_of

DEGREE_BINS = 32
# Where more of a matrix than this is filled, the dense product is the faster one.
DENSE_FROM = 0.25


class Links(NamedTuple):
    """Edges with repeats and columns, and without self loops."""

    ends: IntArray  # [2, edges]: both ways, unless `directed`
    columns: csr_array  # [edges, edge_dim]
    directed: bool

    def among(self, nodes: IntArray) -> Self:
        """Return the edges that join two of the sorted `nodes`, numbered by their places there."""
        kept = np.flatnonzero(np.isin(self.ends, nodes).all(axis=0))
        ends = np.searchsorted(nodes, self.ends[:, kept])
        return self._replace(ends=ends, columns=self.columns[kept])


class View(NamedTuple):
    """The nodes that a site's classifier runs on. The site's own nodes come first."""

    x: csr_array  # [nodes, width]
    adjacency: csr_array  # [nodes, nodes]
    # Whether `x` is already a mean over each node's neighbors at all sites.
    summed: bool = False
    links: Links | None = None  # what the network reads in place of `adjacency`
    shows_labels: bool = False  # whether `x` ends with the training labels, one-hot

    @property
    def inputs(self) -> Inputs:
        edges = (self.links.directed, self.links.columns.shape[1]) if self.links else (False, 0)
        return Inputs(self.x.shape[1], self.summed, *edges)

    def among(self, nodes: IntArray) -> Self:
        """Return the view on the sorted `nodes`, with the edges that join two of them."""
        if len(nodes) == self.x.shape[0]:
            return self
        adjacency, links = self.adjacency[nodes][:, nodes], self.links and self.links.among(nodes)
        return self._replace(x=self.x[nodes], adjacency=adjacency, links=links)


class Graph(NamedTuple):
    """A network's arguments. The built-in networks take a sparse `x` too."""

    x: Tensor | SparseMatrix
    edge_index: Tensor
    edge_attr: Tensor | None = None

    @classmethod
    def of(cls, view: View, device: torch.device, *, dense: bool = False) -> Self:
        index = view.links.ends if view.links else np.stack(view.adjacency.nonzero())
        return cls(
            _dense(view.x, device) if dense or view.shows_labels else placed(view.x, device),
            torch.as_tensor(index, dtype=torch.int64, device=device),
            _dense(view.links.columns, device) if view.links and view.inputs.edge_dim else None,
        )

    @property
    def device(self) -> torch.device:
        return self.edge_index.device


def placed(matrix: csr_array, device: torch.device) -> Tensor | SparseMatrix:
    """Return `matrix` on the `device`, in the form that is quicker to multiply by."""
    is_full = matrix.nnz >= DENSE_FROM * matrix.shape[0] * matrix.shape[1]
    return _dense(matrix, device) if is_full else SparseMatrix(matrix, device)


def _dense(matrix: csr_array, device: torch.device) -> Tensor:
    return torch.as_tensor(matrix.toarray(), dtype=torch.float32, device=device)


def narrowed(view: View, rows: IntArray, device: torch.device) -> Graph:
    """Return the part that one convolution reads, whose convolution yields only `rows`."""
    convolution = normalized_adjacency(view.adjacency)[rows]
    read = np.unique(convolution.indices)
    part = Graph.of(View(view.x[read], view.adjacency[read][:, read]), device)
    operators_of(part.edge_index, len(read)).convolution = SparseMatrix(
        convolution[:, read], device
    )
    return part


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
