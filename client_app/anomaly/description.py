"""A site's graphs as the detector reads them."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from fedcore.anomaly.architecture import Architecture
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.colors import digests, fine_digests, identities
from fedcore.anomaly.norms import Norms, Readings
from fedcore.anomaly.sketches import Hashes, row_hashes, scramble
from fedcore.anomaly.transitions import Tally, Transitions
from fedcore.anomaly.views import Views, describe, describe_transitions, summarize
from fedcore.anomaly.weighting import EDGE_NUMBERS, NUMBERS, Form
from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Encoded, GraphSet
from fedcore.data.schema import Schema

EVENT = "event"
_LOW_BITS = np.uint64(2**32 - 1)


class Description:
    """All that follows from the graphs, the agreed schema and a unit of time.

    Without a `time_unit`, the training graphs give it. `walks` are as for `Graphs`.
    """

    def __init__(
        self,
        data: GraphSet,
        schema: Schema,
        architecture: Architecture,
        time_unit: float | None = None,
        walks: FloatArray | None = None,
    ) -> None:
        self.data, self.schema = data, schema
        self.features = features = schema.encode(data.features)
        self.kinds = row_hashes(features.discrete)
        owners = np.repeat(np.arange(len(data.graph_ids)), np.diff(data.ptr))
        self.readings = {NUMBERS: Readings(owners, self.kinds, features.continuous)}
        self.transitions, self.time_unit, links = None, 1.0, None
        if (edges := schema.edges_of(data)) is not None:
            trace = edges.directed and list(schema.columns) == [EVENT]
            given = Transitions(edges, schema.encode_edges(edges), owners, self.kinds, trace=trace)
            self.transitions = given
            self.time_unit = time_unit or given.usual_gap(np.flatnonzero(data.trains))
            numbers = given.numbers(self.time_unit)
            self.readings[EDGE_NUMBERS] = Readings(given.graph, given.steps, numbers)
            links = edges.index, Encoded(given.columns.discrete, numbers)
            if not edges.directed:
                both = vstack([given.columns.discrete] * 2, format="csr"), np.tile(numbers, (2, 1))
                links = np.hstack([edges.index, edges.index[::-1]]), Encoded(*both)
        self.readings = {name: it for name, it in self.readings.items() if it.values.shape[1]}
        self.graphs = Graphs(data.ptr, data.edge_index, features, architecture, walks, links)
        self.form = Form(
            categories=features.discrete.shape[1] > 0,
            numbers=NUMBERS in self.readings,
            edges=edges is not None,
            edge_numbers=EDGE_NUMBERS in self.readings,
            trace=self.transitions is not None and self.transitions.trace,
        )

    def __len__(self) -> int:
        return len(self.data.graph_ids)

    def fixed_views(self, names: list[str]) -> Views:
        """Return those of the views `names` that need no norms."""
        views = describe(self.graphs, self.features, names)
        if self.transitions is not None:
            views |= describe_transitions(self._grams, len(self))
        return {name: views[name] for name in names if name in views}

    def deviations(self, norms: dict[str, Norms], copies: IntArray) -> dict[str, FloatArray]:
        """Return the z-scores of the numbers of nodes and of edges, as far as there are norms."""
        return {
            name: known.deviations(self.readings[name], copies) for name, known in norms.items()
        }

    def summaries(self, deviations: dict[str, FloatArray]) -> Views:
        """Return the views of `deviations`."""
        return {
            name: summarize(z, self.readings[name].graph, len(self))
            for name, z in deviations.items()
        }

    @cached_property
    def digests(self) -> Hashes:
        """A hash of each graph's content, which no rounding changes."""
        return digests(self.graphs, self.features) + self._edge_digests

    @cached_property
    def copy_digests(self) -> Hashes:
        """Hashes that agree only for copies, in the order of `digests`."""
        fine = fine_digests(self.graphs, self.features)
        return self.digests ^ (fine & _LOW_BITS)

    @cached_property
    def identities(self) -> Hashes:
        """A hash of each graph's id and content, by which a model knows its training graphs."""
        return identities(self.graphs, self.features, self.data.graph_ids) + self._edge_digests

    @cached_property
    def _grams(self) -> list[Tally]:
        return [] if self.transitions is None else self.transitions.grams()

    @cached_property
    def _edge_digests(self) -> Hashes:
        total = np.zeros(len(self), np.uint64)
        for gram in self._grams:
            np.add.at(total, gram.graph, scramble(gram.keys + scramble(gram.counts)))
        if (edges := self.readings.get(EDGE_NUMBERS)) is not None:
            numbers = row_hashes(csr_array(np.nan_to_num(edges.values)))
            np.add.at(total, edges.graph, scramble(edges.kinds + numbers))
        return total
