import numpy as np
import pytest
import torch
from scipy.stats import entropy
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct

from fedcore.anomaly.profile import Profile, leverages
from fedcore.anomaly.views import VIEWS


def unit_rows(count, width, seed):
    rows = np.random.default_rng(seed).normal(size=(count, width))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_novelty_is_a_gaussian_process_s_deviation_without_the_graph_itself():
    rows, ridge = unit_rows(12, VIEWS["density"].width, 0), VIEWS["density"].ridge
    members = np.arange(12) < 9
    novelty = Profile.of({"density": rows}, members).novelty({"density": rows}, members)["density"]
    for graph in range(12):
        others = rows[members & (np.arange(12) != graph)]
        process = GaussianProcessRegressor(DotProduct(1e-9), alpha=ridge, optimizer=None)
        _, deviation = process.fit(others, np.zeros(len(others))).predict(rows[[graph]], True)
        assert novelty[graph] == pytest.approx(deviation[0] / ridge**0.5)


def test_a_rounded_sum_of_profiles_is_the_profile_of_the_pooled_graphs():
    views = {name: unit_rows(40, VIEWS[name].width, 1) for name in ("size", "degrees", "walks")}
    views["rare_labels"] = np.float32(unit_rows(40, VIEWS["rare_labels"].width, 2) > 0)
    site = np.arange(40) % 4  # the fourth part is new
    profiles = [Profile.of(views, site == index) for index in range(3)]
    total = sum(np.round(profile.flat(views, 99) * 2**20) / 2**20 for profile in profiles)

    shared = (
        profiles[0].plus(list(views), total - profiles[0].flat(views, 99)).novelty(views, site == 0)
    )
    pooled = Profile.of(views, site < 3).novelty(views, site == 0)
    for name in views:
        assert shared[name] == pytest.approx(pooled[name], rel=5e-3)


def test_surprise_is_the_cross_entropy_under_the_other_graphs_shares():
    views, members = {"degrees": unit_rows(12, VIEWS["degrees"].width, 0)}, np.arange(12) < 9
    novelty = Profile.of(views, members).novelty(views, members)["degrees"]
    shares = np.square(views["degrees"])
    for graph, own in enumerate(shares):
        usual = shares[members & (np.arange(12) != graph)].sum(axis=0) + VIEWS["degrees"].ridge
        assert novelty[graph] == pytest.approx(entropy(own) + entropy(own, usual))


def test_only_what_a_graph_has_can_be_rare():
    rows = np.zeros((12, VIEWS["rare_labels"].width))
    rows[:, 0] = rows[1:, 1] = rows[9:, 2] = rows[11, 3] = 1
    views, members = {"rare_labels": rows}, np.arange(12) < 11
    novelty = Profile.of(views, members).novelty(views, members)["rare_labels"]
    others_with_the_rarest = np.array([10, *[9] * 8, 1, 1, 0])
    assert novelty**-2 == pytest.approx(others_with_the_rarest + VIEWS["rare_labels"].ridge)


def test_leverages_stay_on_their_device():
    gram, rows = (torch.empty(count, 8, dtype=torch.float64, device="meta") for count in (8, 5))
    found = leverages(gram, 0.1, [rows, rows])
    assert (found.device.type, found.shape) == ("meta", (10,))
