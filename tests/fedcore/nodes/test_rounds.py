from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array

from fedcore.data.forms import Split
from fedcore.learner import Group
from fedcore.nodes.architecture import Schedule
from fedcore.nodes.graph import Graph, View
from fedcore.nodes.labels import Labels
from fedcore.nodes.rounds import GraphNetwork
from fedcore.nodes.trainer import Trainer

SCHEDULE = Schedule("adam", learning_rate=0.05, weight_decay=0, local_steps=2)


class Normed(torch.nn.Sequential):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__(torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 2))

    def forward(self, x, edge_index, edge_attr):
        return super().forward(x)


def learner(kind=GraphNetwork, schedule=SCHEDULE, rounds=4):
    x = np.random.default_rng(0).normal(5, 1, (100, 3)).astype(np.float32)
    view = View(csr_array(x), csr_array((100, 100)))
    labels = Labels((x[:, 0] > 5).astype(int), np.tile([Split.TRAIN, Split.VAL], 50))
    graph, targets = Graph.of(view, torch.device("cpu")), labels.one_hot(labels.trains, 2) / 50
    return kind(Trainer(Normed(), view, graph, targets, schedule), graph, labels, rounds)


def scripted(merits, **options):
    """Return a site at which each round's average has the given merit."""

    class Scripted(GraphNetwork):
        def _evaluate(self, version, round):
            self._merits[round] = merits[round]
            return np.full((100, 2), 0.5)

    return learner(Scripted, **options)


def test_rounds_are_compared_on_the_same_sites(fit_together):
    """Without the weak site, round 1 has the best mean accuracy of all. Both sites prefer 3."""
    sites = [scripted([0, 90, 92, 95, 93]), scripted([0, 20, 30, 40, 30])]
    fit_together(sites, away={1: [1]})
    assert [site.best_round for site in sites] == [3, 3]


def test_training_ends_once_the_loss_has_not_fallen_for_a_while(fit_together):
    merits = [-100, -80, -50, -60, -55, -1, -1, -1, -1, -1]
    site = fit_together([scripted(merits, schedule=replace(SCHEDULE, patience=2), rounds=9)])
    assert (site.best_round, site.steps) == (2, 5)


def test_buffers_survive_a_restart_before_every_step(fit_together):
    unbroken, broken = fit_together([learner()]), learner()
    while not broken.done:
        totals = broken.step(Group()).terms
        state, broken = broken.state_dict(), learner()
        broken.load_state_dict(state)
        broken.advance(totals)
    assert unbroken.learned()["network.0.running_mean"].min() > 0.5
    np.testing.assert_equal(broken.learned(), unbroken.learned())
