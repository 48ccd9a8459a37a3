"""The steps around the rounds that every mode with a blend has.

1. `count_columns` and `train_scorer`: sites average linear models.
2. `fit_blend`: sites learn how much each piece of evidence from those is worth.
3. `train_student`, as that fit goes on, and the rounds: one more linear model, and then the
   network, learn from the labels, and from the blend where there are none.
4. `join_blend` and `fit_blend`: those two and nearby validation labels become part of the blend.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from client_app.job import Addend, Inbox, Outbox, Setup
from client_app.nodes.boundary import bound_addend, owed
from client_app.nodes.clues import inputs, late_clues
from client_app.nodes.job import NodesJob
from client_app.nodes.model import NodesModel
from fedcore.arrays import Arrays, FloatArray, under
from fedcore.data.forms import Encoded, GraphPart, Split
from fedcore.errors import SettingsError
from fedcore.nodes import scorer
from fedcore.nodes.blend import LARGEST_TERM, MOST_CLASSES, Blend, blended
from fedcore.nodes.evidence import Clues, first_guess, gather
from fedcore.nodes.nearby import label_slant
from fedcore.seeds import derive_seed

STEP = 2.0**-10
# The share of a taught model's loss that is for true labels; the rest is for the blend's guesses.
LABELS_SHARE = 0.3


class BlendJob(NodesJob, ABC):
    """What the steps learn is in `learned`. It stays empty if the run's plan has none of them."""

    def __init__(self, setup: Setup[GraphPart]) -> None:
        super().__init__(setup)
        self.known_labels = np.where(self.split == Split.TRAIN, self.labels, -1)
        self.blend = Blend(first_guess(setup.settings.classifier.hops), self.classes)
        self.learned: Arrays = {}
        self.fitting = False
        self.joined = False

    def count_columns(self, inbox: Inbox) -> Outbox:
        if self.classes > MOST_CLASSES:
            raise SettingsError(
                f"The sites have {self.classes} classes, and the blend takes {MOST_CLASSES}. Merge "
                "rare classes, or use classifier.blend=false with neighbors=none or feature sums."
            )
        addend = bound_addend([*scorer.column_counts(self.features), self.own])
        return Outbox(counts=self._take(inbox), addend=addend)

    def train_scorer(self, inbox: Inbox) -> Outbox:
        if self.learned:
            previous = self.learned["scorer"]
            start = scorer.look_ahead(self._keep_scorer(inbox), previous)
        else:
            seed = derive_seed(self.setup.settings.seed, "projection")
            *counts, nodes = owed(inbox.total)
            self.learned = {
                "rarity": scorer.rarity(np.array(counts), nodes, self.setup.federation["sites"]),
                "projection": scorer.draw_projection(self.features.continuous.shape[1], seed),
            }
            shape = (len(self.examples), self.examples[0].rows.shape[1], self.classes)
            start = self.learned["scorer"] = np.zeros(shape, np.float32)
        return Outbox(weights=scorer.train_scorer(start, self.examples, scorer.LOCAL_STEPS).ravel())

    def fit_blend(self, inbox: Inbox) -> Outbox:
        if self.fitting:
            self._take(inbox)
        else:
            self._complete_clues(inbox)
            self.learned["slant"] = label_slant(self._clues().hops[0], self.split, self.labels)
            self.fitting = True
        terms = self.blend.terms(self.validation_evidence, self.labels[self.split == Split.VAL])
        return Outbox(addend=Addend(terms, LARGEST_TERM, STEP))

    def train_student(self, inbox: Inbox) -> Outbox:
        """Take the student's steps in an exchange of `fit_blend`, which has no weights to send."""
        outbox = self.fit_blend(replace(inbox, weights=None))
        start = np.zeros_like(self.learned["scorer"][0])
        if inbox.weights is not None:
            previous = self.learned.get("student", [start])[-1]
            start = scorer.look_ahead(self._keep_student(inbox.weights), previous)
        weights = scorer.train_scorer(start[None], [self._lessons()], scorer.STUDENT_STEPS)
        return replace(outbox, weights=weights.ravel())

    def join_blend(self, inbox: Inbox) -> Outbox:
        """Start the second fit, in which the late clues are evidence too."""
        self.joined = True
        self.blend.direction[:] = 0
        vars(self).pop("validation_evidence", None)
        return self.fit_blend(inbox)

    def state(self) -> Arrays:
        progress = np.array([self.fitting, self.joined])
        search = np.stack([self.blend.weights, self.blend.direction])
        learned = {f"learned.{name}": array for name, array in self.learned.items()}
        return super().state() | learned | {"progress": progress, "search": search}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.learned = under("learned.", state)
        self.fitting, self.joined = map(bool, state["progress"])
        self.blend.weights, self.blend.direction = state["search"].copy()

    @cached_property
    def examples(self) -> list[scorer.Examples]:
        return self._examples()

    @cached_property
    def validation_evidence(self) -> FloatArray:
        return self._evidence()[self.split == Split.VAL]

    @abstractmethod
    def _examples(self) -> list[scorer.Examples]:
        """Return what each of the linear models learns from."""

    @abstractmethod
    def _clues(self) -> Clues:
        """Return what the linear models say of the site's own nodes."""

    def _complete_clues(self, inbox: Inbox) -> None:
        """Keep what the step before the first `fit_blend` has summed."""
        self._keep_scorer(inbox)

    def _evidence(self) -> FloatArray:
        late = None
        if self.joined:
            late = late_clues(self.learned | self._own_labels(), self.features, self._predict())
        return gather(self._clues(), self.adjacency, self.known_labels, self.learned["slant"], late)

    def _lessons(self) -> scorer.Examples:
        seed = derive_seed(self.setup.settings.seed, self.setup.name, "student")
        chosen, targets = scorer.student_sample(self._targets(), self.split == Split.TRAIN, seed)
        rows = inputs(self.learned, Encoded(*(block[chosen] for block in self.features)))
        return scorer.Examples(rows, targets)

    def _own_labels(self) -> Arrays:
        held_out = np.where(self.split == Split.VAL, self.labels, -1)
        return {"labels": self.known_labels, "val_labels": held_out}

    def _keep_scorer(self, inbox: Inbox) -> FloatArray:
        average = owed(inbox.weights).astype(np.float32)
        self.learned["scorer"] = average.reshape(self.learned["scorer"].shape)
        return self.learned["scorer"]

    def _keep_student(self, weights: FloatArray) -> FloatArray:
        """Keep the first average too: it is near each class's mean row, and overfits least."""
        average = weights.astype(np.float32).reshape(self.learned["scorer"].shape[1:])
        self.learned["student"] = np.stack([self.learned.get("student", [average])[0], average])
        return average

    def _take(self, inbox: Inbox) -> dict[str, int]:
        if inbox.total is not None:
            self.blend.improve(inbox.total)
        # The student's last average comes with round 1, or later to a lone site that missed it.
        if inbox.weights is not None and self.learned:
            network_size = sum(parameter.numel() for parameter in self.network.parameters())
            if inbox.round == 1 or inbox.weights.size != network_size:
                self._keep_student(inbox.weights)
                inbox = replace(inbox, weights=None)
        return super()._take(inbox)

    def _targets(self) -> FloatArray:
        if not self.learned:
            return super()._targets()
        sharpened = np.square(blended(self._evidence(), self.blend.weights))
        guesses = sharpened / sharpened.sum(axis=1, keepdims=True)
        guesses[self.split == Split.TRAIN] = 0
        guesses /= max(guesses.sum(), 1)
        return LABELS_SHARE * super()._targets() + (1 - LABELS_SHARE) * guesses

    def _model(self) -> NodesModel:
        if not self.learned:
            return super()._model()
        learned = self.learned | self._own_labels() | {"blend": self.blend.weights}
        return replace(super()._model(), learned=learned)
