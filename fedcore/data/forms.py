"""The two internal forms that every reader, benchmark and example becomes."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import BoolArray, FloatArray, IntArray, TextArray


class Split(IntEnum):
    NONE = 0
    TRAIN = 1
    VAL = 2
    TEST = 3


class Label(IntEnum):
    UNKNOWN = -1
    NORMAL = 0
    ANOMALY = 1


class Categories(NamedTuple):
    """A categorical column: node `i` has `values[codes[i]]`, or a blank where the code is -1."""

    codes: IntArray
    values: TextArray


class NamedSparse(NamedTuple):
    """Sparse features: column `j` of `matrix` is the feature called `names[j]`."""

    matrix: csr_array
    names: TextArray


@dataclass(frozen=True)
class Features:
    """What is known about each node, as the site holds it: unscaled, with blanks as NaN."""

    nodes: int
    numeric: dict[str, FloatArray] = field(default_factory=dict)
    categorical: dict[str, Categories] = field(default_factory=dict)
    sparse: NamedSparse | None = None
    # Ready-made indicators whose positions mean the same at every site, as in the benchmarks.
    indicators: csr_array | None = None


class Encoded(NamedTuple):
    """Features under the agreed schema, as finite float32. Either part may have no columns."""

    discrete: csr_array  # [nodes, a]: indicators, hashed categories and sparse features
    continuous: FloatArray  # [nodes, b]: numeric columns, scaled alike at all sites


@dataclass(frozen=True)
class GraphSet:
    """A site's data for `anomaly`: many simple undirected graphs, stored as one disjoint graph."""

    graph_ids: TextArray  # [graphs]
    node_ids: TextArray  # [nodes], unique within a graph
    ptr: IntArray  # [graphs + 1]: graph g has the nodes ptr[g] to ptr[g + 1]
    edge_index: IntArray  # [2, edges]: both directions, sorted, without self loops or repeats
    features: Features
    split: IntArray  # [graphs] of Split
    labels: IntArray  # [graphs] of Label

    @property
    def trains(self) -> BoolArray:
        """Which graphs may be learned from: never one that is labelled as an anomaly."""
        return (self.split == Split.TRAIN) & (self.labels != Label.ANOMALY)

    def counts(self) -> dict[str, int]:
        """Return the sizes that the coordinator is told. `train` weighs the site in averages."""
        return {
            "graphs": len(self.graph_ids),
            "nodes": len(self.node_ids),
            "edges": self.edge_index.shape[1] // 2,
            "train": int(self.trains.sum()),
        }


@dataclass(frozen=True)
class GraphPart:
    """A site's data for `nodes`: its own nodes of one graph, and the edges that touch them.

    Index `i` is `node_ids[i]`, and index `len(node_ids) + j` is the far end `far_names[j]`.
    """

    node_ids: TextArray  # [nodes], as the site typed them
    node_names: TextArray  # [nodes]: what other sites call them; the ids, or site and id
    far_names: TextArray  # [far ends]: the nodes of other sites that share an edge with ours
    edge_index: IntArray  # [2, edges]: both directions, sorted, without self loops or repeats
    features: Features
    split: IntArray  # [nodes] of Split; NONE wherever the label is unknown
    labels: Categories

    def counts(self) -> dict[str, int]:
        """Return the sizes that the coordinator is told. `train` weighs the site in averages."""
        return {
            "nodes": len(self.node_ids),
            "edges": self.edge_index.shape[1] // 2,
            "cross_edges": int(np.count_nonzero(self.edge_index[0] >= len(self.node_ids))),
            "train": int(np.count_nonzero(self.split == Split.TRAIN)),
        }


SiteData = GraphSet | GraphPart
