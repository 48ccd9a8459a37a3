from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from fedcore.data import scaling
from fedcore.data.forms import Categories, Edges, Features, GraphPart, GraphSet, NamedSparse, Split
from fedcore.data.rare import without_rare_values
from fedcore.data.schema import Outline, agree

NODES = 60


def features(rows, planted):
    """The `planted` rows hold a category, a sparse feature and an amount that no others do."""
    random, is_planted = np.random.default_rng(0), np.isin(np.arange(rows), planted)
    amounts = np.where(is_planted, 1e12, random.integers(5, size=rows))
    kinds = Categories(
        np.where(is_planted, 2, np.arange(rows) % 2), np.array(["a", "b", "c"], object)
    )
    words = csr_array(np.column_stack([np.ones(rows), is_planted]).astype(np.float32))
    sparse = NamedSparse(words, np.array(["the", "secret"], object))
    return Features(rows, {"amount": amounts}, {"kind": kinds}, sparse)


def part(planted):
    ids, labels = np.arange(NODES).astype(str).astype(object), np.arange(NODES) % 2
    labelled = np.full(NODES, Split.TRAIN), Categories(labels, np.array(["x", "y"], object))
    return GraphPart(ids, ids, ids[:0], np.empty((2, 0), int), features(NODES, planted), *labelled)


def graphs(planted):
    """Ten graphs of six nodes."""
    ids, labelled = np.arange(NODES).astype(str), (np.full(10, Split.TRAIN), np.zeros(10, int))
    return GraphSet(
        ids[:10], ids, np.arange(11) * 6, np.empty((2, 0), int), features(NODES, planted), *labelled
    )


def holds(found):
    return {
        "amount": found.numeric["amount"].max() > 4,
        "kind": "c" in found.categorical["kind"].values,
        "word": "secret" in found.sparse.names,
    }


@pytest.mark.parametrize(
    ("data", "kept"),
    [
        (part([3, 9]), False),
        (part([3, 9, 11]), True),
        (graphs(range(12)), False),
        (graphs([0, 6, 12]), True),
    ],
    ids=["two nodes", "three nodes", "all nodes of two graphs", "one node of three graphs"],
)
def test_a_value_stays_only_if_three_hold_it(data, kept):
    assert set(holds(without_rare_values(data).features).values()) == {kept}


def test_graphs_that_do_not_train_vouch_for_no_value():
    data = replace(graphs([0, 6, 12]), split=np.r_[Split.TEST, np.full(9, Split.TRAIN)])
    assert not any(holds(without_rare_values(data).features).values())


def test_many_edges_of_one_node_are_one_holder():
    index = np.stack([np.r_[np.zeros(20, int), np.arange(20, 50)], np.full(50, 59)])
    edges = Edges(index, True, None, features(50, range(20)))
    assert not any(
        holds(without_rare_values(replace(part([]), edges=edges)).edges.features).values()
    )


def test_how_extreme_one_number_is_changes_no_scale():
    def sums(amount):
        data = part([7])
        data.features.numeric["amount"][7] = amount
        shared = without_rare_values(data)
        schema = agree(Outline.of(shared), [])
        magnitudes = scaling.magnitudes(schema, shared)
        return [*magnitudes, *scaling.moments(schema, shared, magnitudes)]

    assert sums(4) == sums(1e3) == sums(1e300)


def test_of_three_holders_none_shows_its_extreme_number():
    data = part([])
    data.features.numeric["amount"][:] = [1, 2, 1e9, *[np.nan] * (NODES - 3)]
    assert np.nanmax(without_rare_values(data).features.numeric["amount"]) == 2
