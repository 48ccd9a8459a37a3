"""What an analyst would count or measure in a graph, and what they would call it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from client_app.anomaly.description import Description
from fedcore.anomaly.sketches import Hashes, scramble
from fedcore.anomaly.transitions import Tally
from fedcore.anomaly.weighting import EDGE_NUMBERS, NUMBERS
from fedcore.arrays import IntArray
from fedcore.data.encoding import Scale
from fedcore.data.forms import Features
from fedcore.data.layout import numbers_in
from fedcore.seeds import derive_seed

SIZE, NEIGHBORS, KINDS, STEPS, SHARES = "size", "neighbors", "kinds", "steps", "shares"
GAP = "time gap"


class Measurement(NamedTuple):
    """One quantity, with a row for each graph, node, edge or kind that has it."""

    family: str
    name: str
    graph: IntArray
    kinds: Hashes  # rows of one kind share a normal range
    values: NDArray[Any]
    nodes: IntArray  # the node that a row points to, or -1
    subject: Callable[[int], str]  # what a row is about
    column: int = 0  # among its family's numeric columns
    scale: Scale | None = None  # from its values to the encoded ones

    @property
    def is_count(self) -> bool:
        """Whether a graph without a row of some kind has the value 0."""
        return self.family in (KINDS, STEPS)

    def keys(self, kinds: Hashes) -> Hashes:
        return scramble(kinds + np.uint64(derive_seed(self.family, self.name)))


def measurements(described: Description) -> Iterator[Measurement]:
    """Yield all that the graphs' explanations may cite."""
    graphs, names, given = described.graphs, Names(described), described.transitions
    every, nodes = np.arange(len(described)), np.arange(len(graphs.owners))
    edges = graphs.edge_counts if given is None else np.bincount(given.graph, None, len(every))
    for name, counts in (("nodes", graphs.sizes), ("edges", edges)):
        alike, nobody = np.zeros(len(every), np.uint64), np.full(len(every), -1)
        yield Measurement(SIZE, f"number of {name}", every, alike, counts, nobody, lambda _: "")

    of_nodes = partial(Measurement, graph=graphs.owners, kinds=described.kinds, nodes=nodes)
    yield of_nodes(NEIGHBORS, "number of neighbors", values=graphs.degrees, subject=names.node)
    schema = described.schema
    for column, name in enumerate(schema.numeric):
        values, scale = numbers_in(described.data.features, name), schema.scales.get(name, Scale())
        yield of_nodes(NUMBERS, name, values=values, subject=names.node, column=column, scale=scale)
    if described.form.categories:
        visits = nodes if given is None else given.visits()
        tally = Tally.of(graphs.owners[visits], described.kinds[visits])
        first = visits[tally.rows]
        yield from _tallied(KINDS, tally, first, lambda row: names.kind(first[row]))
    if given is None or schema.edges is None:
        return

    steps, targets = Tally.of(given.graph, given.steps), given.edges.index[1]
    yield from _tallied(STEPS, steps, targets[steps.rows], lambda row: names.step(steps.rows[row]))
    of_edges = partial(
        Measurement, graph=given.graph, kinds=given.steps, nodes=targets, subject=names.edge
    )
    for column, name in enumerate(schema.edges.numeric):
        values, scale = (
            numbers_in(given.edges.features, name),
            schema.edges.scales.get(name, Scale()),
        )
        yield of_edges(EDGE_NUMBERS, name, values=values, column=column, scale=scale)
    if given.gaps is not None:
        yield of_edges(EDGE_NUMBERS, GAP, values=given.gaps, column=len(schema.edges.numeric))


def _tallied(
    family: str, tally: Tally, nodes: IntArray, subject: Callable[[int], str]
) -> Iterator[Measurement]:
    """Yield counts, and their shares of a graph, which can be odd where no count is."""
    graph, kinds, counts = tally[:3]
    yield Measurement(family, "count", graph, kinds, counts, nodes, subject)
    shares = counts / np.bincount(graph, counts)[graph]
    yield Measurement(
        SHARES, "share", graph, scramble(kinds, family == STEPS), shares, nodes, subject
    )


class Names:
    """Words for single nodes and edges, and for their kinds."""

    def __init__(self, described: Description) -> None:
        self.data, self.trace = described.data, described.form.trace
        self.edges = described.transitions.edges if described.transitions else None

    def node(self, node: int) -> str:
        return f"{'event' if self.trace else 'node'} {self.data.node_ids[node]}"

    def kind(self, node: int) -> str:
        if self.trace:
            return self.node(node)
        categories = _categories(self.data.features, node)
        return f"nodes with {categories}" if categories else f"nodes like {self.node(node)}"

    def edge(self, row: int) -> str:
        return self._link("step" if self.trace else "edge", row, self.data.node_ids.__getitem__)

    def step(self, row: int) -> str:
        if self.trace:
            return self.edge(row)
        return self._link("edges", row, lambda node: _categories(self.data.features, node) or "any")

    def _link(self, noun: str, row: int, end: Callable[[int], str]) -> str:
        assert self.edges is not None
        ends = (" -> " if self.edges.directed else " - ").join(map(end, self.edges.index[:, row]))
        categories = _categories(self.edges.features, row)
        return f"{noun} {ends} ({categories})" if categories else f"{noun} {ends}"


def _categories(features: Features, row: int) -> str:
    words = [
        f"{name} {column.values[column.codes[row]]}"
        for name, column in features.categorical.items()
        if column.codes[row] >= 0
    ]
    if (indicators := features.indicators) is not None:
        ones = indicators.indices[slice(*indicators.indptr[row : row + 2])]
        if len(ones) == 1:  # a benchmark's node label; an atom read from SMILES is named by its id
            words.append(f"type {ones[0]}")
    return ", ".join(words)
