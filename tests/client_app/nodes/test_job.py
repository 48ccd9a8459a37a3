"""Whole runs, on data as users bring it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import eye_array
from sklearn.metrics import recall_score

from client_app.handler import forget_sites
from client_app.nodes.model import NodesModel
from fedcore.data.forms import Categories, Features, Split
from fedcore.data.node_benchmarks import load_graph
from fedcore.data.nodes_example import generate_graph
from fedcore.data.partition import (
    WholeGraph,
    cut_out,
    deal,
    numbered_columns,
    random_split,
    simple_adjacency,
)
from fedcore.data.transactions_example import generate_transactions
from fedcore.errors import TrellisError
from fedcore.nodes.scorer import MOST_SELF_TRAINING_ROWS, self_training_sample
from trellis.local import LocalGrid

MODES = ["scores", "none", "labels", "features-1hop", "features-2hop"]
WHOLE = generate_graph(0, nodes=480, edges=1440)
GFL_SAR = {"classifier.network": "gfl-sar", "classifier.learning-rate": 0.01}


def split_up(whole=WHOLE, sites=3):
    return [deal(whole, index, sites, 10000, seed=100) for index in range(sites)]


def share_right(table, whole=WHOLE):
    return np.mean(whole.labels[table.node.astype(int)] == table.prediction.astype(int))


class RestartingGrid(LocalGrid):
    def deliver(self, message):
        forget_sites()
        return super().deliver(message)


@pytest.mark.parametrize("neighbors", MODES)
def test_encryption_restarts_and_offline_scoring_all_give_one_result(federate, neighbors):
    parts, keys = split_up(sites=2), GFL_SAR | {"neighbors": neighbors, "rounds": 2}
    plain = federate(parts, keys)
    sealed = federate(parts, keys | {"encrypt": True}, RestartingGrid)
    for part, table, other, folder in zip(
        parts, plain.tables, sealed.tables, sealed.models, strict=True
    ):
        assert table.equals(other)
        unlabelled = replace(part, labels=None, split=None)
        scored = NodesModel.load(folder).score(unlabelled, warn=lambda _: None)
        assert scored.to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize("neighbors", ["scores", "features-2hop"])
def test_restarts_change_no_bit_of_trees_or_of_a_network_in_batches(federate, neighbors):
    """The last site has no label to train or validate on."""
    parts = split_up(generate_transactions(0, accounts=450, laundering=0.2))
    parts[2] = replace(parts[2], split=np.full_like(parts[2].split, Split.TEST))
    keys = GFL_SAR | {"neighbors": neighbors, "rounds": 2, "classifier.batch-nodes": 100}
    keys |= {"classifier.tree-steps": 4, "classifier.hops": 1, "classifier.scorer-steps": 1}
    keys |= {"classifier.compare-alone": False}
    unbroken, restarted = federate(parts, keys), federate(parts, keys, RestartingGrid)
    for folders in zip(unbroken.models, restarted.models, strict=True):
        first, second = (NodesModel.load(folder).learned for folder in folders)
        assert "trees.1.values" in first
        np.testing.assert_equal(first, second)


def test_every_kind_of_sum_beats_none_which_beats_being_alone(federate):
    parts = split_up(sites=4)
    accuracy = {m: federate(parts, {"neighbors": m}).metrics["accuracy"] for m in MODES}
    alone = federate(parts, {"strategy": "alone"}).metrics["accuracy"]
    without = accuracy.pop("none")
    assert min(accuracy.values()) > without + 0.05
    assert without > alone


def test_where_neighbors_differ_the_default_is_no_worse_than_without_edges(federate):
    def accuracy(**shape):
        runs = (federate(split_up(generate_graph(seed, **shape))) for seed in (100, 101, 102))
        return np.mean([run.metrics["accuracy"] for run in runs])

    assert min(accuracy(alike=0.05), accuracy(alike=0.25)) > accuracy(edges=0) - 0.01


def test_self_training_gains_from_nodes_without_labels(federate, monkeypatch):
    """Each site has more nodes than it takes."""
    monkeypatch.setattr("fedcore.nodes.scorer.MOST_SELF_TRAINING_ROWS", 350)
    parts = split_up(generate_graph(100, edges=0))
    taught = federate(parts).metrics["test_loss"]
    monkeypatch.setattr("fedcore.nodes.scorer.SELF_TRAINING_STEPS", 0)
    assert taught < federate(parts).metrics["test_loss"] - 0.03


def test_self_training_keeps_a_large_site_s_few_labels_and_their_share():
    trains = np.arange(100_000) % 5000 == 0
    targets = np.where(trains, 0.3 / trains.sum(), 0.7 / (~trains).sum())[:, None]
    chosen, kept = self_training_sample(targets, trains, seed=0)
    assert len(chosen) == MOST_SELF_TRAINING_ROWS + trains.sum()
    assert kept[trains[chosen]].sum() == pytest.approx(0.3)


@pytest.mark.parametrize("keys", [{"neighbors": "none"}, {"strategy": "alone"}])
def test_the_most_private_modes_are_blended_unless_told_not_to(federate, keys):
    blend, bare = (
        federate(split_up(), GFL_SAR | keys | {"classifier.blend": on}) for on in (True, False)
    )
    assert blend.metrics["accuracy"] > bare.metrics["accuracy"] + 0.05
    assert not any(blend.sent)
    assert not NodesModel.load(bare.models[0]).design.hops


def test_a_site_that_is_alone_with_few_labels_or_none_to_train_on_gets_predictions(federate):
    parts = split_up(sites=2)
    few = np.where(np.arange(len(parts[0].split)) < 3, Split.TRAIN, Split.TEST).astype(np.int8)
    untrained = np.where(parts[1].split == Split.TRAIN, Split.VAL, parts[1].split).astype(np.int8)
    parts = [replace(parts[0], split=few), replace(parts[1], split=untrained)]
    run = federate(parts, GFL_SAR | {"strategy": "alone"})
    assert all(table.confidence.between(0, 1).all() for table in run.tables)


@pytest.mark.parametrize("signed_reals", [False, True])
def test_two_hop_sums_are_the_centralized_ones(federate, signed_reals):
    x = WHOLE.indicators
    if signed_reals:
        x = x.multiply(np.random.default_rng(0).normal(size=x.shape)).tocsr().astype(np.float32)
    parts = split_up(replace(WHOLE, indicators=x))
    run = federate(parts, {"neighbors": "features-2hop", "rounds": 1, "encrypt": True})
    expected = ((WHOLE.adjacency + eye_array(480)) @ x).toarray()
    for part, (sent,), (received,) in zip(parts, run.sent, run.received, strict=True):
        known = np.concatenate([part.node_ids, part.far_names]).astype(int)
        totals = (sent + received).toarray()[:, :-2]
        np.testing.assert_allclose(totals, expected[known], atol=2e-3 if signed_reals else 0)


@pytest.mark.parametrize("neighbors", ["scores", "features-2hop"])
def test_sites_that_lack_a_class_or_labels_or_cross_edges_get_predictions(federate, neighbors):
    site = np.arange(480) // 4 % 4
    site[(site == 1) & (WHOLE.labels == 0)] = 0
    ends = np.stack(WHOLE.adjacency.nonzero())
    island = site[ends] == 3
    whole = replace(WHOLE, adjacency=simple_adjacency(ends[:, island[0] == island[1]], 480))
    split = random_split(480, seed=0)
    parts = [cut_out(whole, np.flatnonzero(site == index), split) for index in range(4)]
    blank = np.full(len(parts[2].node_ids), -1)
    parts[2] = replace(parts[2], labels=Categories(blank, np.empty(0, object)), split=blank + 1)
    assert len(parts[1].labels.values) == 3
    assert not len(parts[3].far_names)
    run = federate(parts, {"neighbors": neighbors})
    assert min(map(share_right, run.tables)) > 0.45


@pytest.mark.parametrize("neighbors", ["scores", "labels", "features-2hop"])
def test_an_edge_list_alone_works_on_structure(federate, neighbors):
    """Class 1 is the hubs."""
    rng, labels = np.random.default_rng(0), (np.arange(400) < 120).astype(int)
    ends = np.stack([rng.integers(120, size=1500), rng.integers(400, size=1500)])
    parts = split_up(WholeGraph(simple_adjacency(ends, 400), labels))
    run = federate(parts, {"neighbors": neighbors, "rounds": 10})
    assert run.metrics["accuracy"] > 0.8
    scored = NodesModel.load(run.models[0]).score(parts[0], warn=lambda _: None)
    assert list(scored.prediction) == list(run.tables[0].prediction)


@pytest.mark.parametrize("neighbors", ["scores", "features-1hop", "features-2hop"])
def test_one_sided_edges_and_unowned_far_ends_are_counted_and_skew_nothing(federate, neighbors):
    first, second = split_up(sites=2)
    known = len(first.node_ids) + len(first.far_names)
    ghosts = np.array([[0, 1, known, known + 1], [known, known + 1, 0, 1]])
    edges = np.hstack([first.edge_index, ghosts])
    names = np.append(first.far_names, ["nobody", "no one"])
    haunted = replace(first, far_names=names, edge_index=edges[:, np.lexsort(edges[::-1])])
    keys = {"neighbors": neighbors, "classifier.dropout": 0.0}
    clean, run = (federate([each, second], keys) for each in (first, haunted))
    assert list(run.summary["counts"].values()) == [0, 2]
    assert np.mean(run.tables[0].prediction == clean.tables[0].prediction) > 0.99

    far_end = len(first.node_ids)
    kept = (first.edge_index != far_end).all(axis=0)
    run = federate([replace(first, edge_index=first.edge_index[:, kept]), second], keys)
    assert run.summary["counts"] == {
        "cross-site edges that only one side lists": np.count_nonzero(~kept) // 2,
        "edges to nodes that no site owns or lists an edge for": 0,
    }


def test_rare_positives_on_a_curve_among_odd_columns(federate):
    """1% of the nodes are positive: those whose amount and rate are both far from the usual."""
    rng = np.random.default_rng(0)
    labels = (np.arange(6000) % 100 == 0).astype(int)
    plain = rng.normal(size=(6000, 2)) + 4 * labels[:, None] * rng.choice([-1, 1], (6000, 1))
    columns = np.column_stack([plain * [1e8, 1e-10] + [1e9, 1e-9], np.full(6000, 7.0)])
    columns[1::50, 0] = np.nan
    adjacency = simple_adjacency(rng.integers(6000, size=(2, 6000)), 6000)
    parts = split_up(WholeGraph(adjacency, labels, columns=numbered_columns(columns)), sites=2)
    run = federate(parts)
    tested = [table[table.split == "test"] for table in run.tables]
    truth = np.concatenate([labels[table.node.astype(int)] for table in tested])
    said = np.concatenate([table.prediction.astype(int) for table in tested])
    assert run.metrics["recall_1"] == pytest.approx(recall_score(truth, said))
    assert run.metrics["recall_1"] > 0.6
    assert run.metrics["average_precision_1"] > 0.8


def test_a_site_without_validation_nodes_holds_some_out(federate):
    parts = [replace(p, split=np.where(p.split == Split.VAL, 1, p.split)) for p in split_up()]
    assert federate(parts).metrics["val_accuracy"] > 0.7


@pytest.mark.parametrize("neighbors", ["scores", "features-2hop"])
def test_scoring_finds_saved_sums_by_id_and_says_how_many_nodes_had_none(federate, neighbors):
    part = split_up()[0]
    run = federate(split_up(), {"neighbors": neighbors})
    own = len(part.node_ids)
    order = np.random.default_rng(0).permutation(own)
    place = np.concatenate([np.argsort(order), own + np.arange(len(part.far_names))])
    shuffled = replace(
        part,
        node_ids=part.node_ids[order],
        edge_index=place[part.edge_index],
        features=Features(own, indicators=part.features.indicators[order]),
    )
    model, notices = NodesModel.load(run.models[0]), []
    scored = model.score(shuffled, notices.append)
    np.testing.assert_allclose(scored.confidence, run.tables[0].confidence[order], atol=2e-4)

    renamed = np.concatenate([["new", "newer"], part.node_ids[2:]])
    assert model.score(replace(part, node_ids=renamed), notices.append).confidence.notna().all()
    assert [notice.split(" nodes")[0] for notice in notices] == [f"2 of {own}"]


def test_another_graph_that_reuses_the_ids_is_scored_as_new_nodes(federate):
    model, notices = NodesModel.load(federate(split_up()).models[0]), []
    other = split_up(generate_graph(1, nodes=480, edges=1440))[0]
    assert (model.sums.find(other) >= 0).all()
    renamed = replace(other, node_ids="new-" + other.node_ids)
    tables = [model.score(part, notices.append).drop(columns="node") for part in (other, renamed)]
    assert tables[0].equals(tables[1])
    assert "hardly any of their edges" in notices[0]


def test_a_site_that_labels_one_class_does_not_give_it_to_all_its_nodes(federate):
    whole, split = generate_graph(0, nodes=1200, alike=0.25), random_split(1200, seed=100)
    at_random = np.random.default_rng(100).integers(4, size=1200)
    for owners in (at_random, np.where(split == Split.TEST, at_random, whole.labels)):
        run = federate([cut_out(whole, np.flatnonzero(owners == site), split) for site in range(4)])
        said = (
            pd.concat(run.tables)[["node", "prediction"]]
            .astype(int)
            .set_index("node")
            .sort_index()
            .prediction
        )
        assert (said == owners)[split == Split.TEST].mean() < 0.5
        biased = [NodesModel.load(folder).learned["label_bias"].any() for folder in run.models]
        assert biased == [owners is not at_random] * 4


def test_more_classes_than_the_blend_takes_are_refused(federate):
    parts = split_up(replace(WHOLE, labels=np.arange(480) % 300))
    # A class that only test nodes have does not count.
    trained = [replace(part, split=np.full_like(part.split, Split.TRAIN)) for part in parts]
    with pytest.raises(TrellisError, match=r"SchemaError"):
        federate(trained)


def test_score_sums_recover_most_of_centralized_accuracy_on_cora(federate, data_root):
    """Without them, ten sites get about 0.72. A centralized GCN gets about 0.86."""
    parts = split_up(load_graph("Cora", data_root), sites=10)
    run = federate(parts, {"rounds": 1, "classifier.scorer-steps": 5, "classifier.hops": 4})
    assert run.metrics["accuracy"] > 0.81
