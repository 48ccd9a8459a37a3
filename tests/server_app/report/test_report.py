"""What the coordinator's report says, and what it does when it cannot be written."""

import json
import shutil

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

import trellis
from fedcore.errors import RunError
from fedcore.releases import catalogue
from server_app.report import page as report_page
from server_app.report.clusters import follow_clusters, project
from server_app.report.page import write_report
from server_app.report.record import Record
from server_app.run_folder import RunFolder
from server_app.strategies import STRATEGIES


@pytest.fixture
def rewritten(run, tmp_path, read):
    """Return the report of the completed run with other rows, and other keys in its summary."""

    def rewritten(history, **keys):
        summary = json.loads((run.completed / "summary.json").read_text())
        (tmp_path / "summary.json").write_text(json.dumps(summary | keys))
        (tmp_path / "metrics.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in history))
        return read(write_report(tmp_path))

    return rewritten


def strips(section):
    """Map each strip's label to what its spans say on hover."""
    (timeline,) = section.find(css_class="timeline")
    cells = [child for child in timeline.children if not isinstance(child, str)][:-2]
    return {
        label.text: [span.attributes["title"] for span in strip.find("span")]
        for label, strip in zip(cells[::2], cells[1::2], strict=True)
    }


def test_clusters_and_phases_are_those_of_the_run(run, read, hostile):
    section = read(run.completed / "report.html")["clusters"]
    shown = strips(section)

    assert shown["Phase"] == ["round 1: update", "rounds 2 to 3: silent", "round 4: update"]
    last = {site: shown[site][-1][-1] for site in run.names}
    assert last["east"] == last["south"] != last["north"] == last[hostile]
    assert sorted(dot.text for dot in section.find("circle")) == sorted(run.names)


def test_a_missed_round_is_named_and_breaks_the_sites_line(run, read, hostile):
    page = read(run.completed / "report.html")
    paths = {line.text: line.attributes["d"] for line in page["learning"].find(css_class="line")}

    assert strips(page["attendance"]) == {
        f"{hostile} round 2": ["round 1: replied", "round 2: missed", "rounds 3 to 4: replied"]
    }
    assert (paths[hostile].count("M"), paths["east"].count("M")) == (2, 1)
    assert "a sum had just two sites" in page["disclosure"].text


def test_costs_and_settings(run, read):
    page = read(run.completed / "report.html")
    changed, usual = (table.rows for table in page["settings"].find("table"))

    assert page["costs"].rows["Rounds"][0] == "4"
    assert (changed["seed"][0], changed["clusters.silence"][0]) == ("100", "2")
    assert usual["encrypt"][0] == "true"
    assert not any(key.startswith("classifier.") for key in usual)


def test_setting_that_this_release_lacks_is_still_listed(run, rewritten):
    stored = json.loads((run.completed / "summary.json").read_text())["settings"]
    stored["detector"]["retired"] = 3
    assert rewritten([], settings=stored)["settings"].rows["detector.retired"][0] == "3"


def test_report_needs_nothing_of_the_sites(run, read, tmp_path):
    for name in ("summary.json", "metrics.jsonl"):
        shutil.copy(run.completed / name, tmp_path)
    assert write_report(tmp_path).read_text() == (run.completed / "report.html").read_text()
    assert "graph-" not in read(tmp_path / "report.html").text


def test_seventy_sites_take_few_rows(rewritten):
    sites = [f"site-{index:02}" for index in range(70)]
    figures = {site: {"auc": 1 - index / 100} for index, site in enumerate(sites)}
    row = {"auc": 0.6, "clusters": [sites[::2], sites[1::2]], "phase": "silent", "missing": []}
    page = rewritten(
        [row | {"round": number, "by_site": figures} for number in range(1, 201)],
        sites={site: {"graphs": 9} for site in sites},
        metrics={"auc": 0.6, "by_site": figures},
    )

    assert len(strips(page["clusters"])) == 3
    assert {name.text for name in page["clusters"].find("bdi")} == set(sites)
    assert list(page["sites"].rows)[1:] == sites[::-1]  # the weakest first
    assert len(page["sites"].find("tr", "folded")) == 58


def test_site_that_left(run, rewritten):
    history = RunFolder(run.completed).history()
    for row in history[2:]:
        del row["by_site"]["east"]
        row["clusters"] = [[site for site in group if site != "east"] for group in row["clusters"]]
    staying = {name: {"graphs": 180} for name in run.names[1:]}
    page = rewritten(history, sites=staying, left=["east"])

    assert "No model was delivered to east" in page["outcome"].text
    assert strips(page["attendance"])["east rounds 3 to 4"][-1] == "rounds 3 to 4: left the run"


def test_run_that_failed_before_any_site_came(rewritten):
    nothing = {"sites": {}, "phases": {}, "metrics": {"by_site": {}}, "rounds": 0}
    page = rewritten([], status="failed", error="Nobody came.", **nothing)

    assert "before its first round. Nobody came." in page["outcome"].text
    assert "--resume" not in page.text
    assert "Nothing was exchanged" in page["disclosure"].text


def test_run_without_test_labels(run, rewritten):
    history = RunFolder(run.completed).history()
    for row in history:
        del row["auc"], row["f1"]
    page = rewritten(history, metrics={"by_site": {}})

    assert page.tiles["Models delivered"] == "4"
    assert [title.text for title in page["learning"].find("h3")] == ["Training loss"]


def test_half_written_row_is_left_out(run, read, tmp_path):
    folder = shutil.copytree(run.running, tmp_path / "run")
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"round": 3, "sec')
    assert "after round 2 of 4" in read(write_report(folder)).text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "holds no run"),
        ("{", "cannot be read as a run"),
        ("[]", "cannot be read as a run"),
        ('{"format": 1}', "cannot be read as a run"),
        ('{"format": 99}', "Upgrade Trellis"),
    ],
)
def test_folder_without_a_run_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / "summary.json").write_text(content)
    with pytest.raises(RunError, match=message):
        write_report(tmp_path)
    assert not (tmp_path / "report.html").exists()


