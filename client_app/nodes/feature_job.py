"""`neighbors=features-1hop` and `features-2hop`: sums of feature rows before the rounds."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from client_app.job import Inbox, NeighborRows, Outbox
from client_app.nodes.blend_job import BlendJob
from client_app.nodes.boundary import audit_edges, bound_addend, owed
from client_app.nodes.clues import alone_and_summed, feature_clues
from client_app.nodes.model import NodesModel
from client_app.nodes.saved_sums import SavedSums
from fedcore.arrays import matrix_from_arrays, matrix_to_arrays
from fedcore.nodes.evidence import Clues
from fedcore.nodes.feature_sums import feature_terms, summed_view, term_counts
from fedcore.nodes.graph import View, side_by_side
from fedcore.nodes.scorer import Examples, labelled

FRACTION_STEP = 2.0**-10


class FeatureSumsJob(BlendJob):
    """Each node's input is the mean of its own and all its neighbors' features."""

    def bound_features(self, inbox: Inbox) -> Outbox:
        """Agree on how to pack: whole, non-negative counts need far fewer bits than reals."""
        values = self._outgoing()
        fractions, negatives = bool(np.any(values % 1)), bool(np.any(values < 0))
        return Outbox(addend=bound_addend([_largest(values), fractions, negatives]))

    def sum_features(self, inbox: Inbox) -> Outbox:
        self.setup.shelf.put("feature-bounds", {"total": owed(inbox.total)})
        return Outbox(neighbors=self._rows(self.terms))

    @cached_property
    def terms(self) -> csr_array:
        return feature_terms(side_by_side(*self.features), self.adjacency)

    def _outgoing(self) -> np.ndarray:
        return self.terms[self.own :].data

    def _rows(self, values: csr_array) -> NeighborRows:
        limit, fractions, negatives = map(float, self.setup.shelf.get("feature-bounds")[0]["total"])
        step = FRACTION_STEP if fractions else 1
        return NeighborRows(values, max(limit, 1), _largest(self._outgoing()), step, negatives > 0)

    def _take(self, inbox: Inbox) -> dict[str, int]:
        super()._take(inbox)
        if inbox.neighbors is None:
            return {}
        received = csr_array(inbox.neighbors, dtype=np.float32)
        self.setup.shelf.put("feature-sums", matrix_to_arrays(received))
        return audit_edges(self.adjacency, term_counts(received[: self.own]))

    def _received(self) -> csr_array:
        return matrix_from_arrays(self.setup.shelf.get("feature-sums")[0])

    def _view(self) -> View:
        return summed_view(self.terms + self._received(), self.adjacency)

    def _examples(self) -> list[Examples]:
        members = self.known_labels >= 0
        both = alone_and_summed(self.learned, self.features, self.graph.view)
        return [labelled(x[: self.own], self.labels, members, self.classes) for x in both]

    def _clues(self) -> Clues:
        hops = self.setup.settings.classifier.hops
        return feature_clues(self.learned, self.features, self.graph.view, hops)

    def _model(self) -> NodesModel:
        return replace(super()._model(), sums=SavedSums.of(self.setup.data, self._received()))


class RelayedSumsJob(FeatureSumsJob):
    """2-hop sums: once a node's owner has its total, it passes that on to the adjacent sites.

    If each of those sent its term to each other one, the cost would grow with their number squared.
    """

    def relay_features(self, inbox: Inbox) -> Outbox:
        counts = super()._take(inbox)
        rows = self._rows(self.terms + super()._received())
        return Outbox(counts=counts, neighbors=rows._replace(own_limit=rows.limit, relay=True))

    def _outgoing(self) -> np.ndarray:
        return self.terms.data

    def _take(self, inbox: Inbox) -> dict[str, int]:
        if inbox.neighbors is not None:
            totals = csr_array(inbox.neighbors, dtype=np.float32)
            others = totals - self.terms.multiply(term_counts(totals)[:, None] > 0)
            self.setup.shelf.put("relayed-sums", matrix_to_arrays(others))
        return super()._take(replace(inbox, neighbors=None))

    def _received(self) -> csr_array:
        return super()._received() + matrix_from_arrays(self.setup.shelf.get("relayed-sums")[0])


def _largest(values: np.ndarray) -> float:
    return float(np.ceil(np.abs(values).max(initial=0)))
