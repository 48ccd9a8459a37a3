import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from fedcore.nodes import blend
from fedcore.nodes.blend import MOST_EXAMPLES, PULL, Blend, stratified_sample

GUESS = np.ones(3)


def examples(classes, nodes=400):
    rng = np.random.default_rng(0)
    labels, features = rng.integers(classes, size=nodes), rng.normal(size=(nodes, classes, 3))
    features[np.arange(nodes), labels] += [2, -1, 0]
    return features, labels


@pytest.mark.parametrize("classes", [2, 30])
def test_the_blend_of_two_sites_is_the_centralized_optimum(classes, fit_together, monkeypatch):
    monkeypatch.setattr(blend, "MOST_STEPS", 20)
    monkeypatch.setattr(blend, "LEAST_GAIN", 1e-6)
    features, labels = examples(classes)
    fitted = fit_together([Blend(features[s], labels[s], GUESS) for s in np.s_[:150, 150:]])

    def loss(weights):
        logs = log_softmax(features @ weights[:3] + weights[3:], axis=1)
        return PULL / 2 * np.square(weights - fitted.guess).sum() - logs[range(400), labels].sum()

    assert fitted.steps < 20, "it stops once it has converged"
    np.testing.assert_allclose(fitted.learned()["blend"], minimize(loss, fitted.guess).x, atol=1e-2)


def test_a_large_site_s_sample_keeps_every_rare_positive_and_its_share():
    labels = (np.arange(100_000) % 1000 == 7).astype(int)
    chosen, weights = stratified_sample(labels)
    assert len(chosen) <= MOST_EXAMPLES
    assert labels[chosen].sum() == 100
    assert np.average(labels[chosen], weights=weights) == pytest.approx(labels.mean())


def test_an_example_of_weight_two_counts_as_two():
    features, labels = examples(3, nodes=20)
    twice, weights = np.r_[np.arange(20), :5], np.linspace(-1, 1, 6)
    np.testing.assert_allclose(
        blend._derivatives(features, labels, np.bincount(twice).astype(float), weights),
        blend._derivatives(features[twice], labels[twice], np.ones(25), weights),
    )
