"""Pages of real runs, as Chromium sees them."""

import json
from dataclasses import replace

import pandas as pd
from markupsafe import Markup

from client_app.source import Source
from fedcore.data.forms import Categories
from fedcore.data.node_benchmarks import load_site
from fedcore.pages.templates import write_page
from fedcore.settings import resolve
from server_app.report.page import write_report
from server_app.run_folder import RunFolder
from trellis.local import LocalGrid, node_configs, run_locally


def assert_self_contained(page):
    assert page.console == []
    assert not {element.tag for element in page.find()} & {"script", "img", "link", "iframe", "a"}


def test_a_request_would_be_noticed(browse, tmp_path):
    page = browse(write_page(tmp_path, "leaky", [Markup('<img src="picture.png">')]))
    assert any("picture.png" in line and "Content Security" in line for line in page.console)


def test_completed_run(browse, run, hostile):
    page = browse(run.completed / "report.html")
    metrics = json.loads((run.completed / "summary.json").read_text())["metrics"]

    assert_self_contained(page)
    assert page["outcome"].text.startswith("Completed")
    assert page.tiles["AUC"] == f"{metrics['auc']:.3f}"
    sections = [section.attributes["id"] for section in page.find("section")]
    assert " ".join(sections) == "learning clusters sites costs attendance disclosure settings"
    assert f"{metrics['by_site'][hostile]['f1']:.3f}" in page["sites"].rows[hostile]
    for section in ("learning", "clusters", "attendance"):
        assert hostile in page[section].text


def test_failed_run(browse, run, hostile):
    page = browse(run.failed / "report.html")

    assert_self_contained(page)
    assert page["outcome"].text.startswith("Failed")
    assert f"stopped after round 2 of 4. Lost {hostile}" in page["outcome"].text
    assert "--resume" in page["outcome"].text


def test_running_run(browse, run):
    with RunFolder(run.running).claimed():
        page = browse(write_report(run.running))
    last = json.loads((run.running / "metrics.jsonl").read_text().splitlines()[-1])

    assert_self_contained(page)
    assert page["outcome"].text.startswith("In progress")
    assert page.tiles["F1"] == f"{last['f1']:.3f}"


def test_anomaly_site_draws_what_its_table_flags(browse, run, hostile):
    folder = run.completed / "sites" / hostile
    page, table = browse(folder / "report.html"), pd.read_csv(folder / "scores.csv")
    flagged = table[table["flagged"]]

    assert_self_contained(page)
    assert hostile in page.find("h1")[0].text
    assert len(flagged) > 10
    by_cause = pd.concat(rows for _, rows in flagged.groupby("cause", sort=False))
    for card, row in zip(page.find("article"), by_cause.itertuples(), strict=True):
        assert row.explanation in card.text
        assert card.find("bdi")[0].text == row.graph
        named = [item.find("b")[0].text for item in card.find("li")]
        assert named == [row.node_1, row.node_2, row.node_3]
        assert len(card.find("circle", "named")) == 3
        assert f"({row.reason})" in card.text
        assert ": <b>" in card.find("li")[0].text  # the node's role


def test_nodes_run_and_site(browse, read, tmp_path, hostile):
    sources = []
    for index in range(2):
        name, part = load_site("example", index, 2, seed=100, root=tmp_path, dirichlet_beta=1e4)
        labels = Categories(part.labels.codes, hostile + part.labels.values)
        sources.append(Source(name, replace(part, node_ids=hostile + part.node_ids, labels=labels)))
    keys = {"task": "nodes", "neighbors": "none", "rounds": 3, "out": str(tmp_path / "run")}
    run_locally(resolve(keys), LocalGrid(node_configs(2, sources)))
    metrics = json.loads((tmp_path / "run" / "summary.json").read_text())["metrics"]
    page = browse(tmp_path / "run" / "sites" / name / "report.html")
    report = read(tmp_path / "run" / "report.html")

    assert_self_contained(page)
    own = metrics["by_site"][name]
    assert page.tiles["Accuracy"] == f"{own['accuracy']:.1%}"
    assert page["classes"].rows[f"{hostile}1"][-1] == f"{own['recall_1']:.1%}"
    assert report.tiles["Test accuracy"] == f"{metrics['accuracy']:.1%}"
    assert report["classes"].rows["1"][1] == f"{metrics['recall_1']:.3f}"
    assert hostile not in report.text
