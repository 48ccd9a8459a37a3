"""What a release has stored opens, whole, in every later one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import trellis
from client_app.source import read_source
from fedcore.errors import PolicyError
from fedcore.settings import resolve
from server_app.report.page import write_report

ARCHIVES = sorted(Path(__file__).parent.glob("version-*.tar.xz"))
TEXTS = dict.fromkeys(["graph", "node", "node_1", "node_2", "node_3"], str)


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def unpacked(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return tmp_path


@pytest.fixture(params=["anomaly", "nodes"])
def stored(request, unpacked):
    return unpacked / request.param


def test_a_stored_model_gives_the_table_that_it_gave(stored):
    table = trellis.load_model(stored / "finished/sites/a/model", "cpu").score(stored / "data/a")
    expected = pd.read_csv(stored / "scored.csv", dtype=TEXTS, keep_default_na=False)
    # z-scores are rounded to two places, which another processor may do the other way.
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, atol=0.011)


def test_a_stored_model_is_blind_to_the_columns_and_time_of_edges(stored):
    model, data = trellis.load_model(stored / "finished/sites/a/model", "cpu"), stored / "data/a"
    before = model.score(data)
    edges = pd.read_csv(data / "edges.csv", dtype=str)
    edges.assign(time=edges.index, amount=2.5, note="2 kg").to_csv(data / "edges.csv", index=False)
    pd.testing.assert_frame_equal(model.score(data), before)


def contents(folder):
    kinds = {".safetensors", ".json", ".jsonl"}
    return {path.read_bytes() for path in folder.rglob("*") if path.suffix in kinds}


def test_a_stopped_run_resumes_to_the_end(stored, logged):
    old_files = contents(stored / "stopped")
    before = (stored / "stopped/metrics.jsonl").read_text()
    sites = {folder.name: folder for folder in (stored / "data").iterdir()}
    result = trellis.run(sites=sites, out=stored / "stopped", resume=True)
    assert (result.folder / "metrics.jsonl").read_text().startswith(before)
    assert [row["round"] for row in result.history] == [1, 2, 3, 4]
    assert all(result.model_dir(name).is_dir() for name in sites)
    assert old_files <= contents(result.folder)
    assert "so all are redone" in logged.text
    # A later release may train the remaining rounds in its own way, but not to another end.
    table = trellis.load_model(result.model_dir("a"), "cpu").score(sites["a"])
    unbroken = pd.read_csv(stored / "scored.csv", dtype=TEXTS)
    key, figure = ("graph", "score") if "graph" in table else ("node", "confidence")
    assert table.set_index(key)[figure].corr(unbroken.set_index(key)[figure]) > 0.95


def test_resuming_a_finished_run_changes_nothing(stored):
    before = contents(stored / "finished")
    sites = {folder.name: folder for folder in (stored / "data").iterdir()}
    trellis.run(sites=sites, out=stored / "finished", resume=True)
    assert contents(stored / "finished") == before


def test_a_finished_run_is_rescored(stored):
    """Only a's model is stored. In a copy of it the other sites' nodes are new, and unlabelled."""
    sites = {folder.name: folder for folder in (stored / "data").iterdir()}
    for name in sites.keys() - {"a"}:
        shutil.copytree(stored / "finished/sites/a", stored / "finished/sites" / name)
    before = contents(stored / "finished")
    if stored.name == "nodes":  # these models' sums show which nodes have a label
        with pytest.raises(PolicyError, match="list `labels`"):
            trellis.run(sites=sites, rescore=stored / "finished", out=stored / "refused")
        for folder in sites.values():
            (folder / "site.yaml").write_text("allow: [scores, labels]")
    result = trellis.run(sites=sites, rescore=stored / "finished", out=stored / "again")
    (written,) = (result.folder / "sites/a").glob("*.csv")
    table, expected = (pd.read_csv(path, dtype=TEXTS) for path in (written, stored / "scored.csv"))
    figure = "score" if "score" in table else "confidence"
    assert table[figure].corr(expected[figure]) > 0.9
    assert contents(stored / "finished") == before


@pytest.mark.parametrize("run", ["finished", "stopped"])
def test_a_run_is_still_reported(stored, run):
    write_report(stored / run)
    assert "<svg" in (stored / run / "report.html").read_text()


def test_the_consent_given_under_version_1_ends_with_its_run(unpacked):
    settings = resolve({"task": "nodes", "neighbors": "scores"})
    source = read_source(unpacked / "nodes/data/a", settings)
    source.require_consent(settings, unpacked / "nodes/stopped/sites/a")
    with pytest.raises(PolicyError, match="a refuses neighbors=scores"):
        source.require_consent(settings, unpacked / "nodes/finished/sites/a")
