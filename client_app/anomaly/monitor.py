"""Each round's AUC and F1: those of the detector as it stands, on a sample that keeps it cheap."""

from functools import cached_property

import numpy as np

from client_app.anomaly.local import LocalGraphs
from client_app.anomaly.metrics import RANKING, ranking_metrics, sample, watched_tests
from fedcore.anomaly.detector import Evidence
from fedcore.arrays import Arrays
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.measures import Measure
from fedcore.settings import Settings

# A round's figures are calibrated on enough training graphs for this many to be flagged.
WATCHED_ALARMS = 3
# A sample with more nodes would cost about as much as the round's training.
NODES_EACH_ROUND = 4096


class Monitor(Learner):
    """Steps before the others, and so measures the average that has just arrived.

    A costly sample is measured in rounds 1, 2, 4, 8, ..., and its figures stand in between.
    """

    name = "train"

    def __init__(self, local: LocalGraphs, settings: Settings) -> None:
        super().__init__(settings.rounds, measured_in=np.zeros(1), figures=np.zeros((0, 3)))
        self.local = local
        self.rate = settings.false_alarm_rate
        digests = local.described.digests
        self.tests = watched_tests(local.labels, digests, settings.detector.watched_graphs)
        trains, enough = np.flatnonzero(local.roles.trains), round(WATCHED_ALARMS / self.rate)
        self.chosen = np.concatenate([sample(trains, digests, enough), self.tests])
        nodes = local.described.graphs.sizes[self.chosen].sum()
        self.is_costly = settings.detector.watched_graphs is not None and nodes > NODES_EACH_ROUND

    @cached_property
    def novelty(self) -> Evidence:
        views = {name: rows[self.chosen] for name, rows in self.local.viewed.views.items()}
        return self.local.profile.novelty(views, self.local.roles.copies[self.chosen])

    def step(self, group: Group) -> Update:
        now = self.steps + 1
        if len(self.tests) and not (self.is_costly and now < 2 * self.state["measured_in"][0]):
            figures = np.array(list(self._measure(group).values()), np.float64)
            self.state = {"measured_in": np.array([now], np.float64), "figures": figures}
        rows = zip(RANKING, self.state["figures"].tolist(), strict=False)
        metrics = {name: Measure(value, 1, round(examples)) for name, (value, _, examples) in rows}
        return Update({}, metrics, round=now)

    def absorb(self, totals: Terms) -> None:
        """It learns nothing."""

    def learned(self) -> Arrays:
        return {}

    def _measure(self, group: Group) -> dict[str, Measure]:
        local, settings = self.local, self.local.site.settings.detector
        models = local.trainer if settings.uses_network else None, local.motifs_for(group)
        observed, _ = local.viewed.observe(self.novelty, settings, *models, self.chosen)
        scores, p_values, *_ = local.calibrate(observed, group).judge(observed)
        return ranking_metrics(local.labels[self.chosen], scores, p_values <= self.rate)
