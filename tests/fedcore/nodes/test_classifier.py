from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from benchmarks.performance.node_sites import PAPER, SCHEDULE, TunedSite
from fedcore.data.nodes_example import generate_graph
from fedcore.layers import SparseMatrix
from fedcore.nodes.classifier import build_network, predict
from fedcore.nodes.graph import Graph, View
from fedcore.weights import flat_weights

CPU = torch.device("cpu")
SMALL = replace(PAPER, hidden=8, heads=2, dropout=0)
SGD = replace(SCHEDULE, optimizer="sgd", learning_rate=0.1)
WHOLE = generate_graph(1, nodes=120, edges=300)


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize(
    ("ablation", "schedule"),
    [
        ({}, SGD),
        ({}, SCHEDULE),
        ({"sia": False}, SGD),
        ({"arr": False}, SGD),
        ({"cycles": 1}, SGD),
        ({"own_row": True}, SGD),
    ],
)
def test_predictions_and_training_match_stock_layers(ablation, schedule, summed):
    architecture = replace(SMALL, **ablation)
    site = TunedSite(WHOLE, architecture, CPU, summed=summed, sites=2, schedule=schedule)
    reference = site.reference()
    before = site.predict()
    torch.testing.assert_close(before, reference.predict(), atol=1e-5, rtol=0)
    for _ in range(2):
        assert site.train().item() == pytest.approx(reference.train().item(), abs=1e-3)
    torch.testing.assert_close(site.predict(), reference.predict(), atol=2e-3, rtol=0)
    assert (site.predict() - before).abs().max() > 0.05


def test_the_gcn_is_the_textbook_formula():
    site = TunedSite(WHOLE, replace(SMALL, network="gcn"), CPU, summed=False, sites=1)
    site.train()
    looped = WHOLE.adjacency.toarray() + np.eye(120)
    norm = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
    w1, b1, w2, b2 = (weight.detach().numpy() for weight in site.network.parameters())
    logits = norm @ np.maximum(norm @ WHOLE.indicators.toarray() @ w1 + b1, 0) @ w2 + b2
    np.testing.assert_allclose(site.predict(), torch.tensor(logits).softmax(1), atol=1e-5)


def test_a_gcn_on_sums_learns_the_same_from_only_the_rows_near_labels():
    site = TunedSite(WHOLE, replace(SMALL, network="gcn"), CPU, summed=True, sites=2, schedule=SGD)
    whole = deepcopy(site.network)
    optimizer = torch.optim.SGD(whole.parameters(), 0.1, weight_decay=SGD.weight_decay)
    for _ in range(SGD.local_steps):
        optimizer.zero_grad()
        labels = torch.tensor(site.labels[site.trains])
        torch.nn.functional.cross_entropy(whole(*site.graph)[site.trains], labels).backward()
        optimizer.step()
    site.train()
    np.testing.assert_allclose(flat_weights(site.network), flat_weights(whole), atol=1e-6)


def test_sparse_features_stay_sparse():
    assert isinstance(TunedSite(WHOLE, SMALL, CPU, summed=False).graph.x, SparseMatrix)


def test_fedprox_keeps_a_site_nearer_to_the_average():
    def distance(mu):
        site = TunedSite(WHOLE, SMALL, CPU, summed=False, sites=2, schedule=SGD, proximal_mu=mu)
        start = flat_weights(site.network)
        site.train()
        return np.linalg.norm(flat_weights(site.network) - start)

    assert distance(5) < 0.8 * distance(0)


def test_one_node_without_edges_or_features_gets_probabilities():
    nothing = View(csr_array((1, 3), dtype=np.float32), csr_array((1, 1), dtype=np.float32))
    found = predict(build_network(nothing.inputs, 2, SMALL, seed=0), Graph.of(nothing, CPU), 1)
    assert found.sum().item() == pytest.approx(1)
