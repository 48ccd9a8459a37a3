"""Awkward but valid data, from folders through an encrypted run to the tables that sites get."""

import resource
import sys

import numpy as np
import pandas as pd
import pytest

import trellis

QUICK = {"rounds": 2, "seed": 100, "pages": False}
QUICK_NODES = QUICK | {"classifier.scorer-steps": 2, "classifier.hops": 1}
ODD_IDS = ["007", "7", "NA", "1234567890123456789", "123e4567-e89b-12d3-a456-426614174000"]
ODD_GRAPHS = {"isolated": (4, [(0, 1), (1, 2)]), "edgeless": (3, []), "single": (1, [])}


def path_edges(size):
    return [(node, node + 1) for node in range(size - 1)]


def molecules(elements, seed, shuffle=False):
    """Thirty chains to train on, and the odd graphs as tests, with columns of every scale."""
    rng = np.random.default_rng(seed)
    ids = [*ODD_IDS, *(f"m{number}" for number in range(25))]
    sizes = rng.integers(4, 9, len(ids))
    shapes = {id: (size, path_edges(size)) for id, size in zip(ids, sizes, strict=True)}
    shapes |= ODD_GRAPHS
    rows = [(id, node) for id, (size, _) in shapes.items() for node in range(size)]
    nodes = pd.DataFrame(rows, columns=["graph", "node"]).assign(
        element=rng.choice(elements, len(rows)),
        amount=1e9 * rng.lognormal(size=len(rows)),
        rate=np.where(rng.random(len(rows)) < 0.2, np.nan, 1e-9 * rng.random(len(rows))),
        constant=3.5,
    )
    edges = [(id, *edge) for id, (_, links) in shapes.items() for edge in links]
    tables = {
        "nodes": nodes,
        "edges": pd.DataFrame(edges, columns=["graph", "source", "target"]),
        "graphs": pd.DataFrame({"graph": list(shapes), "split": ["train"] * 30 + ["test"] * 3}),
    }
    if shuffle:
        tables = {n: t.sample(frac=1, random_state=seed).iloc[:, ::-1] for n, t in tables.items()}
    return {name: table.to_csv(index=False) for name, table in tables.items()}


def table_of(result, site):
    (path,) = (result.folder / "sites" / site).glob("*.csv")
    text = dict.fromkeys(["graph", "node", "prediction"], str)
    table = pd.read_csv(path, dtype=text, keep_default_na=False)
    return table.set_index(table.columns[0])


@pytest.fixture(scope="module")
def run_labs(folder, tmp_path_factory):
    def run_labs(shuffle=False):
        a = folder(molecules(["C", "N", "O"], 100, shuffle), name="a")
        b = folder(molecules(["C", "O", "Cl"], 101, not shuffle), name="b")
        return trellis.run(sites=[a, b], settings=QUICK, out=tmp_path_factory.mktemp("run"))

    return run_labs


@pytest.fixture(scope="module")
def labs(run_labs):
    return run_labs()


def test_odd_ids_graphs_and_scales_get_finite_scores(labs):
    for site in "ab":
        scores = table_of(labs, site)["score"]
        assert {*ODD_IDS, *ODD_GRAPHS} < set(scores.index)
        assert len(scores) == 33
        assert np.isfinite(scores).all()
    assert "differ from ours" not in (labs.folder / "sites/a/site.log").read_text()


def test_the_order_of_rows_and_columns_changes_no_score(labs, run_labs):
    shuffled = run_labs(shuffle=True)
    assert all(table_of(shuffled, site).equals(table_of(labs, site)) for site in "ab")


@pytest.mark.parametrize("graph", ODD_GRAPHS)
def test_a_graph_scored_alone_gets_its_score_from_the_run(labs, folder, graph):
    files = {
        name: "".join(row for row in text.splitlines(True) if row.startswith(("graph,", graph)))
        for name, text in molecules(["C", "N", "O"], 100).items()
    }
    alone = trellis.load_model(labs.model_dir("a")).score(folder(files))
    assert list(alone["score"]) == pytest.approx([table_of(labs, "a")["score"][graph]], abs=1e-4)


def test_a_new_category_is_scored_as_unusual(labs, folder):
    model = trellis.load_model(labs.model_dir("a"))
    known = model.score(folder(molecules(["C", "N", "O"], 102)))
    new = model.score(folder(molecules(["Xe", "Kr", "Ar"], 102)))
    assert new["score"].median() > known["score"].median()


