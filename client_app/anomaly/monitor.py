"""Each round's AUC and F1: those of the detector as it stands, on a sample that keeps it cheap."""

from functools import cached_property

import numpy as np

from client_app.anomaly.local import LocalGraphs
from client_app.anomaly.metrics import ranking_metrics, sample, watched_tests
from fedcore.anomaly.detector import Evidence
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.settings import Settings

# A round's figures are calibrated on enough training graphs for this many to be flagged.
WATCHED_ALARMS = 3


class Monitor(Learner):
    """Steps before the others, and so measures the average that has just arrived."""

    name = "train"

    def __init__(self, local: LocalGraphs, settings: Settings) -> None:
        super().__init__(settings.rounds)
        self.local = local
        self.rate = settings.false_alarm_rate
        digests = local.described.digests
        self.tests = watched_tests(local.labels, digests, settings.detector.watched_graphs)
        trains, enough = np.flatnonzero(local.roles.trains), round(WATCHED_ALARMS / self.rate)
        self.chosen = np.concatenate([sample(trains, digests, enough), self.tests])

    @cached_property
    def novelty(self) -> Evidence:
        views = {name: rows[self.chosen] for name, rows in self.local.viewed.views.items()}
        return self.local.profile.novelty(views, self.local.roles.copies[self.chosen])

    def step(self, group: Group) -> Update:
        local, metrics = self.local, {}
        if len(self.tests):
            settings = local.site.settings.detector
            models = local.trainer if settings.uses_network else None, local.motifs_for(group)
            observed, _ = local.viewed.observe(self.novelty, settings, *models, self.chosen)
            scores, p_values, *_ = local.calibrate(observed, group).judge(observed)
            metrics = ranking_metrics(local.labels[self.chosen], scores, p_values <= self.rate)
        return Update({}, metrics, round=self.steps + 1)

    def absorb(self, totals: Terms) -> None:
        """It learns nothing."""
