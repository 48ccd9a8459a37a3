"""Event logs, edges with columns, copies, verdicts and drift."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import trellis
from fedcore.errors import PolicyError
from trellis.scoring import score_to_file

QUICK = {"detector.evidence": "profile", "strategy": "fedavg"}


def session(repeats):
    return ["open", *["read", "write"] * repeats, "close"]


@pytest.fixture
def folder(tmp_path_factory):
    def folder(allow=None, **tables):
        path = tmp_path_factory.mktemp("site")
        for name, table in tables.items():
            pd.DataFrame(table).to_csv(path / f"{name}.csv", index=False)
        if allow:
            (path / "site.yaml").write_text(f"allow: [{allow}]")
        return path

    return folder


def events(traces):
    rows = [
        (name, event, 2.0 * i) for name, trace in traces.items() for i, event in enumerate(trace)
    ]
    return pd.DataFrame(rows, columns=["graph", "event", "time"])


def split(ids, trains):
    return {"graph": list(ids), "split": ["train" if name in trains else "test" for name in ids]}


def runs(count, seed, prefix="", faults=()):
    """Chains of three jobs. A fault `(run, job, factor)` stretches one runtime."""
    random = np.random.default_rng(seed)
    runtime = random.normal([100, 300, 20], [5, 15, 1], (count, 3))
    memory = random.normal(50, 5, (count, 3))
    for run, job, factor in faults:
        runtime[run, job] *= factor
    ids, jobs = [f"{prefix}{run}" for run in range(count)], ["fetch", "solve", "store"]
    nodes = {"graph": np.repeat(ids, 3), "node": jobs * count, "job": jobs * count}
    nodes |= {f"spare_{i}": random.normal(size=3 * count) for i in range(3)}
    nodes |= {"memory": memory.ravel().round(), "runtime": runtime.ravel().round()}
    edges = {"graph": np.repeat(ids, 2), "source": jobs[:2] * count, "target": jobs[1:] * count}
    return {"nodes": pd.DataFrame(nodes), "edges": pd.DataFrame(edges)}


def test_order_counts_gaps_and_missing_steps_are_found_and_explained(run, folder):
    normal = {f"n{i}": session(2 + i % 3) for i in range(60)}
    odd = {"backwards": session(3)[::-1], "loop": session(5000), "cut": session(3)[:-1]}
    traces = normal | odd | {"slow": session(3), "fine": session(3)}
    log = events(traces)
    log.loc[(log.graph == "slow") & (log.event == "close"), "time"] += 600
    site = folder(events=log, graphs=split(traces, normal))
    done = run({"a": site})
    table = done.tables["a"]

    assert set(table.index[:4]) == {*odd, "slow"}
    assert table.flagged[[*odd, "slow", "fine"]].tolist() == [True] * 4 + [False]
    assert table.explanation["loop"].startswith("count of ")
    assert "is 4,999; normal is 1 to 3" in table.explanation["loop"]
    assert "close is 0; normal is 1" in table.explanation["cut"]
    assert "step write -> close is 602; normal is 2" in table.explanation["slow"]
    again = trellis.load_model(done.result.model_dir("a")).score(site).set_index("graph")
    assert again.score[table.index].to_numpy() == pytest.approx(table.score.to_numpy(), rel=1e-4)


def test_a_mix_is_explained_where_each_count_is_normal(run, folder):
    def trace(reads, writes):
        return ["open", *["read"] * reads, *["write"] * writes, "close"]

    normal = {f"n{i}": trace(2 + i % 9, 2 + i % 9) for i in range(90)}
    traces = normal | {"lopsided": trace(10, 2)}
    log = events(traces).drop(columns="time")
    table = run({"a": folder(events=log, graphs=split(traces, normal))}).tables["a"]
    assert table.index[0] == "lopsided"
    assert table.cause["lopsided"] == "high share of step read -> read"
    assert "is 0.692; normal is 0.2 to 0.429" in table.explanation["lopsided"]


def test_traces_can_share_motifs(run, folder):
    log = events({f"n{i}": session(1 + i % 5) for i in range(40)})
    sites = {name: folder("profile", events=log) for name in "abc"}
    assert "z_motifs" in run(sites, **{"detector.motifs": True}).tables["a"]


def test_direction_and_edge_columns_count_without_node_features(run, folder):
    random, ids = np.random.default_rng(0), [f"g{i}" for i in range(62)]
    edges = pd.DataFrame({"graph": np.repeat(ids, 4), "source": [1, 2, 3, 4] * 62, "target": 0})
    edges["amount"] = random.normal(100, 5, len(edges)).round()
    edges.loc[edges.graph == "g60", ["source", "target"]] = [[0, end] for end in range(1, 5)]
    edges.loc[len(edges) - 1, "amount"] = 900
    site = folder(edges=edges, graphs=split(ids, ids[:60]))
    (site / "site.yaml").write_text("directed: true")
    table = run({"a": site}).tables["a"]
    assert set(table.index[:2]) == {"g60", "g61"}
    assert table.explanation["g61"].startswith("amount of edge 4 -> 0 is 900; normal")


def test_a_number_is_unusual_for_its_kind_of_node_and_the_page_shows_it(run, folder):
    graphs = {"graph": range(61), "split": ["train"] * 60 + ["test"]}
    site = folder(**runs(61, 0, faults=[(60, 0, 3)]), graphs=graphs)
    done = run({"a": site}, pages=True, **QUICK)
    top = done.tables["a"].iloc[0]
    assert (top.name, top.cause, top.node_1) == ("60", "high runtime", "fetch")
    words = r"runtime of node fetch is (\d+); normal is (\d+) to (\d+)"
    value, low, high = map(int, re.fullmatch(words, top.explanation).groups())
    assert 85 < low < high < 115 < 270 < value
    page = (done.result.folder / "sites/a/report.html").read_text()
    assert top.explanation in page
    assert f"<bdi>runtime: {value}," in page


@pytest.mark.parametrize("copies", [1, 3])
def test_the_rate_holds_where_new_graphs_repeat_no_training_graph(run, trees, copies):
    sites = {
        name: trees(60, ord(name), split="train") * copies + trees(100, ord(name) + 9, split="test")
        for name in "abcdef"
    }
    tables = run(sites, **QUICK, **{"false-alarm-rate": 0.1}).tables.values()
    new = [str(graph) for graph in range(60 * copies, 60 * copies + 100)]
    assert 0.03 < np.mean([table.flagged[new] for table in tables]) < 0.13


def test_the_rate_holds_where_new_graphs_repeat_training_graphs(run, folder):
    random = np.random.default_rng(0)
    traces = {
        f"t{i}": session(random.geometric(0.2)) + ["log"] * random.poisson(1) for i in range(1200)
    }
    trains = set(list(traces)[:400])
    traces["odd"] = ["open", "write", "write", "read", "close"]
    site = folder(events=events(traces).drop(columns="time"), graphs=split(traces, trains))
    table = run({"a": site}, **QUICK).tables["a"]
    assert table.flagged["odd"]
    assert table.flagged.drop(index=list(trains)).mean() < 0.05


def labelled_site(folder, seed, known, allow=None):
    """80 normal runs and `known` faulty ones train. 60 normal and 40 faulty ones are the test."""
    faulty = [*range(80, 80 + known), *range(140 + known, 180 + known)]
    tables = runs(
        180 + known, seed, faults=[(run, job, 0.95) for run in faulty for job in range(3)]
    )
    ids = np.arange(180 + known)
    graphs = {"graph": ids, "split": np.where(ids < 80 + known, "train", "test")}
    graphs["label"] = np.where(np.isin(ids, faulty), "anomaly", "normal")
    return folder(allow, **tables, graphs=graphs)


def test_labelled_anomalies_help_and_only_test_graphs_count(run, folder):
    sites = {name: labelled_site(folder, ord(name), 15) for name in "ab"}
    ignored, local = (run(sites, anomalies=kind, **QUICK) for kind in ("ignored", "local"))
    assert local.metrics["auc"] > ignored.metrics["auc"] + 0.08
    assert local.metrics["false_alarms"] < 0.1
    assert "z_classifier" not in ignored.tables["a"]
    tests = local.tables["a"].score[[str(run) for run in range(95, 195)]]
    assert local.metrics["by_site"]["a"]["auc"] == pytest.approx(
        roc_auc_score(np.arange(100) >= 60, tests)
    )
    again = trellis.load_model(local.result.model_dir("a")).score(sites["a"]).set_index("graph")
    pd.testing.assert_frame_equal(again, local.tables["a"], check_dtype=False, atol=1e-4)


def test_a_site_without_labels_learns_from_the_others_if_all_consent(run, folder):
    known = {"a": 0, "b": 15, "c": 15}
    sites = {name: labelled_site(folder, ord(name), n, "anomalies") for name, n in known.items()}
    local, shared = (run(sites, anomalies=kind, **QUICK) for kind in ("local", "shared"))
    aucs = [done.metrics["by_site"]["a"]["auc"] for done in (local, shared)]
    assert aucs[1] > aucs[0] + 0.08
    assert shared.metrics["false_alarms"] < 0.1
    for keys in ({"anomalies": "shared"}, {"detector.motifs": True}):
        with pytest.raises(PolicyError, match=f"refuses {next(iter(keys))}="):
            run({name: labelled_site(folder, 0, 0) for name in "ab"}, **keys)


def test_a_few_verdicts_do_not_become_all_that_trains(run, folder):
    verdicts = {"graph": range(8), "label": ["anomaly"] * 4 + ["normal"] * 4}
    site = folder(**runs(100, 0, faults=[(run, 1, 2) for run in range(4)]), labels=verdicts)
    done = run({"a": site}, **QUICK)
    assert re.search(r"7\d graphs without a label: trained on as normal", trellis.check(site))
    assert set(done.tables["a"].index[:4]) == {"0", "1", "2", "3"}


def test_small_sites_keep_a_low_rate_by_pooling_their_calibration(run, folder):
    graphs = {"graph": range(151), "split": ["train"] * 50 + ["test"] * 101}
    sites = {
        name: folder(**runs(151, ord(name), faults=[(150, 2, 9)]), graphs=graphs)
        for name in "abcdef"
    }
    keys = QUICK | {"false-alarm-rate": 0.005}
    assert not any(table.flagged.any() for table in run(sites, **keys).tables.values())
    tables = run(sites, calibration="pooled", **keys).tables.values()
    assert all(table.flagged["150"] for table in tables)
    assert sum(table.flagged[[str(run) for run in range(50, 150)]].sum() for table in tables) <= 9


def test_scoring_writes_a_page_with_figures_and_says_when_normal_has_drifted(
    run, folder, tmp_path, logged
):
    model = run({"a": folder(**runs(100, 0))}, **QUICK).result.model_dir("a")
    labels = {"graph": [f"w{run}" for run in range(60)], "label": ["anomaly"] * 6 + ["normal"] * 54}
    usual = folder(**runs(60, 1, "w", [(run, 0, 2) for run in range(6)]), labels=labels)
    drifted = folder(**runs(60, 1, "w", [(run, 1, 1.3) for run in range(60)]))
    score_to_file(model, usual, tmp_path / "usual.csv", "cpu")
    assert "drifted" not in logged.text
    assert "<dt>AUC</dt><dd>1.000" in (tmp_path / "usual.html").read_text()
    score_to_file(model, drifted, tmp_path / "drifted.csv", "cpu")
    for text in (logged.text, (tmp_path / "drifted.html").read_text()):
        assert "Normal has drifted" in text
        assert "high runtime" in text
