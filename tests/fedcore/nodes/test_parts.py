"""The partition, the blend and the metrics, each beside an independent answer."""

import urllib.error

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from fedcore.data import node_benchmarks
from fedcore.data.forms import Split
from fedcore.data.nodes_example import generate_graph
from fedcore.data.partition import deal, dirichlet_partition
from fedcore.errors import DataError, SettingsError
from fedcore.nodes.metrics import average_precision


def test_a_site_holds_its_own_nodes_and_exactly_the_edges_that_touch_them():
    whole = generate_graph(0, nodes=200, edges=600)
    parts = [deal(whole, index, 3, 1, seed=5) for index in range(3)]
    edges = set(zip(*whole.adjacency.nonzero(), strict=True))
    assert sorted(int(node) for part in parts for node in part.node_ids) == list(range(200))
    for part in parts:
        own = part.node_ids.astype(int)
        names = np.concatenate([own, part.far_names.astype(int)])
        held = set(zip(*names[part.edge_index], strict=True))
        assert held == {edge for edge in edges if edge[0] in own or edge[1] in own}
        assert part.features.indicators.shape[0] == len(own)
        assert list(part.labels.values[part.labels.codes].astype(int)) == list(whole.labels[own])
    splits = np.bincount(np.concatenate([part.split for part in parts]))
    assert list(splits[[Split.TRAIN, Split.VAL, Split.TEST]]) == [40, 60, 100]


def test_beta_sets_the_skew_and_small_sites_are_topped_up():
    labels = np.arange(1222) % 2

    def skew(beta):
        owner = dirichlet_partition(labels, 70, beta, seed=0)
        assert np.bincount(owner, minlength=70).min() >= 10
        return np.std(np.bincount(owner, labels) / np.bincount(owner))

    assert skew(10000) < 0.05 < 0.2 < skew(1)


@pytest.mark.parametrize(
    ("name", "nodes", "edges"), [("cora", 2708, 5278), ("PolBlogs", 1222, 16714)]
)
def test_benchmarks_have_their_published_sizes(data_root, name, nodes, edges):
    _, part = node_benchmarks.load_site(name, 0, 1, seed=0, root=data_root, dirichlet_beta=1)
    assert (part.counts()["nodes"], part.counts()["edges"]) == (nodes, edges)


def test_a_failed_download_says_which_files_go_where(tmp_path, monkeypatch):
    def offline(self):
        raise urllib.error.URLError("no route")

    monkeypatch.setattr("torch_geometric.datasets.Planetoid.download", offline)
    with pytest.raises(DataError, match=r"ind\.cora\..* into .*Planetoid/Cora/raw"):
        node_benchmarks.load_graph("Cora", tmp_path)


def test_names_match_loosely_and_an_unknown_one_is_refused():
    assert node_benchmarks.default_sites("Amazon Computers") == 10
    with pytest.raises(SettingsError, match="Cora_ML"):
        node_benchmarks.check_sites("MUTAG", 3)


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_is_that_of_scikit_learn_even_with_ties(seed):
    rng = np.random.default_rng(seed)
    truly, scores = rng.random(200) < 0.1, rng.random(200).round(1)
    assert average_precision(truly, scores) == pytest.approx(average_precision_score(truly, scores))