def test_an_edge_list_alone_works_and_too_few_graphs_are_explained(folder, tmp_path):
    rows = [f"{g},{s},{t}\n" for g in range(9) for s, t in path_edges(5 + g % 3)]
    rows += [f"clique,{s},{t}\n" for s in range(6) for t in range(s)]
    sites = [folder(edges="graph,source,target\n" + "".join(rows), name=name) for name in "ab"]
    result = trellis.run(sites=sites, settings=QUICK, out=tmp_path)
    table = table_of(result, "a")
    assert table.index[0] == "clique"
    assert not table["flagged"].any()
    log = (tmp_path / "sites/a/site.log").read_text()
    assert "4 normal graphs, without copies, are too few" in log


def test_a_graph_of_50_000_nodes_needs_no_table_of_all_pairs(folder, tmp_path):
    def peak_bytes():
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    sizes = [50_000, 5, 6, 7]
    rows = [f"{g},{s},{t}\n" for g, size in enumerate(sizes) for s, t in path_edges(size)]
    site = folder(edges="graph,source,target\n" + "".join(rows))
    before = peak_bytes()
    result = trellis.run(sites=[site], settings=QUICK, out=tmp_path)
    assert peak_bytes() - before < 1.5e9  # all pairs would take 10 GB
    assert np.isfinite(table_of(result, "bank")["score"]).sum() == len(sizes)


@pytest.fixture(scope="module")
def banks(folder, tmp_path_factory):
    """One node in a hundred is a fraud, and `amount` gives it away."""
    rng = np.random.default_rng(100)

    def bank(name, size, cross, frauds=0, labelled=True):
        ids, fraud = [f"{name}{n}" for n in range(size)], np.arange(size) < frauds
        nodes = pd.DataFrame({"node": ids, "amount": rng.normal(size=size) + 8 * fraud})
        if labelled:
            nodes["label"] = np.where(fraud, "fraud", "fine")
            nodes["split"] = np.resize(["train", "val", "test"], size)
            nodes.loc[29, "label"] = "only tested"
        edges = [(ids[s], ids[t]) for s, t in path_edges(size)] + cross
        links = pd.DataFrame(edges, columns=["source", "target"]).to_csv(index=False)
        return folder(
            nodes=nodes.to_csv(index=False), edges=links, site="allow: [scores]", name=name
        )

    sites = [
        bank("full", 600, [("full20", "clean1"), ("full21", "blank1"), ("full22", "clean1")], 6),
        bank("clean", 30, [("full20", "clean1"), ("clean3", "gone1"), ("clean4", "gone2")]),
        bank("blank", 30, [("blank1", "full21")], labelled=False),
        bank("island", 300, [], 3),
    ]
    return trellis.run(sites=sites, settings=QUICK_NODES, out=tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize(("site", "nodes"), [("clean", 30), ("blank", 30), ("island", 300)])
def test_a_site_that_lacks_a_class_labels_or_cross_edges_gets_predictions(banks, site, nodes):
    table = table_of(banks, site)
    assert sorted(table.index) == sorted(f"{site}{n}" for n in range(nodes))
    assert (table["prediction"] == "fine").mean() > 0.9
    assert table["confidence"].between(0.5, 1).all()


def test_one_sided_edges_and_unowned_ends_are_counted_in_the_log(banks):
    log = (banks.folder / "run.log").read_text()
    assert "1 cross-site edges that only one side lists" in log
    assert "2 edges to nodes that no site owns" in log


def test_a_rare_class_gets_its_own_recall_and_average_precision(banks):
    sites = {"full": 6, "island": 3}
    found = [
        table_of(banks, site)["prediction"][f"{site}{n}"] == "fraud"
        for site, frauds in sites.items()
        for n in range(2, frauds, 3)
    ]
    assert banks.metrics["recall_1"] == pytest.approx(np.mean(found))
    assert 0 < banks.metrics["average_precision_1"] <= 1


def test_a_class_that_only_test_nodes_have_counts_as_wrong(banks):
    assert "recall_2" not in banks.metrics
    assert banks.metrics["by_site"]["clean"]["accuracy"] == pytest.approx(9 / 10)
