"""Each round's AUC and F1: those of the detector as it stands, on a sample that keeps it cheap."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from client_app.anomaly.metrics import ranking_metrics, sample, watched_tests
from fedcore.anomaly.detector import Detector, Evidence
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.settings import Settings

if TYPE_CHECKING:
    from client_app.anomaly.job import LocalGraphs

# A round's figures are calibrated on enough training graphs for this many to be flagged.
WATCHED_ALARMS = 3


class Monitor(Learner):
    """Steps before the others, and so measures the average that has just arrived."""

    name = "train"

    def __init__(self, local: "LocalGraphs", settings: Settings) -> None:
        super().__init__(settings.rounds)
        self.local = local
        self.rate = settings.false_alarm_rate
        self.tests = watched_tests(local.labels, local.digests, settings.detector.watched_graphs)
        trains, enough = np.flatnonzero(local.roles.trains), round(WATCHED_ALARMS / self.rate)
        self.chosen = np.concatenate([sample(trains, local.digests, enough), self.tests])

    @cached_property
    def novelty(self) -> Evidence:
        views = {name: rows[self.chosen] for name, rows in self.local.described.views.items()}
        return self.local.profile.novelty(views, self.local.roles.trains[self.chosen])

    def step(self, group: Group) -> Update:
        local, metrics = self.local, {}
        if len(self.tests):
            observed = local.observe(self.chosen, self.novelty, group)
            scores, p_values, _ = Detector.fit(observed, local.weights(group)).judge(observed)
            metrics = ranking_metrics(local.labels[self.chosen], scores, p_values <= self.rate)
        return Update({}, metrics, round=self.steps + 1)

    def absorb(self, totals: Terms) -> None:
        """It learns nothing."""
