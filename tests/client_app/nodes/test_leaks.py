"""What a site can work out from the neighbor sums that it decrypts."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from fedcore.data.forms import Categories, Encoded, Split
from fedcore.data.nodes_example import generate_graph
from fedcore.data.partition import deal, random_split
from fedcore.nodes.blend import Blend
from fedcore.nodes.nearby import others_labels
from fedcore.nodes.score_sums import Chains
from fedcore.nodes.scorer import FOLDS, column_counts

CLASSES = 4
GFL_SAR = {"classifier.network": "gfl-sar"}


def split_up(whole, sites):
    return [deal(whole, index, sites, 10000, seed=0) for index in range(sites)]


def relabelled(part, nodes):
    codes = part.labels.codes.copy()
    codes[nodes] = (codes[nodes] + 1) % CLASSES
    return replace(part, labels=Categories(codes, part.labels.values))


def solve_for_far_ends(whole, part, sums, columns):
    """Return the far ends whose rows the site's own edges pin down, and those rows."""
    own, far = part.node_ids.astype(int), part.far_names.astype(int)
    equations = whole.adjacency[own][:, far].toarray().astype(float)
    inverse = np.linalg.solve(equations.T @ equations + 1e-9 * np.eye(len(far)), equations.T)
    solved = np.isclose((inverse * equations.T).sum(axis=1), 1, atol=1e-4)
    return far[solved], (inverse @ sums[: len(own), columns])[solved]


def test_least_squares_recovers_feature_rows_from_feature_sums(federate):
    whole = generate_graph(0, nodes=400, edges=500)
    parts = split_up(whole, 2)
    run = federate(parts, {"neighbors": "features-2hop", "encrypt": True, "rounds": 1})
    nodes, rows = solve_for_far_ends(whole, parts[0], run.received[0][0].toarray(), slice(-2))
    assert len(nodes) > 0.25 * len(parts[1].node_ids)
    np.testing.assert_allclose(rows, whole.indicators[nodes].toarray(), atol=1e-3)


@pytest.mark.parametrize(("neighbors", "leaks"), [("scores", False), ("labels", True)])
def test_sums_show_training_labels_no_better_than_other_nodes_labels(federate, neighbors, leaks):
    """Labels are random here, so nothing but a leak can beat chance, in any hop."""
    whole = generate_graph(0, nodes=2400, edges=2400, words=2048)
    whole = replace(whole, labels=np.random.default_rng(0).integers(CLASSES, size=2400))
    parts, trains = split_up(whole, 2), random_split(2400, seed=0) == Split.TRAIN
    run = federate(parts, {"neighbors": neighbors, "rounds": 1})
    for hop in range(3):
        found = [
            solve_for_far_ends(whole, part, received[hop].toarray(), slice(-1))
            for part, received in zip(parts, run.received, strict=True)
        ]
        nodes, rows = map(np.concatenate, zip(*found, strict=True))
        scores = rows.reshape(-1, FOLDS, CLASSES).sum(axis=1)
        right = (scores / scores.mean(axis=0)).argmax(axis=1) == whole.labels[nodes]
        assert trains[nodes].sum() > 100
        advantage = right[trains[nodes]].mean() - right[~trains[nodes]].mean()
        assert advantage > 0.6 if leaks else advantage < 0.08


def test_nothing_that_a_node_sends_in_any_hop_depends_on_its_label(federate, monkeypatch):
    spoken, terms = [], Chains.terms

    def record(chains):
        spoken.append((chains, chains.spoken()))
        return terms(chains)

    monkeypatch.setattr(Chains, "terms", record)

    def sent_by_first_site(parts):
        spoken.clear()
        federate(parts, {"rounds": 1})
        first = spoken[0][0]
        return np.stack([rows for each, rows in spoken if each is first], axis=1), first.folds

    parts = split_up(generate_graph(0, nodes=300, edges=900), 2)
    before, folds = sent_by_first_site(parts)
    assert before.shape[1] == 3
    for fold in range(FOLDS):
        members = folds == fold
        after, _ = sent_by_first_site([relabelled(parts[0], members), parts[1]])
        np.testing.assert_array_equal(after[members], before[members])
        assert np.abs(after - before)[~members].max() > 0.05


@pytest.mark.parametrize("neighbors", ["scores", "labels", "features-2hop", "none"])
def test_changing_test_labels_changes_no_prediction(federate, neighbors):
    parts = split_up(generate_graph(0, nodes=300, edges=900), 2)
    changed = [relabelled(part, part.split == Split.TEST) for part in parts]
    keys = {"neighbors": neighbors} | (GFL_SAR if neighbors == "none" else {})
    first, second = (federate(each, keys) for each in (parts, changed))
    assert all(a.equals(b) for a, b in zip(first.tables, second.tables, strict=True))
    assert first.metrics["accuracy"] > second.metrics["accuracy"] + 0.2


def test_a_nodes_own_label_is_no_evidence_for_it():
    whole = generate_graph(0, nodes=60, edges=240)
    adjacency, labels = whole.adjacency.astype(np.float32), whole.labels[:40]
    before = np.stack(others_labels(adjacency, labels, np.zeros(CLASSES)), axis=2)
    for node in range(40):
        hidden = np.where(np.arange(40) == node, -1, labels)
        after = np.stack(others_labels(adjacency, hidden, np.zeros(CLASSES)), axis=2)
        np.testing.assert_array_equal(after[node], before[node])
        assert (after != before).any()


def test_validation_accuracy_is_held_out_though_validation_labels_are_evidence(federate):
    """Labels are random here, so only a node's own label could lift it above chance."""
    whole = generate_graph(0, nodes=2400, edges=4800)
    whole = replace(whole, labels=np.random.default_rng(0).integers(CLASSES, size=2400))
    assert federate(split_up(whole, 2)).metrics["val_accuracy"] < 1 / CLASSES + 0.07


def test_without_neighbor_sums_edges_to_other_sites_change_nothing_that_is_sent(
    federate, monkeypatch
):
    fit, sent = Blend.step, []
    monkeypatch.setattr(Blend, "step", lambda *both: sent.append(fit(*both)) or sent[-1])
    parts = split_up(generate_graph(0, nodes=300, edges=900), 2)
    inner = [part.edge_index[:, (part.edge_index < len(part.node_ids)).all(0)] for part in parts]
    cut = [replace(part, edge_index=edges) for part, edges in zip(parts, inner, strict=True)]
    first, second = (federate(each, GFL_SAR | {"neighbors": "none"}) for each in (parts, cut))
    np.testing.assert_array_equal(
        *np.split(np.stack([term for each in sent for term in each.terms.values()]), 2)
    )
    assert all(a.equals(b) for a, b in zip(first.tables, second.tables, strict=True))


def test_a_value_that_one_or_two_nodes_have_is_not_counted():
    columns = csr_array(np.tri(4, dtype=np.float32))
    assert list(column_counts(Encoded(columns, np.empty((4, 0))))) == [4, 3, 0, 0]


def test_which_chain_a_node_is_silent_in_does_not_depend_on_having_a_label(federate):
    parts = split_up(generate_graph(0, nodes=300, edges=900), 2)
    fewer = [replace(p, split=np.where(np.arange(len(p.split)) % 2, p.split, 0)) for p in parts]
    first, second = (
        federate(each, {"rounds": 1}).sent[0][0][:, :-1].reshape(-1, FOLDS, CLASSES).sum(axis=2)
        for each in (parts, fewer)
    )
    np.testing.assert_allclose(first, second, atol=1e-4)
    assert (first == 0).any()
