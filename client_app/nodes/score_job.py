"""`neighbors=scores` and `labels`: sums of class scores, a blend of them, and then the rounds.

1. `count_columns` and `train_scorer`: sites average the two small models whose scores will travel.
2. `sum_scores`: one hop an exchange.
3. `sum_affinity` and `fit_blend`: sites learn how much each hop is worth.
4. The rounds: the classifier learns from the labels, and from the blend where there are none.
5. `join_blend` and `fit_blend`: the classifier's own scores become part of the blend.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from client_app.job import Addend, Inbox, NeighborRows, Outbox, Setup
from client_app.nodes.boundary import audit_edges, bound_addend, owed
from client_app.nodes.job import NodesJob
from client_app.nodes.model import NodesModel, score_detail
from client_app.nodes.saved_sums import SavedSums
from fedcore.arrays import Arrays, FloatArray, under
from fedcore.data.forms import GraphPart, Split
from fedcore.nodes import scorer
from fedcore.nodes.blend import LARGEST_TERM, Blend, blended
from fedcore.nodes.evidence import affinity_terms, first_guess, gather
from fedcore.nodes.score_sums import Chains
from fedcore.seeds import derive_seed

STEP = 2.0**-10
# The share of the classifier's loss that is for true labels; the rest is for the blend's guesses.
LABELS_SHARE = 0.3


class ScoreSumsJob(NodesJob):
    """What the steps learn is in `learned`, and the sums that arrive are on the shelf."""

    def __init__(self, setup: Setup[GraphPart]) -> None:
        super().__init__(setup)
        seed, trains = setup.settings.seed, self.split == Split.TRAIN
        self.folds = scorer.deal_folds(trains, derive_seed(seed, setup.name, "folds"))
        self.known_labels = np.where(trains, self.labels, -1)
        self.blend = Blend(first_guess(setup.settings.classifier.hops), self.classes)
        columns = self.features.continuous.shape[1]
        projection = scorer.draw_projection(columns, derive_seed(seed, "projection"))
        self.learned: Arrays = {"projection": projection}
        # A score is at most 1, so no term is larger than the number of edges to one far end.
        self.own_limit = float(np.diff(self.adjacency.indptr)[self.own :].max(initial=0))
        self.limit = 0.0
        self.hops_done = 0
        self.joined = False

    def count_columns(self, inbox: Inbox) -> Outbox:
        return Outbox(addend=bound_addend([self.own_limit, *scorer.column_counts(self.features)]))

    def train_scorer(self, inbox: Inbox) -> Outbox:
        if inbox.total is not None:
            self.limit = max(float(inbox.total[0]), 1)
            self.learned["rarity"] = scorer.rarity(inbox.total[1:], self.setup.federation["nodes"])
            shape = (scorer.FOLDS, self.x.shape[1], self.classes)
            start = self.learned["scorer"] = np.zeros(shape, np.float32)
        else:
            previous = self.learned["scorer"]
            start = scorer.look_ahead(self._keep_scorer(inbox), previous)
        trained = scorer.train_scorer(start, self.x, self.known_labels, self.folds)
        return Outbox(weights=trained.ravel())

    def sum_scores(self, inbox: Inbox) -> Outbox:
        if inbox.neighbors is None:
            self._keep_scorer(inbox)
        counts = self._complete_hop(inbox)
        rows = NeighborRows(self.chains.terms(), self.limit, self.own_limit, STEP, signed=False)
        return Outbox(counts=counts, neighbors=rows)

    def sum_affinity(self, inbox: Inbox) -> Outbox:
        counts = self._complete_hop(inbox)
        terms = affinity_terms(self.chains)
        return Outbox(counts=counts, addend=Addend(terms, self.setup.federation["train"], STEP))

    def fit_blend(self, inbox: Inbox) -> Outbox:
        if "affinity" in self.learned:
            self._take(inbox)
        else:
            self.learned["affinity"] = owed(inbox.total)
        terms = self.blend.terms(self.validation_evidence, self.labels[self.split == Split.VAL])
        return Outbox(addend=Addend(terms, LARGEST_TERM, STEP))

    def join_blend(self, inbox: Inbox) -> Outbox:
        """Start the second fit, in which the delivered classifier is one more piece of evidence."""
        self.joined = True
        self.blend.direction[:] = 0
        vars(self).pop("validation_evidence", None)
        return self.fit_blend(inbox)

    def state(self) -> Arrays:
        progress = np.array([self.limit, self.hops_done, self.joined])
        blend = np.stack([self.blend.weights, self.blend.direction])
        learned = {f"learned.{name}": array for name, array in self.learned.items()}
        return super().state() | learned | {"progress": progress, "search": blend}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.learned = under("learned.", state)
        limit, hops_done, joined = state["progress"]
        self.limit, self.hops_done, self.joined = float(limit), int(hops_done), bool(joined)
        self.blend.weights, self.blend.direction = state["search"].copy()

    @cached_property
    def x(self) -> csr_array:
        learned = self.learned
        return scorer.scorer_inputs(self.features, learned["rarity"], learned["projection"])

    @cached_property
    def chains(self) -> Chains:
        scores = scorer.class_scores(self.learned["scorer"], self.x)
        detail = score_detail(self.setup.schema, self.features)
        disclose = self.setup.settings.neighbors == "labels"
        chains = Chains(
            scores, detail, self.adjacency, self.folds, self.known_labels, disclose=disclose
        )
        for received in self._received():
            chains.advance(received)
        return chains

    @cached_property
    def validation_evidence(self) -> FloatArray:
        return self._evidence()[self.split == Split.VAL]

    def _evidence(self) -> FloatArray:
        network = self._predict() if self.joined else None
        return gather(self.chains, self.learned["affinity"], network)

    def _keep_scorer(self, inbox: Inbox) -> FloatArray:
        average = owed(inbox.weights).astype(np.float32)
        self.learned["scorer"] = average.reshape(self.learned["scorer"].shape)
        return self.learned["scorer"]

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

    def _take(self, inbox: Inbox) -> dict[str, int]:
        if inbox.total is not None:
            self.blend.improve(inbox.total)
        return super()._take(inbox)

    def _targets(self) -> FloatArray:
        sharpened = np.square(blended(self._evidence(), self.blend.weights))
        guesses = sharpened / sharpened.sum(axis=1, keepdims=True)
        guesses[self.split == Split.TRAIN] = 0
        guesses /= max(guesses.sum(), 1)
        return LABELS_SHARE * super()._targets() + (1 - LABELS_SHARE) * guesses

    def _model(self) -> NodesModel:
        sums = SavedSums.of(self.setup.data, csr_array(np.hstack(self._received())))
        per_node = {"folds": self.folds, "labels": self.known_labels}
        learned = self.learned | per_node | {"blend": self.blend.weights}
        return replace(super()._model(), sums=sums, learned=learned)
