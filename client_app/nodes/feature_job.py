"""`neighbors=features-1hop` and `features-2hop`: one sum of feature rows before the rounds."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from client_app.job import Inbox, NeighborRows, Outbox
from client_app.neighbor_sums import boundary_rows
from client_app.nodes.boundary import audit_edges, bound_addend, owed
from client_app.nodes.job import NodesJob
from client_app.nodes.model import NodesModel
from client_app.nodes.saved_sums import SavedSums, matrix_from_arrays, matrix_to_arrays
from fedcore.nodes.feature_sums import feature_terms, summed_view, term_counts
from fedcore.nodes.graph import View, side_by_side

FRACTION_STEP = 2.0**-10


class FeatureSumsJob(NodesJob):
    """Each node's input is the mean of its own and all its neighbors' features."""

    def bound_features(self, inbox: Inbox) -> Outbox:
        """Agree on how to pack: whole, non-negative counts need far fewer bits than reals."""
        values = self._outgoing()
        fractions, negatives = np.any(values % 1), np.any(values < 0)
        return Outbox(addend=bound_addend([_largest(values), fractions, negatives]))

    def sum_features(self, inbox: Inbox) -> Outbox:
        limit, fractions, negatives = map(float, owed(inbox.total))
        step = FRACTION_STEP if fractions else 1
        own_limit = _largest(self._outgoing())
        return Outbox(
            neighbors=NeighborRows(self.terms, max(limit, 1), own_limit, step, negatives > 0)
        )

    @cached_property
    def terms(self) -> csr_array:
        return feature_terms(side_by_side(*self.features), self.adjacency)

    def _outgoing(self) -> np.ndarray:
        gives = boundary_rows(self.setup.data, self.setup.settings.neighbors)["gives"]
        return self.terms[gives].data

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

    def _model(self) -> NodesModel:
        return replace(super()._model(), sums=SavedSums.of(self.setup.data, self._received()))


def _largest(values: np.ndarray) -> float:
    return float(np.ceil(np.abs(values).max(initial=0)))
