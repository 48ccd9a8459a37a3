"""A site's graphs as the network reads them, and batches of them that are made once."""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, hstack
from torch import Tensor

from fedcore.anomaly.architecture import Architecture
from fedcore.anomaly.blocks import diagonal_blocks, offsets, positions
from fedcore.anomaly.structure import structure_encoding, walk_encoding
from fedcore.anomaly.tiling import Tiling, tile_pairs
from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data.forms import Encoded
from fedcore.layers import SparseMatrix, adjacency_matrix, normalized_adjacency

# Degrees as features: a bin for each up to 15, then two bins for each doubling.
DEGREE_FLOORS = np.concatenate([np.arange(16), 16 * 2 ** (np.arange(16) / 2)])


class Widths(NamedTuple):
    """How many columns nodes and edges have. The numeric ones of nodes are the last of X."""

    x: int
    numbers: int = 0
    edge_numbers: int = 0
    edge_categories: int = 0


class Links(NamedTuple):
    """A batch's edges as they were given."""

    edge_index: Tensor  # [2, edges]
    edge_attr: Tensor  # [edges, edge numbers]
    edge_type: SparseMatrix  # [edges, edge categories]
    # [2 nodes, ...]: the means over each node's incoming and outgoing edges, without self loops.
    neighbors: SparseMatrix  # of the nodes at their other ends
    incident: Tensor  # of `edge_attr`
    edge_averaging: SparseMatrix  # [graphs, edges]


class Batch(NamedTuple):
    """Several graphs as one disjoint graph, on the device, under PyG's names."""

    adj_t: SparseMatrix  # [nodes, nodes]: D^-1/2 (A + I) D^-1/2
    # X can be thousands of columns wide, so only its nonzero entries are kept between steps.
    feature_width: int
    feature_places: Tensor
    feature_values: Tensor
    s: Tensor  # [nodes, structure width]
    batch: Tensor  # [nodes]: each node's graph
    sizes: Tensor  # [graphs]
    prior: Tensor  # [nodes]: the logit that the edge decoder starts from in the node's graph
    averaging: SparseMatrix  # [graphs, nodes]
    tiling: Tiling
    links: Links | None  # only where there are numbers to mask

    @property
    def x(self) -> Tensor:
        """Return X [nodes, feature width]."""
        x = self.s.new_zeros(len(self.s), self.feature_width)
        x.view(-1).scatter_(0, self.feature_places, self.feature_values)
        return x

    def mean(self, values: Tensor) -> Tensor:
        """PyG's `global_mean_pool`, which `trellis score` would take 1.7 s to import."""
        return self.averaging @ values

    def spread(self, values: Tensor) -> Tensor:
        """Hand each node its graph's row of `values`."""
        return values.index_select(0, self.batch)


