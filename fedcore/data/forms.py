"""The two internal forms that every reader, benchmark and example becomes."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import BoolArray, FloatArray, IntArray, TextArray

MAX_CLASSES = 256
# Joins a site's name and an id where ids are unique only within a site.
UNIT_SEPARATOR = "\x1f"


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
    """What is known about each node or edge, as the site holds it: unscaled, with blanks as NaN."""

    nodes: int  # the number of rows
    numeric: dict[str, FloatArray] = field(default_factory=dict)
    categorical: dict[str, Categories] = field(default_factory=dict)
    sparse: NamedSparse | None = None
    # Ready-made indicators whose positions mean the same at every site, as in the benchmarks.
    indicators: csr_array | None = None

    def take(self, rows: IntArray) -> "Features":
        """Return some rows, in the given order."""
        return Features(
            len(rows),
            {name: values[rows] for name, values in self.numeric.items()},
            {name: c._replace(codes=c.codes[rows]) for name, c in self.categorical.items()},
            self.sparse and self.sparse._replace(matrix=self.sparse.matrix[rows]),
            None if self.indicators is None else self.indicators[rows],
        )


@dataclass(frozen=True)
class Edges:
    """Edges as they were given, one a row, with self loops and, if directed, with repeats.

    An undirected edge leads from the lower index to the higher. Edges are sorted by source, target,
    time and columns, but those of an event log are in the order of their traces and events. Either
    way, the edges of one graph lie together.
    """

    index: IntArray  # [2, edges]: source and target, numbered as in `edge_index`
    directed: bool
    time: FloatArray | None  # [edges]: seconds for dates, else the number given; NaN for a blank
    features: Features

    @classmethod
    def plain(cls, edge_index: IntArray) -> Self:
        """Return each edge of a simple undirected graph once."""
        index = edge_index[:, edge_index[0] < edge_index[1]]
        return cls(index, False, None, Features(index.shape[1]))

    def take(self, rows: IntArray) -> "Edges":
        """Return some rows, in the given order."""
        time = None if self.time is None else self.time[rows]
        return Edges(self.index.take(rows, axis=1), self.directed, time, self.features.take(rows))

    def sorted(self) -> "Edges":
        """Return the rows in an order that does not depend on the one that they came in."""
        # Sorting numbers is far faster than ranking them, so each carries its row in its last bits.
        rows, node_bits = self.index.shape[1], int(self.index.max(initial=0)).bit_length()
        packed = self.index[0].astype(np.int64)
        packed <<= node_bits
        packed |= self.index[1]
        packed >>= max(2 * node_bits + rows.bit_length() - 63, 0)
        packed <<= rows.bit_length()
        packed |= (order := np.arange(rows))
        packed.sort()
        np.bitwise_and(packed, (1 << rows.bit_length()) - 1, out=order)
        packed -= order
        # Only rows that still tie need the slow sort by every column.
        same = packed[1:] == packed[:-1]
        tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        keys = [key[order[tied]] for key in (*self._values(), *self.index[::-1])]
        order[tied] = order[tied][np.lexsort(keys)]
        return self.take(order)

    def reversed(self) -> "Edges":
        """Return each edge from its target to its source."""
        return replace(self, index=self.index[::-1])

    def is_symmetric(self) -> bool:
        """Whether each row is also there in reverse."""
        there, back = (
            [*way.index, *way._values()] for way in map(Edges.sorted, (self, self.reversed()))
        )
        return all(np.array_equal(*pair, equal_nan=True) for pair in zip(there, back, strict=True))

    def undirected(self) -> "Edges":
        """Return the edges without direction, and with equal rows merged."""
        edges = replace(self, index=np.sort(self.index, axis=0), directed=False).sorted()
        is_new = np.arange(edges.features.nodes) == 0
        for key in (*edges.index, *edges._values()):
            is_new[1:] |= (key[1:] != key[:-1]) & ~(np.isnan(key[1:]) & np.isnan(key[:-1]))
        return edges.take(np.flatnonzero(is_new))

    def both_ways(self, chosen: BoolArray | bool = True) -> "Edges":
        """Return directed edges, with the `chosen` rows also in reverse."""
        mirrored = np.flatnonzero((self.index[0] != self.index[1]) & chosen)
        doubled = self.take(np.r_[np.arange(self.features.nodes), mirrored])
        index = np.hstack([self.index, self.index[::-1, mirrored]])
        return replace(doubled, index=index, directed=True).sorted()

    def _values(self) -> list[FloatArray | IntArray]:
        """Return the columns by name, and last the time."""
        columns: dict[str, FloatArray | IntArray] = dict(self.features.numeric)
        columns |= {name: column.codes for name, column in self.features.categorical.items()}
        return [columns[name] for name in sorted(columns)] + (
            [] if self.time is None else [self.time]
        )


class Encoded(NamedTuple):
    """Features under the agreed schema, as finite float32. Either part may have no columns."""

    discrete: csr_array  # [nodes, a]: indicators, hashed categories and sparse features
    continuous: FloatArray  # [nodes, b]: numeric columns, scaled alike at all sites


@dataclass(frozen=True)
class GraphSet:
    """A site's data for `anomaly`: many graphs, stored as one disjoint graph."""

    graph_ids: TextArray  # [graphs]
    node_ids: TextArray  # [nodes], unique within a graph
    ptr: IntArray  # [graphs + 1]: graph g has the nodes ptr[g] to ptr[g + 1]
    edge_index: IntArray  # [2, edges]: both directions, sorted, without self loops or repeats
    features: Features
    split: IntArray  # [graphs] of Split
    labels: IntArray  # [graphs] of Label
    edges: Edges | None = None  # None for a plain list of pairs

    @property
    def trains(self) -> BoolArray:
        """Which graphs are learned from as normal: never one that is labelled as an anomaly."""
        return (self.split == Split.TRAIN) & (self.labels != Label.ANOMALY)

    @property
    def examples(self) -> BoolArray:
        """Which labelled anomalies may teach the classifier."""
        return (self.split == Split.TRAIN) & (self.labels == Label.ANOMALY)

    def take(self, graphs: IntArray) -> "GraphSet":
        """Return the graphs with these indices, which ascend."""
        sizes = np.diff(self.ptr)
        kept = np.repeat(np.isin(np.arange(len(sizes)), graphs), sizes)
        nodes, number = np.flatnonzero(kept), np.cumsum(kept) - 1
        edges = self.edges and self.edges.take(np.flatnonzero(kept[self.edges.index[0]]))
        return GraphSet(
            self.graph_ids[graphs],
            self.node_ids[nodes],
            np.r_[0, np.cumsum(sizes[graphs])],
            number[self.edge_index[:, kept[self.edge_index[0]]]],
            self.features.take(nodes),
            self.split[graphs],
            self.labels[graphs],
            edges and replace(edges, index=number[edges.index]),
        )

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
    edges: Edges | None = None  # None for a plain list of pairs
    positive: str | None = None  # the class to alert on, if the site names one

    def counts(self) -> dict[str, int]:
        """Return the sizes that the coordinator is told. `train` weighs the site in averages."""
        return {
            "nodes": len(self.node_ids),
            "edges": self.edge_index.shape[1] // 2,
            "cross_edges": int(np.count_nonzero(self.edge_index[0] >= len(self.node_ids))),
            "train": int(np.count_nonzero(self.split == Split.TRAIN)),
        }


SiteData = GraphSet | GraphPart
