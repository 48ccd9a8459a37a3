import numpy as np
import torch
from scipy.sparse import csr_array

from fedcore.data.forms import Split
from fedcore.learner import Group
from fedcore.nodes import scorer
from fedcore.nodes.graph import Graph, View
from fedcore.nodes.learners import GraphNetwork, Scorer
from fedcore.releases import LINEAR_WEIGHTS
from fedcore.settings import resolve


def scorers(exchanges):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 5)).astype(np.float32)
    labels = (rows[:, 0] > 0).astype(int)
    halves = (np.arange(200) % 2 == site for site in range(2))
    return [Scorer([scorer.labelled(csr_array(rows), labels, m, 2)], exchanges) for m in halves]


def test_two_sites_learn_the_one_column_that_matters(fit_together):
    (weights,) = fit_together(scorers(5)).learned()["scorer"]
    pull = weights[:, 1] - weights[:, 0]
    assert pull[0] > 5 * np.abs(pull[1:]).max()


def test_a_learner_goes_on_from_its_state_alone(fit_together):
    trained, restored = fit_together(scorers(3)), scorers(3)[0]
    restored.load_state_dict(trained.state_dict())
    assert restored.done
    first, second = (each.step(Group()).terms[LINEAR_WEIGHTS] for each in (trained, restored))
    np.testing.assert_array_equal(first, second)


class Scripted(GraphNetwork):
    """A site whose `nodes` validation nodes are right in the share that `script` gives a round."""

    def __init__(self, nodes, script):
        view = View(csr_array((nodes, 1), dtype=np.float32), csr_array((nodes, nodes)))
        network, graph = torch.nn.Linear(1, 2), Graph(view, 1, torch.device("cpu"))
        labels, split = np.zeros(nodes, int), np.full(nodes, Split.VAL)
        schedule = resolve({}).classifier.schedule()
        super().__init__(network, graph, np.zeros((nodes, 2)), labels, split, schedule, 4)
        self.script = script

    def _evaluate(self, weights, round):
        self._right[round] = int(self.script[round] * len(self.labels))
        return np.full((len(self.labels), 2), 0.5)


def test_rounds_are_compared_on_the_same_sites(fit_together):
    """Without the weak site, round 1 has the best mean accuracy of all. Both sites prefer 3."""
    sites = [Scripted(100, [0, 0.9, 0.92, 0.95, 0.93]), Scripted(100, [0, 0.2, 0.3, 0.4, 0.3])]
    fit_together(sites, away={1: [1]})
    assert [site.best_round for site in sites] == [3, 3]
