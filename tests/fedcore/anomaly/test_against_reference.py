import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Batch

from benchmarks.references import fedcigar as reference
from fedcore.anomaly import tiling

VARIANTS = {
    "default": {},
    "paper": {"preset": "fedcigar-paper", "keys": {"dropout": 0, "encoder-layers": 2, "tau": 3}},
    "without structure": {"keys": {"structure": False}},
    "without gate": {"keys": {"gate": "none"}},
    "featureless": {"labels": 0, "numeric": 0},
    "blank rows": {"numeric": 0},
}


def assert_matches_reference(trainer):
    graphs, network = trainer.graphs, trainer.network
    indices = np.random.default_rng(100).permutation(len(graphs.sizes))
    plain = reference.Reference(graphs.architecture, graphs.widths.x).double()
    with torch.no_grad():  # at the start biases are 0, which would hide a mistake in them
        for weight in network.parameters():
            weight += 0.1 * torch.randn_like(weight)
    plain.copy_weights(network)
    batch = Batch.from_data_list(reference.data_list(graphs, indices))
    batch.x, batch.s = batch.x.double(), batch.s.double()

    losses, expected = network(graphs.batch(indices, trainer.device)).loss, plain(batch)
    importance = torch.rand(len(indices))
    (losses * importance).sum().backward()
    (expected * importance).sum().backward()

    torch.testing.assert_close(losses, expected.float(), rtol=1e-4, atol=1e-4)
    for name, weight in network.named_parameters():
        gradient = plain.get_parameter(plain.own_name(name)).grad.float()
        assert (weight.grad - gradient).norm() <= 2e-3 * gradient.norm() + 1e-5, name


@pytest.mark.parametrize("variant", VARIANTS)
def test_loss_and_gradients_match(make_trainer, assorted, variant):
    assert_matches_reference(make_trainer(assorted, **VARIANTS[variant]))


@pytest.mark.parametrize("budget", [tiling.Budget(50, 0), tiling.BUDGETS["cuda"]])
def test_they_match_however_pairs_are_tiled(make_trainer, assorted, monkeypatch, budget):
    monkeypatch.setitem(tiling.BUDGETS, "cpu", budget)
    assert_matches_reference(make_trainer(assorted))


@pytest.mark.parametrize("shape", [nx.empty_graph(1), nx.empty_graph(3), nx.complete_graph(3)])
def test_they_match_when_a_degenerate_graph_is_alone(make_trainer, shape):
    assert_matches_reference(make_trainer([shape]))


def test_they_match_for_a_large_graph_whose_pairs_are_all_listed(make_trainer, assorted):
    trainer = make_trainer([nx.complete_graph(70), *assorted[:-1]], {"exact-nodes": 64})
    assert_matches_reference(trainer)


@pytest.mark.parametrize("steps", [1, 7, 32])
def test_walk_encoding_matches_matrix_powers(make_trainer, assorted, steps):
    shapes = [*assorted, *(nx.gnm_random_graph(250, 500, seed=seed) for seed in range(5))]
    walks = make_trainer(shapes, {"walk-steps": steps}).graphs.walks
    powers = [reference.walk_encoding(nx.to_scipy_sparse_array(shape), steps) for shape in shapes]
    np.testing.assert_allclose(walks, np.concatenate(powers), atol=1e-5)


def test_walks_on_a_path_of_three_worked_by_hand(make_trainer):
    walks = make_trainer([nx.path_graph(3)], {"walk-steps": 2}).graphs.walks
    end, middle = [1 / 2, 1 / 4 + 1 / 6], [1 / 3, 1 / 9 + 2 / 6]
    np.testing.assert_allclose(walks, [end, middle, end], atol=1e-6)