class Graphs:
    """A, X and the costly part of S for all graphs of a site. Each graph has at least one node.

    `edges` are the index and the columns of edges that are more than a plain list.
    Pass the `walks` of an earlier `Graphs` of the same data to save computing them again.
    """

    def __init__(
        self,
        ptr: IntArray,
        edge_index: IntArray,
        features: Encoded,
        architecture: Architecture,
        walks: FloatArray | None = None,
        edges: tuple[IntArray, Encoded] | None = None,
    ) -> None:
        self.architecture = architecture
        self.ptr = ptr.astype(np.int64)
        self.sizes = np.diff(self.ptr)
        self.adjacency = adjacency_matrix(edge_index, int(ptr[-1]))
        self.normalized = normalized_adjacency(self.adjacency)
        self.degrees = np.diff(self.adjacency.indptr)
        self.x = _feature_matrix(features, self.degrees)
        self.owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self.edge_counts = np.diff(self.adjacency.indptr[self.ptr]) // 2
        none = np.empty((edge_index.shape[1], 0), np.float32)
        self.edge_index, self.edge_columns = edges or (
            edge_index,
            Encoded(csr_array(none.shape), none),
        )
        categories, numbers = (part.shape[1] for part in self.edge_columns)
        self.widths = Widths(self.x.shape[1], features.continuous.shape[1], numbers, categories)
        self.masks = architecture.masking and self.widths.numbers + numbers > 0
        self.prior = np.zeros(len(self.sizes), np.float32)
        if architecture.density_prior:
            # A bare dot product cannot call most pairs unlinked: on sparse graphs it learns 0.
            linked = np.diff(self.normalized.indptr[self.ptr])
            self.prior[:] = np.log(linked / (self.sizes**2 - linked + 1))
        if walks is None:
            steps, exact_nodes = architecture.walk_steps, architecture.exact_nodes
            walks = walk_encoding(self.normalized, self.ptr, steps, exact_nodes)
        self.walks = walks

    def batch(self, graphs: IntArray, device: torch.device) -> Batch:
        """Put the graphs with these indices on `device`, with all that a step needs."""
        nodes, normalized = diagonal_blocks(self.normalized, self.ptr, graphs)
        sizes = self.sizes[graphs]
        node_graph = np.repeat(np.arange(len(graphs)), sizes)
        averaging = csr_array((1 / sizes[node_graph], np.arange(len(nodes)), offsets(sizes)))
        x = self.x[nodes].tocoo()
        places = x.row.astype(np.int64) * self.widths.x + x.col
        bins = self.architecture.degree_bins
        s = structure_encoding(self.degrees[nodes], bins, self.walks[nodes])
        return Batch(
            adj_t=SparseMatrix(normalized, device, symmetric=True),
            feature_width=self.widths.x,
            feature_places=torch.as_tensor(places, device=device),
            feature_values=torch.as_tensor(x.data, device=device),
            s=torch.as_tensor(s, device=device),
            batch=torch.as_tensor(node_graph, device=device),
            sizes=torch.as_tensor(sizes, dtype=torch.float32, device=device),
            prior=torch.as_tensor(self.prior[graphs][node_graph], device=device),
            averaging=SparseMatrix(averaging, device),
            tiling=tile_pairs(normalized, sizes, self.architecture.exact_nodes, device),
            links=self._links(graphs, device) if self.masks else None,
        )

    def without_rare_columns(self, counted: BoolArray, fewest: int) -> "Graphs":
        """Blank the columns of X, and merge the degrees, that under `fewest` counted graphs have.

        Each has weights of its own, which would move only if such a graph had trained.
        """
        nodes = np.flatnonzero(counted[self.owners])
        graphs = csr_array(
            (np.ones(len(nodes)), (self.owners[nodes], nodes)),
            shape=(len(counted), len(self.owners)),
        )
        bins = np.minimum(self.degrees, self.architecture.degree_bins - 1)
        by_degree = csr_array((np.ones(len(bins)), bins, np.arange(len(bins) + 1)))
        columns, degrees = (
            ((graphs @ abs(part)) > 0).sum(axis=0) >= fewest for part in (self.x, by_degree)
        )
        thinned = copy(self)
        thinned.x = self.x @ diags_array(columns.astype(np.float32))
        thinned.degrees = np.where(degrees[bins], bins, np.bincount(bins[nodes]).argmax())
        return thinned

    def edge_rows(self, graphs: IntArray) -> tuple[IntArray, IntArray]:
        """Return the rows of these graphs' edges, and for each its graph's place in `graphs`."""
        order, starts = self._edges_by_graph
        counts = np.diff(starts)[graphs]
        rows = order[np.repeat(starts[graphs], counts) + positions(counts)]
        return rows, np.repeat(np.arange(len(graphs)), counts)

    @cached_property
    def _edges_by_graph(self) -> tuple[IntArray, IntArray]:
        graph = self.owners[self.edge_index[0]]
        return np.argsort(graph, kind="stable"), offsets(np.bincount(graph, None, len(self.sizes)))

    def _links(self, graphs: IntArray, device: torch.device) -> Links:
        rows, owner = self.edge_rows(graphs)
        starts = offsets(self.sizes[graphs])
        index, nodes = (
            self.edge_index[:, rows] + (starts[:-1] - self.ptr[graphs])[owner],
            starts[-1],
        )
        attr, every = np.nan_to_num(self.edge_columns.continuous[rows]), np.arange(len(rows))
        proper = every[index[0] != index[1]]
        source, target = index[:, proper]
        slots, others = np.r_[2 * target, 2 * source + 1], np.r_[source, target]
        incident = _means(slots, np.tile(proper, 2), (2 * nodes, len(rows))) @ attr
        return Links(
            edge_index=torch.as_tensor(index, device=device),
            edge_attr=torch.as_tensor(attr, device=device),
            edge_type=SparseMatrix(self.edge_columns.discrete[rows], device),
            neighbors=SparseMatrix(_means(slots, others, (2 * nodes, nodes)), device),
            incident=torch.as_tensor(incident, dtype=torch.float32, device=device),
            edge_averaging=SparseMatrix(_means(owner, every, (len(graphs), len(rows))), device),
        )


def _means(rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> csr_array:
    """Return the matrix whose rows average their `columns`."""
    return csr_array((1 / np.bincount(rows)[rows], (rows, columns)), shape=shape)


def _feature_matrix(features: Encoded, degrees: IntArray) -> csr_array:
    """Return X. One-hot degrees stand in where the data has no discrete features.

    Beside numeric columns they are also a fixed length, against which a cosine sees magnitudes.
    """
    discrete, nodes = features.discrete, len(degrees)
    if discrete.shape[1] == 0:
        bins = np.searchsorted(DEGREE_FLOORS, degrees, side="right") - 1
        entries = (np.ones(nodes, np.float32), bins, np.arange(nodes + 1))
        discrete = csr_array(entries, shape=(nodes, len(DEGREE_FLOORS)))
    x = hstack([discrete, csr_array(features.continuous)], format="csr", dtype=np.float32)
    x.sum_duplicates()
    return x
