import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from client_app.anomaly.metrics import final_metrics, watched_tests


@pytest.mark.parametrize("seed", range(5))
def test_metrics_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels, scores = random.integers(-1, 2, 60), random.integers(5, size=60).astype(float)
    metrics, known = final_metrics(labels, scores, scores > 2), labels >= 0
    assert metrics["auc"].value == pytest.approx(roc_auc_score(labels[known], scores[known]))
    assert metrics["f1"].value == pytest.approx(f1_score(labels[known], scores[known] > 2))


def test_normal_graphs_alone_give_only_the_share_of_false_alarms():
    metrics = final_metrics(np.array([0, 0, -1]), np.ones(3), np.array([True, False, True]))
    assert metrics == {"false_alarms": (0.5, 2, None)}


def test_a_round_watches_a_sample_that_keeps_a_rare_class():
    labels = np.r_[np.zeros(999, int), 1]
    assert np.bincount(labels[watched_tests(labels, np.arange(1000), 50)]).tolist() == [50, 1]
    assert len(watched_tests(labels, np.arange(1000), None)) == 1000
