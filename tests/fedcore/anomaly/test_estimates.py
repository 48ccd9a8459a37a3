"""Beyond `exact-nodes`, the pair loss and the walk encoding are estimates. How good are they?"""

import networkx as nx
import numpy as np
import pytest
import torch

from fedcore.anomaly.tiling import BUDGETS

LARGE = {
    "lattice": lambda: nx.grid_2d_graph(40, 40),
    "small world": lambda: nx.watts_strogatz_graph(1500, 6, 0.1, seed=100),
    "hubs": lambda: nx.barabasi_albert_graph(1500, 2, seed=100),
}
ONLY = np.array([0])


@pytest.fixture(scope="module", params=LARGE)
def estimated_and_exact(request, make_trainer):
    shapes = [LARGE[request.param]()]
    return make_trainer(shapes), make_trainer(shapes, {"exact-nodes": 2000})


def gradient(trainer):
    trainer.network.zero_grad()
    trainer.network(trainer.graphs.batch(ONLY, trainer.device)).statistics[0, 2:].sum().backward()
    weights = trainer.network.autoencoder.structure_decoder.parameters()
    return torch.cat([weight.grad.flatten() for weight in weights])


def test_walks_are_within_five_percent_on_average(estimated_and_exact):
    estimated, exact = (trainer.graphs.walks for trainer in estimated_and_exact)
    assert not np.array_equal(estimated, exact)
    assert np.abs(estimated / exact - 1).mean() < 0.05
    np.testing.assert_allclose(estimated.mean(axis=0), exact.mean(axis=0), rtol=0.02)


def test_pair_statistics_are_within_two_percent_and_gradients_five(estimated_and_exact):
    estimated, exact = estimated_and_exact
    for _ in range(2):  # untrained, then trained
        estimated.restore(exact.state())
        found, expected = estimated.evaluate(ONLY), exact.evaluate(ONLY)
        np.testing.assert_allclose(found.statistics, expected.statistics, rtol=0.02)
        assert np.corrcoef(found.edge_error, expected.edge_error)[0, 1] > 0.95
        assert (gradient(estimated) - gradient(exact)).norm() < 0.05 * gradient(exact).norm()
        exact.train(ONLY)


def test_an_estimated_score_is_the_same_in_any_company(make_trainer, assorted):
    large = nx.gnm_random_graph(700, 1500, seed=100)
    alone = make_trainer([large], labels=0, numeric=0)
    among = make_trainer([*assorted, nx.path_graph(300), large], labels=0, numeric=0)
    everything = np.arange(len(among.graphs.sizes))
    np.testing.assert_allclose(
        among.evaluate(everything).statistics[-1:], alone.evaluate(ONLY).statistics, rtol=1e-4
    )


@pytest.mark.parametrize(("exact_nodes", "most_pairs"), [(256, 64 * 3000), (3000, 3000**2)])
def test_tiles_are_bounded_and_estimates_linear(make_trainer, exact_nodes, most_pairs):
    trainer = make_trainer([nx.path_graph(3000)], {"exact-nodes": exact_nodes, "walk-steps": 1})
    pairs = [
        (tile.slots.stop - tile.slots.start) * (tile.rows.stop - tile.rows.start)
        for tile in trainer.graphs.batch(ONLY, trainer.device).tiling.tiles
    ]
    assert max(pairs) <= BUDGETS["cpu"].largest
    assert sum(pairs) <= 1.01 * most_pairs
