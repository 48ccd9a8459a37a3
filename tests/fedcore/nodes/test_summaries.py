import networkx as nx
import numpy as np
import pandas as pd
import pytest

from fedcore.data.forms import Edges, Features
from fedcore.nodes.summaries import edge_summaries

OWN, KNOWN = 25, 40


def summarise(table, own=OWN, known=KNOWN, directed=True):
    index = table[["source", "target"]].to_numpy().T
    edges = Edges(index, directed, table.time.to_numpy(float), Features(len(table)))
    return pd.DataFrame(edge_summaries(edges, {"amount": table.amount.to_numpy(float)}, own, known))


@pytest.fixture(scope="module")
def transfers():
    """With repeats, loops, blank amounts, and a node without any."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1, KNOWN, size=(400, 2)), columns=["source", "target"])
    table["amount"] = np.where(rng.random(400) < 0.1, np.nan, rng.lognormal(4, 1, 400))
    table["time"] = rng.uniform(0, 90, 400)
    return table[table[["source", "target"]].min(axis=1) < OWN]


@pytest.mark.parametrize(
    ("way", "node", "partner"), [("outgoing", "source", "target"), ("incoming", "target", "source")]
)
def test_counts_amounts_and_times_are_those_of_pandas(transfers, way, node, partner):
    groups = transfers.sort_values("time").groupby(node)
    apart = transfers[transfers.source != transfers.target].groupby(node)[partner]
    zero_without_edges = {
        f"{way} edges": groups.size(),
        f"{way} partners": apart.nunique(),
        f"most {way} edges with one partner": apart.agg(lambda p: p.value_counts().max()),
        f"total {way} amount": groups.amount.sum(),
    }
    blank_without_edges = {
        f"mean {way} amount": groups.amount.mean(),
        f"deviation of {way} amount": groups.amount.std(ddof=0),
        f"smallest {way} amount": groups.amount.min(),
        f"largest {way} amount": groups.amount.max(),
        f"time from first to last {way} edge": groups.time.max() - groups.time.min(),
        f"shortest time between {way} edges": groups.time.agg(lambda t: t.diff().min()),
        f"longest time between {way} edges": groups.time.agg(lambda t: t.diff().max()),
        f"shortest time for three {way} edges": groups.time.agg(lambda t: t.diff(2).min()),
    }
    found = summarise(transfers)
    for columns, fill in ((zero_without_edges, 0), (blank_without_edges, np.nan)):
        for name, values in columns.items():
            expected = values.reindex(range(OWN), fill_value=fill)
            np.testing.assert_allclose(found[name], expected, atol=1e-9, err_msg=name)


def test_cycles_are_those_of_networkx(transfers):
    graph = nx.from_pandas_edgelist(transfers, create_using=nx.DiGraph)
    cycles, found = list(nx.simple_cycles(graph, length_bound=3)), summarise(transfers)
    for length, name in ((2, "partners in both directions"), (3, "cycles of three edges")):
        expected = [sum(node in c for c in cycles if len(c) == length) for node in range(OWN)]
        assert found[name].tolist() == expected != [0] * OWN

    back = transfers.rename(columns={"source": "target", "target": "source"})
    triangles = nx.triangles(graph.to_undirected())
    found = summarise(pd.concat([transfers, back]), directed=False)
    assert found["cycles of three edges"].tolist() == [triangles.get(n, 0) for n in range(OWN)]


def test_a_mule_passes_on_nearly_the_same_sum_soon():
    rows = [(2, 0, 50, 1), (3, 0, 1000, 10), (0, 4, 980, 10.5), (0, 4, 20, 30), (1, 4, 7, 3)]
    found = summarise(pd.DataFrame(rows, columns=["source", "target", "amount", "time"]), 2, 5)
    mule, other = found.iloc[0], found.iloc[1]
    assert mule["shortest time from an incoming to an outgoing edge"] == 0.5
    assert mule["largest amount passed on nearly whole"] == 980
    assert mule["outgoing share of amount"] == pytest.approx(1000 / 2050)
    assert mule["most others who share one outgoing partner"] == 1
    assert np.isnan(other["shortest time from an incoming to an outgoing edge"])


def test_neither_the_order_of_rows_nor_the_date_matters(transfers):
    later = transfers.sample(frac=1, random_state=0).assign(time=lambda t: t.time + 1e4)
    pd.testing.assert_frame_equal(summarise(later), summarise(transfers), atol=1e-6)


def test_a_site_without_edges_has_the_same_columns(transfers):
    assert summarise(transfers[:0]).shape == summarise(transfers).shape
