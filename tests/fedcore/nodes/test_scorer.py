import numpy as np
import pytest
import torch
from scipy.sparse import random_array
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from fedcore.nodes.scorer import WEIGHT_DECAY, Examples, Regression


def examples(density):
    rng = np.random.default_rng(0)
    rows = random_array((200, 20), density=density, format="csr", dtype=np.float32, rng=rng)
    return Examples(rows, np.eye(3)[rng.integers(3, size=200)] / 200)


@pytest.mark.parametrize("density", [0.1, 0.5], ids=["sparse", "dense"])
def test_descent_reaches_scikit_learn_s_optimum(density):
    rows, targets = given = examples(density)
    weights = Regression(given, torch.device("cpu")).descend(np.zeros((20, 3)), 1000).numpy()
    exact = LogisticRegression(C=1 / (200 * WEIGHT_DECAY), fit_intercept=False, tol=1e-8)
    expected = exact.fit(rows, targets.argmax(axis=1)).predict_proba(rows)
    np.testing.assert_allclose(softmax(rows @ weights, axis=1), expected, atol=0.005)


@pytest.mark.parametrize("density", [0.1, 0.5], ids=["sparse", "dense"])
def test_descent_stays_on_the_device(density):
    """A meta tensor has no values, so reading one or mixing in a CPU tensor would raise."""
    weights = Regression(examples(density), torch.device("meta")).descend(np.zeros((20, 3)), 2)
    assert weights.is_meta and weights.shape == (20, 3)
