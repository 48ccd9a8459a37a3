import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from fedcore.learner import Group
from fedcore.nodes import boosting
from fedcore.nodes.boosting import BoostedTrees, forest_of, rows_with
from fedcore.nodes.forest import SPLITS, binned, path
from fedcore.releases import LEAF_SUMS, TREE_SHAPES


def table(rows, seed, classes=2, signal=2.0):
    """The class depends on a product of two columns, which no linear model can follow."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 6))
    logits = np.column_stack([np.ones(rows), signal * x[:, 0] * x[:, 1], signal * x[:, 2]])
    return binned(x), (logits[:, :classes] + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def site(seed, classes=2, signal=2.0, exchanges=25):
    bins, labels = table(900, seed, classes, signal)
    one_hot = np.eye(classes)[labels]
    train, val = rows_with(bins[:700], one_hot[:700]), rows_with(bins[700:], one_hot[700:])
    return BoostedTrees("trees", [train], exchanges, bytes([seed]), [val])


@pytest.mark.parametrize("classes", [2, 3])
def test_three_sites_are_about_as_good_as_scikit_learn_on_their_pooled_rows(fit_together, classes):
    bins, labels = table(4000, 9, classes)

    def loss(sites):
        forest = forest_of(fit_together([site(s, classes) for s in sites]).learned(), "trees.0")
        return log_loss(labels, softmax(forest.logits(bins).astype(float), axis=1))

    pooled = map(np.concatenate, zip(*(table(900, s, classes) for s in range(3)), strict=True))
    rival = HistGradientBoostingClassifier(max_depth=5, early_stopping=True, random_state=0)
    together = loss(range(3))
    assert together < 1.03 * log_loss(labels, rival.fit(*pooled).predict_proba(bins))
    assert together < loss([0])


def test_on_noise_it_stops_early_and_keeps_the_classes_shares(fit_together):
    trained = fit_together([site(seed, signal=0) for seed in range(3)])
    assert trained.steps < 15
    scores = softmax(forest_of(trained.learned(), "trees.0").logits(table(500, 9)[0]), axis=1)
    assert scores[:, 0].mean() == pytest.approx(np.e / (1 + np.e), abs=0.03)
    assert scores[:, 0].std() < 0.05


def test_a_proposed_leaf_holds_many_nodes_and_a_leaf_with_few_adds_nothing():
    learner = site(0)
    bins, slots = learner.training[0].bins, learner.step(Group()).terms[TREE_SHAPES][0]
    shapes = slots[slots[:, 0] == 1, 1:].reshape(-1, 2, SPLITS).astype(int)
    sizes = [np.unique(path(shape, bins)[-1], return_counts=True)[1] for shape in shapes]
    assert len(sizes[0]) > 4 and min(map(min, sizes)) >= 20

    for rows in (4, 5):
        small = BoostedTrees("trees", [rows_with(bins[:rows], np.eye(2)[[0] * rows])], 1, b"")
        assert small.step(Group()).terms[LEAF_SUMS].any() == (rows == 5)


def test_a_restarted_site_sends_what_it_would_have_sent(fit_together):
    trained, restored = fit_together([site(seed, exchanges=4) for seed in range(2)]), site(0)
    restored.load_state_dict(trained.state_dict())
    first, second = (each.step(Group(2)).terms for each in (trained, restored))
    for release in first:
        np.testing.assert_array_equal(first[release], second[release])


def test_a_large_site_s_sample_keeps_every_rare_positive_and_each_class_s_weight(monkeypatch):
    monkeypatch.setattr(boosting, "MOST_ROWS", 2000)
    one_hot = np.eye(2)[(np.arange(50_000) % 500 == 0).astype(int)]
    targets = rows_with(np.zeros((50_000, 1), np.uint8), one_hot).targets
    assert len(targets) <= 2000 and np.count_nonzero(targets[:, 1]) == 100
    np.testing.assert_allclose(targets.sum(axis=0), one_hot.sum(axis=0), rtol=0.1)