def test_failure_to_draw_spares_results_and_the_runs_own_error(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise RunError("the run's own error")

    keys = {"sites": 1, "rounds": 1}
    monkeypatch.setattr(report_page, "SECTIONS", [lambda _: 1 / 0])
    monkeypatch.setattr("client_app.pages.anomaly.draw", lambda *_: 1 / 0)
    result = trellis.run(settings=keys, out=tmp_path / "completed")
    assert result.metrics["auc"] > 0.5
    for log in (result.folder / "run.log", *result.folder.glob("sites/*/site.log")):
        assert "report.html could not be written" in log.read_text()

    monkeypatch.setattr(STRATEGIES["cluster"], "start", fail)
    with pytest.raises(RunError, match="own error"):
        trellis.run(settings=keys, out=tmp_path / "failed")


def test_the_page_lists_the_releases_of_the_run_s_settings(run, read):
    settings = Record.read(run.completed).settings
    rows = read(run.completed / "report.html")["disclosure"].rows
    assert list(rows)[1:] == list(catalogue(settings))
    assert rows["outline"][1] == catalogue()["outline"].shows


def test_a_cluster_keeps_its_number_when_its_place_in_the_list_changes():
    history = [[list("abcde")], [list("de"), list("abc")], [list("ab"), list("c"), list("de")]]
    numbers = ["".join(str(each[site]) for site in "abcde") for each in follow_clusters(history)]
    assert numbers == ["00000", "00022", "00122"]


def test_projection_is_that_of_the_means_whatever_else_a_site_sent():
    vectors = np.random.default_rng(100).normal(size=(9, 12))
    points, kept = project([vectors[0, :4].tolist(), *vectors[1:].tolist()])
    reference = PCA(2).fit(vectors[:, :4])

    np.testing.assert_allclose(pdist(points), pdist(reference.transform(vectors[:, :4])))
    assert kept == pytest.approx(reference.explained_variance_ratio_.sum())


def test_sites_with_equal_embeddings_are_drawn(run, rewritten):
    history = RunFolder(run.completed).history()
    history[-1]["embeddings"] = {site: [0.5] * 6 for site in run.names}
    dots = rewritten(history)["clusters"].find("circle")
    assert len(dots) == 4
    assert all(np.isfinite(float(dot.attributes["cx"])) for dot in dots)
