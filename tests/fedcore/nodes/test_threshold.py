import numpy as np
import pytest

from fedcore.nodes.threshold import choose_threshold, score_counts


@pytest.mark.parametrize(("own", "others"), [(399, 0), (20, 379)])
def test_the_stated_share_of_new_negatives_is_flagged(own, others):
    """Scores are uniform, so 1 - sqrt(threshold) of new squares lie above it."""
    rng, shares = np.random.default_rng(0), []
    for _ in range(300):
        scores = rng.random(own + others) ** 2
        shares.append(1 - choose_threshold(scores[:own], score_counts(scores), 0.05) ** 0.5)
    assert np.mean(shares) == pytest.approx(0.05, abs=0.003)


def test_a_site_with_enough_negatives_goes_by_its_own():
    own, others = np.linspace(0, 0.1, 399), np.full(5000, 0.9)
    assert choose_threshold(own, score_counts(others), 0.05) == own[-20]


def test_equal_scores_flag_nothing_and_no_scores_flag_the_likelier_class():
    for scores in (np.full(10, 0.3), np.full(1000, 0.3)):
        assert choose_threshold(scores, score_counts(scores), 0.05) >= 0.3
    assert choose_threshold(np.empty(0), score_counts(np.empty(0)), 0.05) == 0.5
