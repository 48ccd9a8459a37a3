"""Drawings of graphs of every size, and the charts under them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import block_diag, coo_array
from scipy.spatial.distance import pdist

from client_app.anomaly.explanations import REASONS
from client_app.pages import anomaly, drawing
from client_app.pages.alerts import Alerts, write_alerts_page
from client_app.pages.anomaly import Scored, write_anomaly_page
from client_app.pages.layout import place
from client_app.pages.nodes import write_nodes_page
from fedcore.anomaly import weighting
from fedcore.anomaly.views import VIEWS
from fedcore.data.forms import Categories, Features, GraphPart, Label, Split
from fedcore.data.numbering import numbered_graphs
from fedcore.pages.charts import Axis
from fedcore.pages.templates import with_code


def graph(nodes, source=(), target=()):
    ends = np.array([source, target], int)
    upper = coo_array((np.ones(len(source)), tuple(ends)), shape=(nodes, nodes))
    return (upper + upper.T).tocsr()


def ring(nodes):
    return graph(nodes, np.arange(nodes), np.roll(np.arange(nodes), 1))


@pytest.fixture
def page_of(tmp_path, read):
    """Return the page of graphs that are all flagged, with the same `named` nodes in each."""

    def page_of(graphs, named, **columns):
        sizes = np.array([each.shape[0] for each in graphs])
        data = numbered_graphs(
            np.arange(len(graphs)),
            sizes,
            block_diag(graphs, format="csr"),
            Features(sizes.sum()),
            split=np.full(len(graphs), Split.TEST),
            labels=np.full(len(graphs), Label.UNKNOWN),
        )
        table = {"graph": data.graph_ids, "score": np.arange(len(graphs), dtype=float)}
        table |= {"p_value": 0.01, "flagged": True, "reason": "size"}
        table |= {f"node_{rank}": name for rank, name in enumerate(named, start=1)}
        scores = np.isin(data.node_ids, named).astype(float)
        scored = Scored(data, pd.DataFrame(table | columns), data.trains, scores)
        return read(write_anomaly_page(tmp_path / "page.html", "a", scored))

    return page_of


def test_every_kind_of_evidence_has_words():
    assert REASONS.keys() == {
        *VIEWS,
        *weighting.OF_THE_NETWORK,
        weighting.MOTIFS,
        weighting.CLASSIFIER,
    }


def test_small_graph_is_drawn_whole_with_its_own_edges(page_of):
    (card,) = page_of([graph(4, [0, 1, 1], [1, 2, 3])], ["1", "3"]).find("article")
    at = {"{x} {y}".format(**text.attributes): text.text for text in card.find("text")}
    plain, between = (
        {
            frozenset(at[end] for end in edge.split("L"))
            for edge in path.attributes["d"].split("M")[1:]
        }
        for path in card.find("path")
    )
    ringed = {at["{cx} {cy}".format(**node.attributes)] for node in card.find("circle", "named")}

    assert (plain, between) == ({frozenset("01"), frozenset("12")}, {frozenset("13")})
    assert ringed == {"1", "3"}
    assert "Drawn:" not in card.text


def test_large_graph_shows_the_surroundings_of_each_named_node(page_of):
    nodes = 50_000
    hub = graph(nodes, [0] * 5000, np.arange(2, 5002))
    named = ["20000", "0", "40000"]
    (card,) = page_of([ring(nodes) + hub], named).find("article")
    shown = {node.text for node in card.find("circle")}

    assert len(shown) == drawing.MAX_NODES
    assert {"1", "19990", "20010", "39990", "40010"} <= shown
    lettered = zip(card.find("text"), card.find("circle", "named"), strict=True)
    assert {letter.text: node.text for letter, node in lettered} == dict(
        zip("abc", named, strict=True)
    )
    assert f"Drawn: {drawing.MAX_NODES} of 50,000 nodes" in card.text


def test_dense_graph_keeps_the_edges_of_its_named_nodes(page_of):
    (card,) = page_of([graph(80, *np.triu_indices(80, 1))], ["7", "8", "9"]).find("article")
    assert card.find("path", "between")[0].attributes["d"].count("M") == 3
    assert f"{drawing.MAX_EDGES} of 3,160 edges" in card.text


def test_drawings_beyond_the_cap_are_left_out_and_the_page_says_so(page_of, monkeypatch):
    monkeypatch.setattr(anomaly, "MAX_DRAWINGS", 3)
    page = page_of([ring(5)] * 2000, ["0"])
    assert [card.find("bdi")[0].text for card in page.find("article")] == ["1999", "1998", "1997"]
    assert "3 of 2,000 are drawn" in page.text


def test_alerts_are_grouped_by_cause_and_each_cause_is_drawn(page_of, monkeypatch):
    monkeypatch.setattr(anomaly, "MAX_DRAWINGS", 4)
    page = page_of([ring(5)] * 50, ["0"], cause=["rare"] + ["common"] * 49, explanation="why")
    assert [row[0] for row in page["causes"].rows.values() if row[0].isdigit()] == ["49", "1"]
    assert [len(group.find("article")) for group in page.find("details", "cause")] == [3, 1]


def test_graphs_without_edges_or_a_node_that_stands_out(page_of):
    cards = page_of([ring(500), graph(3), graph(1)], [""]).find("article")
    assert [len(card.find("circle")) for card in cards] == [1, 3, drawing.MAX_NODES]
    assert all("No node stands out" in card.text for card in cards)


def test_site_with_nothing_flagged_and_equal_scores(page_of):
    page = page_of([ring(4)] * 3, ["0"], flagged=False, score=0.0)
    assert "No graph was flagged" in page.text
    assert [bar.text for bar in page.find("rect")] == ["3 unlabelled"]
    assert "Threshold" not in page.tiles


def test_histogram_has_every_graph_on_its_side_of_the_threshold(page_of):
    scores = np.append(np.random.default_rng(100).normal(size=300), 1e9)
    page = page_of([graph(1)] * len(scores), [""], score=scores, flagged=scores > 2)
    rule = float(page.find("path", "rule")[0].attributes["d"][1:].split()[0])
    bars = [(float(bar.attributes["x"]), int(bar.text.split()[0])) for bar in page.find("rect")]

    assert sum(count for _, count in bars) == len(scores)
    assert sum(count for left, count in bars if left >= rule) == np.sum(scores > 2)
    assert len(bars) > 10  # the outlier has not squeezed them


@pytest.mark.parametrize(("flagged", "split"), [(True, None), (True, "val"), (False, None)])
def test_alerts_page_draws_all_but_training_nodes(tmp_path, read, hostile, flagged, split):
    ids, far = np.array([hostile, "seen", "calm"], object), np.array(["abroad"], object)
    labels = Categories(np.array([-1, 0, 1]), np.array([hostile, "ok"], object))
    edges, scores = np.array([[0, 0, 2, 3], [2, 3, 0, 0]]), np.array([0.9, 0.8, 0.1])
    data = GraphPart(ids, ids, far, edges, Features(3), np.zeros(3, int), labels)
    table = pd.DataFrame({"node": ids, "split": [split, "train", "test"], "score": scores})
    table = table.assign(flagged=(scores > 0.5) & flagged, reason_1=hostile)
    alerts = Alerts(data, table, hostile, scores, scores < 0.5, "test", labels.codes == 0, {})
    page = read(write_alerts_page(tmp_path, "a", alerts))

    assert not page.find("img")
    assert ("flagged validation node" in page.text) == bool(split)
    assert ("No node was flagged" in page.text) != flagged
    assert [card.find("li")[0].text for card in page.find("article")] == [hostile] * flagged
    assert [circle.text for circle in page.find("circle", "far")] == ["abroad"] * flagged


def test_backticks_become_code_and_the_rest_stays_text():
    assert with_code("`<a>` or <b>") == "<code>&lt;a&gt;</code> or &lt;b&gt;"


def test_nodes_page_of_a_site_without_labels(tmp_path, read):
    ids, none = np.array(["a", "b"], object), np.array([], object)
    labels = Categories(np.array([-1, -1]), none)
    data = GraphPart(ids, ids, none, np.empty((2, 0), int), Features(2), np.zeros(2, int), labels)
    table = pd.DataFrame({"node": ids, "prediction": "fraud", "confidence": [0.9, 0.6]})
    page = read(write_nodes_page(tmp_path, "a", data, table))

    assert "Accuracy" not in page.tiles
    assert page["classes"].rows["fraud"][:3] == ["2", "0", "0"]
    assert list(page["doubts"].rows) == ["Node", "b", "a"]


def test_ring_of_six_is_a_regular_hexagon():
    points = place(ring(6).toarray() > 0)
    sides = np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1)
    radii = np.linalg.norm(points - points.mean(axis=0), axis=1)
    np.testing.assert_allclose([*sides, *radii], sides[0], rtol=0.02)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(2, 40), st.floats(0, 1), st.integers(0, 2**16))
def test_no_two_nodes_share_a_place(nodes, density, seed):
    upper = np.triu(np.random.default_rng(seed).random((nodes, nodes)) < density**2, 1)
    assert pdist(place(upper | upper.T)).min() > 0.05


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.floats(-1e12, 1e12), st.floats(0, 1e12), st.booleans())
def test_axis_covers_its_values_with_a_few_distinct_ticks(low, length, whole):
    low, high = (round(low), round(low + length)) if whole else (low, low + length)
    axis = Axis.between(low, high, whole=whole)

    assert axis.low <= low <= high <= axis.high
    assert 2 <= len(set(axis.labels())) == len(axis.ticks) <= 8
    assert np.all(np.abs(axis.share(axis.ticks) - 0.5) < 0.5 + 1e-6)
