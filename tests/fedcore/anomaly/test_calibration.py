import numpy as np
import pytest
from sklearn.linear_model import Ridge

from fedcore.anomaly.calibration import (
    ABSOLUTE_FLOOR,
    RELATIVE_FLOOR,
    SPREAD_FLOOR,
    Baseline,
    Trend,
    copy_groups,
    p_values,
    pooled_scores,
    score_histogram,
)
from fedcore.anomaly.detector import Detector, Observed, Roles

WEIGHTS = {"size": 2, "degrees": 3, "motifs": 8, "reconstruction": 0.5}


def test_a_member_is_standardized_by_the_others_alone():
    values = np.random.default_rng(0).normal(5, 2, size=(9, 3))
    members = np.arange(9) < 6
    z = Baseline.of(values[members]).standardize(values, members)
    for row in range(9):
        others = values[members & (np.arange(9) != row)]
        scale = others.std(axis=0) + RELATIVE_FLOOR * others.mean(axis=0) + ABSOLUTE_FLOOR
        assert z[row] == pytest.approx((values[row] - others.mean(axis=0)) / scale)


def test_a_member_is_levelled_by_the_slope_of_the_others():
    pairs = np.random.default_rng(0).normal(size=(9, 2)) @ [[1, 2], [0, 1]]
    members = np.arange(9) < 6
    levelled = Trend.of(pairs[members]).level(pairs, members)
    for row, (cause, value) in enumerate(pairs):
        others = pairs[members & (np.arange(9) != row)]
        slope = Ridge(SPREAD_FLOOR).fit(others[:, :1], others[:, 1]).coef_[0]
        assert levelled[row] == pytest.approx(value - slope * (cause - pairs[members, 0].mean()))


def test_degrees_that_a_graph_s_size_explains_are_no_evidence():
    observed = observed_at_a_site(np.random.default_rng(1), 200, new=2)
    observed.nodes[-2:] = [500, 10]
    observed.novelty["degrees"][-2:] = np.log(500) + 0.4
    large, small = Detector.fit(observed, WEIGHTS, {}).judge(observed).strengths["degrees"][-2:]
    assert abs(large) < 1
    assert small > 5


def test_p_values_worked_by_hand():
    normal = np.array([1.0, 2.0, 2.0, 3.0])
    scores = np.array([9.0, 2.0 + 1e-7, 0.0, 3.0, 2.0])
    members = np.array([False, False, False, True, True])
    assert p_values(scores, normal, members) == pytest.approx([1 / 5, 4 / 5, 1, 1 / 4, 3 / 4])


def observed_at_a_site(random, training, new):
    """Evidence on normal graphs, of which a model has learned the taught ones by heart."""
    count = training + new
    roles = Roles.dealt(
        np.arange(count) < training, np.zeros(count, bool), random.permutation(count)
    )
    memorized = np.where(roles.taught, 0.3, 1)[:, None]
    errors = {
        "reconstruction": random.gamma(8, size=(count, 4)) * memorized,
        "motifs": random.gamma(8, size=(count, 1)) * memorized,
    }
    nodes = random.integers(5, 50, count)
    degrees = np.log(nodes) + random.gamma(2, 0.2, count)
    return Observed(
        {"size": random.lognormal(size=count), "degrees": degrees}, errors, roles, nodes
    )


# Leaving one of very few graphs out widens their scores, which errs on the side of fewer alarms.
@pytest.mark.parametrize(("training", "lowest"), [(19, 0.06), (99, 0.09)])
def test_taught_held_out_and_new_graphs_are_all_flagged_at_the_rate(training, lowest):
    random, shares = np.random.default_rng(0), []
    for _ in range(400):
        observed = observed_at_a_site(random, training, new=50)
        flagged = Detector.fit(observed, WEIGHTS, {}).judge(observed).p_values <= 0.1
        roles = observed.roles
        shares.append([flagged[of].mean() for of in (roles.taught, roles.held_out, ~roles.trains)])
    taught, held_out, new = np.mean(shares, axis=0)
    assert lowest < new < 0.105
    assert taught == pytest.approx(held_out, abs=0.02)


def test_reconstruction_counts_in_both_directions():
    observed = observed_at_a_site(np.random.default_rng(1), 200, new=2)
    observed.errors["reconstruction"][-2:] = [[0], [16]]
    verdict = Detector.fit(observed, WEIGHTS, {}).judge(observed)
    assert (verdict.strengths["reconstruction"][-2:] > 3).all()


def test_copies_are_left_out_together_unless_they_make_up_much_of_the_data():
    groups = copy_groups(np.array([7, 5, 7, 9, 9, 9, 9, 1, 5, 5], np.uint64))
    assert np.bincount(groups)[groups].tolist() == [2, 3, 2, 1, 1, 1, 1, 1, 3, 3]


def test_copies_leave_a_baseline_and_a_trend_together():
    distinct = np.random.default_rng(0).normal(5, 2, size=(6, 2))
    values, copies = np.repeat(distinct, 3, axis=0), np.full(18, 3)
    others = values[3:]
    alone = Baseline.of(others).standardize(values[:1], np.zeros(1, int))
    assert Baseline.of(values).standardize(values, copies)[0] == pytest.approx(alone[0])
    slope = Ridge(SPREAD_FLOOR).fit(others[:, :1], others[:, 1]).coef_[0]
    levelled = values[0, 1] - slope * (values[0, 0] - values[:, 0].mean())
    assert Trend.of(values).level(values, copies)[0] == pytest.approx(levelled)


def test_a_pooled_histogram_gives_p_values_just_above_the_exact_ones():
    own, others, new = np.random.default_rng(0).lognormal(size=(3, 500))
    members = np.zeros(500, bool)
    exact = p_values(new, np.sort(np.r_[own, others]), members)
    pooled = p_values(new, pooled_scores(own, score_histogram(others)), members)
    assert (pooled >= exact).all()
    assert pooled == pytest.approx(exact, abs=0.012)
