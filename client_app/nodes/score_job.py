"""`neighbors=scores` and `labels`: the linear models' scores are summed, one hop an exchange."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from client_app.job import Addend, Inbox, NeighborRows, Outbox, Setup
from client_app.nodes.blend_job import STEP, BlendJob
from client_app.nodes.boundary import audit_edges, bound_addend, owed
from client_app.nodes.clues import inputs, start_chains
from client_app.nodes.model import NodesModel
from client_app.nodes.saved_sums import SavedSums
from fedcore.arrays import Arrays, FloatArray
from fedcore.data.forms import GraphPart, Split
from fedcore.nodes.evidence import Clues, affinity_terms, chain_clues
from fedcore.nodes.score_sums import Chains
from fedcore.nodes.scorer import FOLDS, Examples, deal_folds, labelled
from fedcore.seeds import derive_seed


class ScoreSumsJob(BlendJob):
    """Each linear model learns from one fold. The sums that arrive are kept on the shelf."""

    def __init__(self, setup: Setup[GraphPart]) -> None:
        super().__init__(setup)
        seed = derive_seed(setup.settings.seed, setup.name, "folds")
        self.folds = deal_folds(self.split == Split.TRAIN, seed)
        # A score is at most 1, so no term is larger than the number of edges to one far end.
        self.own_limit = float(np.diff(self.adjacency.indptr)[self.own :].max(initial=0))
        self.limit = 0.0
        self.hops_done = 0

    def train_scorer(self, inbox: Inbox) -> Outbox:
        """The limit of the score sums rides along, which saves it an exchange of its own."""
        return replace(super().train_scorer(inbox), addend=bound_addend([self.own_limit]))

    def sum_scores(self, inbox: Inbox) -> Outbox:
        if inbox.neighbors is None:
            self._keep_scorer(inbox)
            self.limit = max(float(owed(inbox.total)[0]), 1)
        counts = self._complete_hop(inbox)
        rows = NeighborRows(self.chains.terms(), self.limit, self.own_limit, STEP, signed=False)
        return Outbox(counts=counts, neighbors=rows)

    def sum_affinity(self, inbox: Inbox) -> Outbox:
        counts = self._complete_hop(inbox)
        terms = affinity_terms(self.chains)
        return Outbox(counts=counts, addend=Addend(terms, self.setup.federation["train"], STEP))

    def state(self) -> Arrays:
        return super().state() | {"sums": np.array([self.limit, self.hops_done])}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.limit, self.hops_done = float(state["sums"][0]), int(state["sums"][1])

    @cached_property
    def chains(self) -> Chains:
        setup = self.setup
        learned = self.learned | {"folds": self.folds, "labels": self.known_labels}
        chains = start_chains(
            setup.schema, setup.settings.neighbors, learned, self.features, self.adjacency
        )
        for received in self._received():
            chains.advance(received)
        return chains

    def _examples(self) -> list[Examples]:
        x = inputs(self.learned, self.features)
        members = (self.folds == fold for fold in range(FOLDS))
        return [labelled(x, self.labels, fold, self.classes) for fold in members]

    def _complete_clues(self, inbox: Inbox) -> None:
        self.learned["affinity"] = owed(inbox.total)

    def _clues(self) -> Clues:
        return chain_clues(self.chains, self.learned["affinity"])

    def _complete_hop(self, inbox: Inbox) -> dict[str, int]:
        if inbox.neighbors is None:
            return {}
        received = np.asarray(inbox.neighbors[: self.own], np.float32)
        self.chains.advance(received)
        self.setup.shelf.put(f"hop-{self.hops_done}", {"received": received})
        self.hops_done += 1
        return audit_edges(self.adjacency, received[:, -1]) if self.hops_done == 1 else {}

    def _received(self) -> list[FloatArray]:
        return [self.setup.shelf.get(f"hop-{hop}")[0]["received"] for hop in range(self.hops_done)]

    def _model(self) -> NodesModel:
        model = super()._model()
        sums = SavedSums.of(self.setup.data, csr_array(np.hstack(self._received())))
        return replace(model, sums=sums, learned=model.learned | {"folds": self.folds})
