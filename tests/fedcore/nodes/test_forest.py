import numpy as np

from fedcore.nodes.forest import DEPTH, LEAVES, SPLITS, Forest, binned, unbinned, with_splits

RNG = np.random.default_rng(0)
BINS = RNG.integers(255, size=(200, 6), dtype=np.uint8)
SHAPES = np.stack([RNG.integers(5, size=(3, SPLITS)), RNG.integers(255, size=(3, SPLITS))], axis=1)
FOREST = Forest(SHAPES, with_splits(RNG.normal(size=(3, LEAVES, 2)), RNG.random((3, LEAVES, 1))))


def test_logits_are_those_of_walking_each_tree(monkeypatch):
    def walk(row, shape, values):
        node = 0
        for _ in range(DEPTH):
            node = 2 * node + (1 if row[shape[0, node]] <= shape[1, node] else 2)
        return values[node]

    monkeypatch.setattr("fedcore.nodes.forest.ROWS_AT_ONCE", 64)
    expected = [sum(walk(row, *tree) for tree in zip(*FOREST, strict=True)) for row in BINS]
    np.testing.assert_allclose(FOREST.logits(BINS), expected, atol=1e-5)


def test_contributions_add_up_to_the_score_and_an_unread_column_has_none():
    credit, margin = FOREST.contributions(BINS, 1), np.array([-1, 1])
    beyond_roots = (FOREST.logits(BINS) - FOREST.values[:, 0].sum(axis=0)) @ margin
    np.testing.assert_allclose(credit.sum(axis=1), beyond_roots, atol=1e-5)
    assert not credit[:, 5].any()


def test_bins_keep_the_order_and_about_the_value():
    values = np.linspace(-6, 6, 1001)
    assert (np.diff(binned(values).astype(int)) >= 0).all()
    np.testing.assert_allclose(unbinned(binned(values)), values, rtol=0.011, atol=0.011)
    assert binned(np.array([-1e30, 1e30])).tolist() == [0, 254]
