"""Edges as they were given, with direction, repeats, order, times and columns."""

from typing import NamedTuple, Self

import numpy as np

from fedcore.anomaly.sketches import Hashes, row_hashes, scramble
from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Edges, Encoded


class Tally(NamedTuple):
    """How often each key occurs in each graph that has it."""

    graph: IntArray
    keys: Hashes
    counts: IntArray
    rows: IntArray  # one of the rows that were counted

    @classmethod
    def of(cls, graph: IntArray, keys: Hashes) -> Self:
        _, rows, counts = np.unique(keys + scramble(graph), return_index=True, return_counts=True)
        return cls(graph[rows], keys[rows], counts, rows)

    def sketch(self, values: FloatArray, graphs: int, width: int) -> FloatArray:
        """Hash a value for each key into [graphs, width]. Signs let collisions cancel."""
        places = self.graph * width + (self.keys % np.uint64(width)).astype(np.int64)
        signed = np.where(self.keys >> np.uint64(63), values, -values)
        return np.bincount(places, signed, graphs * width).reshape(graphs, width).astype(np.float32)


class Transitions:
    """The edges of some graphs. A *step* is a kind of edge between two kinds of node.

    In a `trace`, nodes are kinds of event and the edges are in order. Other edges have an order
    if they have a time. A gap is the time since the graph's previous edge.
    """

    def __init__(
        self, edges: Edges, columns: Encoded, owners: IntArray, kinds: Hashes, *, trace: bool
    ) -> None:
        self.edges, self.columns, self.trace = edges, columns, trace
        self.owners, self.kinds = owners, kinds
        self.graph = owners[edges.index[0]]
        self.steps = self._between(kinds)
        # Direction must count even where all nodes are of one kind.
        self.roles = kinds if trace else kinds + self._degree_hashes()
        self.moves = self.steps if trace else self._between(self.roles)
        self.earlier = self.later = np.empty(0, np.int64)
        if trace or edges.time is not None:
            keys = [] if trace or edges.time is None else [self.moves, edges.time]
            order = np.lexsort([*keys, self.graph])
            follows = self.graph[order[1:]] == self.graph[order[:-1]]
            self.earlier, self.later = order[:-1][follows], order[1:][follows]
        self.gaps: FloatArray | None = None
        if edges.time is not None:
            self.gaps = np.full(len(self.graph), np.nan)
            self.gaps[self.later] = edges.time[self.later] - edges.time[self.earlier]

    def visits(self) -> IntArray:
        """Return each node, and in a trace as many times as its event occurred."""
        nodes = np.arange(len(self.owners))
        if not self.trace:
            return nodes
        source, target = self.edges.index
        visited = np.concatenate([np.delete(source, self.later), target])
        return np.repeat(nodes, np.maximum(np.bincount(visited, minlength=len(nodes)), 1))

    def grams(self) -> list[Tally]:
        """Count kinds of node, steps, and pairs of successive steps."""
        visits = self.visits()
        pairs = scramble(scramble(self.moves[self.earlier], 7) + self.moves[self.later])
        return [
            Tally.of(self.owners[visits], scramble(self.roles[visits], 6)),
            Tally.of(self.graph, self.steps),
            Tally.of(self.graph[self.later], pairs),
        ]

    def usual_gap(self, chosen: IntArray) -> float:
        """Return the unit of time for these graphs: their median gap, of those above zero."""
        gaps = np.empty(0) if self.gaps is None else self.gaps[np.isin(self.graph, chosen)]
        return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0

    def numbers(self, time_unit: float) -> FloatArray:
        """Return [edges, columns]: the numeric columns, then the gap, which may be blank."""
        if self.gaps is None:
            return self.columns.continuous
        gaps = np.arcsinh(self.gaps / time_unit)
        return np.column_stack([self.columns.continuous, gaps]).astype(np.float32)

    def _between(self, kinds: Hashes) -> Hashes:
        source, target = kinds[self.edges.index]
        ends = scramble(source, 4) + scramble(target, 5 if self.edges.directed else 4)
        return scramble(ends + row_hashes(self.columns.discrete))

    def _degree_hashes(self) -> Hashes:
        """Hash how many edges leave and reach each node, to a power of two."""
        out, into = (np.bincount(ends, minlength=len(self.owners)) for ends in self.edges.index)
        if not self.edges.directed:
            out = into = out + into
        return scramble(np.frexp(out)[1], 8) + scramble(np.frexp(into)[1], 9)
