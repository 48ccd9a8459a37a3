import numpy as np
import torch
from scipy.sparse import csr_array

from fedcore.learner import Group
from fedcore.nodes import scorer
from fedcore.nodes.learners import Scorer
from fedcore.releases import LINEAR_WEIGHTS

CPU = torch.device("cpu")


def scorers(exchanges):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 5)).astype(np.float32)
    labels = (rows[:, 0] > 0).astype(int)
    halves = (np.arange(200) % 2 == site for site in range(2))
    examples = (scorer.Examples(csr_array(rows[m]), np.eye(2)[labels[m]] / 100) for m in halves)
    return [Scorer([each], exchanges, CPU) for each in examples]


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
