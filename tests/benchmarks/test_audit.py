"""A quick form of each audit. Each also shows that it fails without the protection."""

import numpy as np

from benchmarks.audit import epsilon, nodes
from fedcore.data.nodes_example import generate_graph
from fedcore.data.partition import deal

QUICK = {
    "rounds": 1,
    "classifier.scorer-steps": 2,
    "classifier.tree-steps": 3,
    "classifier.hops": 1,
}


def small(**shape):
    whole = generate_graph(0, nodes=200, edges=400, **shape)
    return [deal(whole, index, 2, 10000, seed=0) for index in range(2)]


def test_planted_nodes_bound_epsilon_below_the_stated_one_unless_the_noise_is_removed(monkeypatch):
    assert epsilon.lower_bound(1.5, trials=25) < 1.5
    monkeypatch.setattr("fedcore.secure.noise.standard_normal", np.zeros)
    assert epsilon.lower_bound(1.5, trials=25) > 1.5


def test_no_total_shows_a_value_that_two_nodes_hold(monkeypatch):
    assert set(nodes.planted_values(small(), QUICK).values()) == {50}
    monkeypatch.setattr("fedcore.data.rare.FEWEST_HOLDERS", 1)
    monkeypatch.setattr("fedcore.nodes.scorer.FEWEST_COUNTED", 1)
    assert set(nodes.planted_values(small(), QUICK).values()) == {100}


def test_the_only_example_of_a_class_cannot_be_read_from_the_weights(monkeypatch):
    assert np.mean([nodes.lone_example(2, seed, QUICK)["linear weights"] for seed in range(2)]) < 55
    monkeypatch.setattr("fedcore.nodes.labels.FEWEST_HOLDERS", 0)
    assert nodes.lone_example(2, 0, QUICK)["linear weights"] > 90


def test_score_sums_show_neither_a_label_nor_that_there_is_one():
    assert max(nodes.adjacent_nodes(2, 2, QUICK).values()) < 55
    as_in_the_first_release = nodes.adjacent_nodes(2, 2, QUICK | {"classifier.fold-all": False})
    assert as_in_the_first_release["whether it has a label"] > 90
    assert nodes.adjacent_nodes(2, 2, QUICK | {"neighbors": "labels"})["its training label"] > 90


def test_stopping_early_lessens_what_trees_show_of_which_nodes_trained(monkeypatch):
    parts, keys = nodes.without_signal(8000, 2), QUICK | {"classifier.tree-steps": 30}
    assert nodes.membership(parts, keys)["trees"] < 70
    monkeypatch.setattr("fedcore.nodes.boosting.PATIENCE", 30)
    assert nodes.membership(parts, keys)["trees"] > 70
