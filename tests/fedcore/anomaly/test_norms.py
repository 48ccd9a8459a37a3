import numpy as np
import pandas as pd
import pytest

from fedcore.anomaly.norms import PRIOR_VALUES, SPREAD_FLOOR, Norms, Readings
from fedcore.anomaly.ranges import Ranges


@pytest.fixture
def readings():
    random = np.random.default_rng(0)
    graph, kinds = np.repeat(np.arange(12), 5), random.integers(1, 4, 60).astype(np.uint64)
    values = random.normal(10 * kinds[:, None], kinds[:, None], (60, 2))
    values[7, 0], kinds[-1] = np.nan, 99
    return Readings(graph, kinds, values)


def test_a_number_is_judged_against_its_kind_in_the_other_graphs(readings):
    members = np.arange(12) < 9
    z = Norms.of(readings, members).deviations(readings, members.astype(int))[:, 0]
    table = pd.DataFrame(
        {"graph": readings.graph, "kind": readings.kinds, "x": readings.values[:, 0]}
    )
    for row, (graph, kind, x) in enumerate(table.itertuples(index=False)):
        others = table[members[table.graph] & (table.graph != graph)].dropna()
        by_kind = others.groupby("kind").x
        freedom, variance = by_kind.count() - 1, by_kind.var()
        mean, spread = others.x.mean(), others.x.std()
        if kind in variance:
            prior = PRIOR_VALUES * np.average(variance, weights=freedom)
            shrunk = (freedom[kind] * variance[kind] + prior) / (freedom[kind] + PRIOR_VALUES)
            mean, spread = by_kind.mean()[kind], shrunk**0.5
        expected = np.nan_to_num((x - mean) / (spread + SPREAD_FLOOR))
        assert z[row] == pytest.approx(expected, abs=1e-5)


def test_a_graph_is_left_out_with_its_copies(readings):
    first = readings.graph == 0
    doubled = Readings(*(np.concatenate([part, part[first]]) for part in readings))
    doubled.graph[60:] = 12
    copies = np.array([2, *[1] * 11, 2])
    without = Norms.of(readings, np.arange(12) > 0).deviations(readings, np.zeros(12, int))
    found = Norms.of(doubled, copies > 0).deviations(doubled, copies)
    assert found[:5] == pytest.approx(without[first], abs=1e-5)


def test_ranges_worked_by_hand():
    keys = np.array([5] * 4 + [3] * 2, np.uint64)
    values = np.array([9, 1, 4, 2, 7, np.nan])
    wanted = np.array([3, 5, 8], np.uint64)
    np.testing.assert_equal(Ranges.of(keys, values).find(wanted), ([7, 2, np.nan], [7, 4, np.nan]))
    np.testing.assert_equal(Ranges.of(keys, values, 6).find(wanted, 0), ([0, 0, 0], [0, 4, 0]))
