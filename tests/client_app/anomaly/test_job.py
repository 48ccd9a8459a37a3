"""The delivered detector, as a site's owner meets it."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binom
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data

import trellis
from client_app.anomaly.model import AnomalyModel
from fedcore.data.graphs_example import generate_site
from fedcore.data.tu_benchmarks import load_site

NODES = ["node_1", "node_2", "node_3"]
MOTIFS = {"detector.motifs": True}
NO_EDGES = torch.zeros(2, 0, dtype=torch.long)


def assert_same_rows(found, expected):
    found, expected = found.sort_index(), expected.sort_index()
    assert found.score.to_numpy() == pytest.approx(expected.score.to_numpy(), abs=1e-4)
    exact = ["p_value", "flagged", "reason", "explanation", *NODES]
    pd.testing.assert_frame_equal(found[exact], expected[exact], check_dtype=False)


def test_the_example_s_anomalies_are_found(example):
    assert example.metrics["auc"] > 0.95
    assert example.result.history[0]["auc"] < example.metrics["auc"] - 0.1
    for table in example.tables.values():
        assert table.score.is_monotonic_decreasing
        assert (table.flagged == (table.p_value <= 0.05)).all()


def test_the_named_nodes_are_the_planted_ones(example):
    named, chance = [], []
    for index, table in enumerate(example.tables.values()):
        graphs, _, planted = generate_site(index, seed=100)
        for graph in np.flatnonzero(graphs.labels == 1):
            own = planted[graphs.ptr[graph] : graphs.ptr[graph + 1]]
            named.extend(own[table.loc[graphs.graph_ids[graph], NODES].astype(int)])
            chance.append(own.mean())
    assert np.mean(named) > 3 * np.mean(chance)


def test_a_saved_model_reproduces_the_run(example):
    graphs = generate_site(0, seed=100).graphs
    model = AnomalyModel.load(example.result.model_dir("site-0"), torch.device("cpu"))
    assert_same_rows(model.score(graphs).set_index("graph"), example.tables["site-0"])


@pytest.mark.parametrize(
    ("keys", "kinds"),
    [
        ({"detector.evidence": "size"}, {"size"}),
        ({"detector.evidence": "reconstruction"}, {"reconstruction"}),
        ({"detector.evidence": "raw"}, {"reconstruction"}),
        ({"detector.evidence": "profile"}, {"size", "patterns"}),
        ({"strategy": "alone"}, {"size", "patterns", "reconstruction"}),
        ({"strategy": "fedstar", **MOTIFS}, {"size", "patterns", "reconstruction"}),
        ({"strategy": "fedprox", **MOTIFS}, {"size", "patterns", "reconstruction", "motifs"}),
    ],
)
def test_each_kind_of_detector_is_saved_whole(run, trees, keys, kinds):
    new = trees(5, seed=9, split="test")
    done = run({name: new + trees(35, ord(name), split="train") for name in "abc"}, **keys)
    table = done.tables["a"]
    telling = {"size", "patterns", "reconstruction", "motifs"}
    assert {kind for kind in telling if f"z_{kind}" in table} == kinds
    again = trellis.load_model(done.result.model_dir("a"), "cpu").score(new).set_index("graph")
    assert_same_rows(again, table.loc[again.index])


def test_degenerate_graphs_get_finite_scores_whatever_their_batch_mates(run, trees):
    x = trees(1, seed=0)[0].x
    odd = [
        Data(x=x[:1], edge_index=NO_EDGES),
        Data(x=x[:4], edge_index=NO_EDGES),
        Data(x=x[:3], edge_index=torch.tensor([[0], [1]])),
        Data(x=torch.zeros(2, 4), edge_index=torch.tensor([[0], [1]])),
    ]
    done = run({"a": trees(30, seed=1) + odd[:2], "b": trees(30, seed=2)})
    assert np.isfinite(done.tables["a"].score).all()

    model = trellis.load_model(done.result.model_dir("b"), "cpu")
    together = model.score(odd + trees(50, seed=3)).set_index("graph")
    assert together.flagged[["0", "1"]].all()
    for index, graph in enumerate(odd):
        alone = model.score([graph]).assign(graph=str(index)).set_index("graph")
        assert_same_rows(alone, together.loc[[str(index)]])


def test_an_anomaly_among_the_training_graphs_does_not_hide_behind_itself(run, trees):
    clique = trees(1, seed=5)[0]
    clique.edge_index = torch.combinations(torch.arange(clique.num_nodes)).T
    done = run({"a": [clique, *trees(59, seed=1)], "b": trees(60, seed=2)})
    table = done.tables["a"]
    assert table.index[0] == "0"
    assert table.flagged.sum() == 3

    model = trellis.load_model(done.result.model_dir("a"), "cpu")
    assert_same_rows(model.score([clique]).set_index("graph"), table[:1])


def test_a_training_graph_is_known_by_its_id_and_content_together(run, trees):
    graphs = trees(40, seed=1)
    model = trellis.load_model(run({"a": graphs}).result.model_dir("a"), "cpu")
    changed = graphs[0].clone()
    changed.edge_index = changed.edge_index[:, 1:]
    scores = model.score([changed, changed, graphs[5], graphs[5], graphs[4]]).set_index("graph")
    assert scores.score["0"] == pytest.approx(scores.score["1"], abs=1e-4)
    assert scores.score["2"] == pytest.approx(scores.score["3"], abs=1e-4)
    assert scores.score["4"] > model.score([graphs[4]]).score[0] + 0.1


@pytest.mark.parametrize(
    ("usual", "value", "words"),
    [
        (lambda x: x, 50, "x3 of node 5 is 50; normal"),
        (lambda x: (4 + torch.special.ndtri(x)).exp(), 1e6, "x3 of node 5 is 1,000,000; normal"),
        (lambda x: 0 * x + 1000, 1100, "x3 of node 5 is 1,100; normal is 1,000"),
        (torch.zeros_like, 1, "is 1; normal is 0"),
        (torch.ones_like, 0, "is 1; normal is 0"),
    ],
    ids=["even", "skewed", "constant", "never set", "always set"],
)
def test_one_odd_node_is_flagged_and_named(run, trees, usual, value, words):
    graphs = trees(1, seed=3, split="test") + trees(99, seed=1, split="train")
    for graph in graphs:
        graph.x[:, 3] = usual(graph.x[:, 3])
    graphs[0].x[5, 3] = value
    odd = run({"a": graphs}).tables["a"].loc["0"]
    assert (odd.flagged, odd.node_1) == (True, "5")
    assert words in odd.explanation


def test_labels_of_graphs_that_do_not_train_change_no_score(run, trees):
    def scores(label):
        tests = trees(10, seed=3, split="test", y=1) + trees(10, seed=4, split="test", y=label)
        return run({name: tests + trees(30, ord(name), split="train") for name in "ab"}).tables["a"]

    pd.testing.assert_frame_equal(scores(0), scores(1))


def test_a_site_with_other_columns_keeps_to_its_own_graphs(run, trees):
    narrow = trees(25, seed=4)
    for graph in narrow:
        graph.x = graph.x[:, :3]
    sites = {name: trees(35, ord(name)) for name in "abc"} | {"d": narrow}
    shared, local = (run(sites, profile=kind, **MOTIFS).tables for kind in ("shared", "local"))
    assert "z_motifs" in shared["a"]
    assert "z_motifs" not in shared["d"]
    pd.testing.assert_frame_equal(shared["d"], local["d"])


@pytest.mark.parametrize(("graphs", "sites"), [(33, "abc"), (60, "ab")])
def test_a_small_group_sends_nothing_of_its_views(run, trees, monkeypatch, graphs, sites):
    monkeypatch.setattr("fedcore.anomaly.motifs.motif_round", lambda *_: pytest.fail("trained"))
    done = run({name: trees(graphs, ord(name)) for name in sites}, **MOTIFS)
    assert "z_motifs" not in done.tables["a"]


def test_a_site_alone_in_its_cluster_does_not_count_the_motifs(run, trees):
    cliques = trees(40, seed=4)
    for graph in cliques:
        graph.edge_index = torch.combinations(torch.arange(graph.num_nodes)).T
    sites = {name: trees(40, ord(name)) for name in "abc"} | {"d": cliques}
    done = run(sites, **{"clusters.count": 2}, **MOTIFS)
    assert done.result.history[-1]["clusters"] == [["a", "b", "c"], ["d"]]
    assert ["z_motifs" in done.tables[name] for name in "ad"] == [True, False]


@pytest.mark.parametrize("graphs", [1, 2, 9])
def test_too_few_graphs_are_told_the_smallest_rate(run, trees, graphs):
    done = run({"a": trees(graphs, seed=1), "b": trees(19, seed=2)})
    warnings = {"a": [], "b": []}
    for name, heard in warnings.items():
        model = AnomalyModel.load(done.result.model_dir(name), torch.device("cpu"))
        model.warn_if_rate_is_too_low(heard.append)
    assert f"smallest rate that they can keep is {1 / (graphs + 1):.5g}" in warnings["a"][0]
    assert not warnings["b"]
    assert np.isfinite(done.tables["a"].score).all()
    assert not done.tables["a"].flagged.any()


def test_a_costly_sample_is_measured_in_rounds_that_double(run, trees, monkeypatch):
    data = {"a": trees(60, 0, y=0) + trees(20, 1, y=1)}
    keys = {"rounds": 5, "detector.evidence": "raw", "network.learning-rate": 0.05}
    each = [row["auc"] for row in run(data, **keys).result.history]
    monkeypatch.setattr("client_app.anomaly.monitor.NODES_EACH_ROUND", 0)
    some = [row["auc"] for row in run(data, **keys).result.history]
    assert each != some == [each[measured - 1] for measured in (1, 2, 2, 4, 4)]


def test_the_last_round_s_figures_are_those_of_a_run_one_round_shorter(run, data_root):
    keys = {"dataset": "MUTAG", "detector.evidence": "raw", "detector.watched-graphs": None}
    longer, shorter = run(rounds=4, **keys), run(rounds=3, **keys)
    assert longer.result.history[-1]["auc"] == pytest.approx(shorter.metrics["auc"])


@pytest.mark.parametrize("dataset", ["AIDS", "PROTEINS", "IMDB-BINARY"])
def test_held_out_normal_graphs_are_flagged_at_the_false_alarm_rate(run, data_root, dataset):
    keys = {"dataset": dataset, "sites": 2, "normal-class": 1, "false-alarm-rate": 0.2}
    flagged = []
    for index, table in enumerate(run(**keys).tables.values()):
        _, graphs = load_site(dataset, index, 2, seed=100, root=data_root, normal_class=1)
        flagged.extend(table.flagged[graphs.graph_ids[~graphs.trains & (graphs.labels == 0)]])
    low, high = binom.interval(0.995, len(flagged), 0.2)
    # Many of IMDB's graphs repeat a training graph, and the threshold cannot count on that.
    assert low / (2 if dataset == "IMDB-BINARY" else 1) <= sum(flagged) <= high


@pytest.mark.parametrize(
    ("keys", "column"), [(MOTIFS, "z_motifs"), ({"profile": "shared"}, "z_patterns")]
)
def test_graphs_that_another_site_knows_are_less_unusual(run, trees, keys, column):
    known, unknown = trees(8, seed=7, split="test"), trees(8, seed=8, split="test")
    sites = {
        "a": known + unknown + trees(30, seed=1, split="train"),
        "b": trees(8, seed=7, split="train") * 9,
        "c": trees(8, seed=7, split="train") * 9,
    }
    table = run(sites, rounds=8, **keys).tables["a"]
    strengths = table[column][[str(graph) for graph in range(16)]].to_numpy()
    assert roc_auc_score(np.arange(16) >= 8, strengths) > 0.9


@pytest.mark.parametrize("profile", ["local", "shared"])
def test_without_its_evidence_the_network_is_neither_trained_nor_sent(run, monkeypatch, profile):
    monkeypatch.setattr("fedcore.anomaly.trainer.Trainer.train", lambda *_: pytest.fail("trained"))
    done = run(**{"detector.evidence": "profile", "profile": profile, "sites": 2, "pages": True})
    sent = done.result.summary["releases"].keys()
    assert not sent & {"autoencoder", "motifs"}
    assert ("embedding" in sent) == ("profile" in sent) == (profile == "shared")
    assert done.metrics["auc"] > 0.7
