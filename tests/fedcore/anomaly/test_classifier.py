import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from fedcore.anomaly.classifier import (
    FOLDS,
    WEIGHT_DECAY,
    Classifier,
    Inputs,
    chosen_weight,
    rank_sums,
)
from fedcore.anomaly.detector import Roles
from fedcore.arrays import under


def site(seed, normal=80, anomalies=12, shift=0.5):
    random, count = np.random.default_rng(seed), normal + anomalies
    examples = np.arange(count) >= normal
    rows = random.normal(size=(count, 32)) / 6
    rows[examples, 0] += shift
    digests = random.permutation(count).astype(np.uint64)
    inputs = Inputs.of({"density": np.float32(rows)}, {"density": np.zeros(count)}, digests)
    return inputs, Roles.dealt(~examples, examples, digests)


def logits_alone(inputs, roles):
    classifier = Classifier(inputs, roles, ["density"], joined=False)
    classifier.begin(classifier.counts())
    classifier.fit_alone()
    return inputs.scores(under("classifier.", classifier.learned()), roles)


def test_sites_together_fit_scikit_learn_s_model_of_their_pooled_graphs(fit_together):
    sites = [site(0), site(1, normal=30, anomalies=0), site(2)]
    learners = [Classifier(*each, ["density", "size"], joined=True) for each in sites]
    counts = sum(learner.counts() for learner in learners)
    for learner in learners:
        learner.begin(counts)
        learner.most_steps = 150
    fit_together(learners)
    x, y, teaches = (
        np.concatenate([getattr(each, name) for each in learners]) for name in ("x", "y", "teaches")
    )
    for fold in (0, FOLDS - 1):
        rows = teaches[:, fold]
        strength = 1 / (WEIGHT_DECAY * rows.sum())
        reference = LogisticRegression(
            C=strength, class_weight="balanced", fit_intercept=False, tol=1e-8
        )
        expected = reference.fit(x[rows], y[rows]).coef_[0]
        assert learners[1].state["weights"][:, fold] == pytest.approx(expected, abs=0.01)


def test_a_site_that_has_not_joined_sends_zeros(fit_together):
    learner = Classifier(*site(0), ["density"], joined=False)
    learner.begin(learner.counts())
    assert not any(term.any() for term in learner.step(None).terms.values())


def test_no_label_reaches_its_own_graph_s_score():
    inputs, roles = site(0)
    flipped = roles._replace(copies=roles.copies.copy(), examples=roles.examples.copy())
    flipped.copies[0], flipped.examples[0] = 0, True
    change = logits_alone(inputs, flipped) - logits_alone(inputs, roles)
    # All that is left is the shift of the normal graphs' mean, by one part in 80.
    assert abs(change[0]) < 0.02 < abs(change).max() / 5


def weight(inputs, roles, rest):
    sums = rank_sums(rest, logits_alone(inputs, roles), roles)
    return chosen_weight(sums, sums)


def test_the_weight_follows_what_cross_validation_shows():
    rest = np.random.default_rng(9).gamma(3, size=92)
    assert weight(*site(0), rest) > 6
    assert weight(*site(0), rest + 99 * site(0)[1].examples) == 0
    assert weight(*site(0, normal=90, anomalies=2), rest) == 0
    assert np.mean([weight(*site(seed, shift=0), rest) for seed in range(20)]) < 1


def test_a_site_that_others_anomalies_mislead_takes_none():
    group = np.array([40, 36, 24, *[32] * 5])
    assert chosen_weight(np.zeros(8), group) == 16
    assert chosen_weight(np.array([5, 1, 4, *[3] * 5]), group) == 0
