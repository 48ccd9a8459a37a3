import numpy as np
import pytest
from scipy.sparse import csr_array

from fedcore.learner import Group
from fedcore.nodes.private import PrivateLinear, private_scores


def site(random, nodes=300):
    discrete = random.random((nodes, 8)) < 0.3
    numbers = np.column_stack([random.lognormal(8, 2, nodes), random.normal(size=nodes)])
    return discrete.astype(np.float32), numbers, (np.abs(numbers[:, 1]) > 1).astype(int)


def learner(discrete, numbers, labels):
    return PrivateLinear(csr_array(discrete), numbers, labels, classes=3, noise=0.01)


def test_it_learns_a_curve_in_an_unscaled_column(fit_together):
    random = np.random.default_rng(0)
    learned = fit_together([learner(*site(random)) for _ in range(2)]).learned()
    discrete, numbers, labels = site(random)
    said = private_scores(learned, csr_array(discrete), numbers).argmax(axis=1)
    assert np.mean(said == labels) > 0.9


@pytest.mark.parametrize("seed", range(20))
def test_no_row_and_label_change_a_term_by_more_than_its_sensitivity(seed):
    random = np.random.default_rng(seed)
    worlds = [site(np.random.default_rng(0), 30) for _ in range(2)]
    for discrete, numbers, labels in worlds:
        discrete[0] = random.choice([0, 1e6, -1e6], 8) * random.integers(2)
        numbers[0] = random.choice([np.nan, 1e300, -1e300, 0, 5], 2)
        labels[0] = random.integers(-1, 3)
    first, second = (learner(*world) for world in worlds)
    while not first.done:
        ours, theirs = first.step(Group()).terms, second.step(Group()).terms
        for release in ours:
            assert np.linalg.norm(ours[release] - theirs[release]) <= release.sensitivity + 1e-6
        for each in (first, second):  # whatever the totals are
            each.advance({release: 50 * term for release, term in ours.items()})
