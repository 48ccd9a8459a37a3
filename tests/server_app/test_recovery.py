"""Damaged files, full disks and crashes: each is named, and each piece of advice works."""

import errno
import json
import os
import shutil
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import trellis
from benchmarks.example_folders import write_example
from client_app.handler import forget_sites
from fedcore.errors import DamagedFileError, DataError, DiskFullError, RunError, SettingsError
from fedcore.messages import Failure
from fedcore.settings import resolve
from server_app import clock
from server_app.coordinator import coordinate
from server_app.report.page import write_report
from server_app.run_folder import RunFolder
from server_app.standing import Standing
from server_app.wording import explain
from tests.server_app.conftest import FaultyGrid
from tests.server_app.test_faults import FEDAVG, Crash, at, crash, figures
from trellis.cli import app
from trellis.local import RUN_ID, LocalGrid, run_locally

ALL = FEDAVG | {"quorum": 1}
RESUME = {"resume": True}

pytestmark = pytest.mark.usefixtures("counting_job")


@pytest.fixture
def stopped(federate, tmp_path):
    with pytest.raises(Crash):
        federate(ALL, at(1, crash, round=3))
    forget_sites()
    return tmp_path / "run"


def flip(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


def test_a_real_supernode_follows_no_path_that_it_is_sent(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    grid = LocalGrid([{"partition-id": 0, "num-partitions": 1}])  # as Flower's docs start one
    keys = {"rounds": 1, "pages": False, "out": str(tmp_path / "run")}
    run_locally(resolve(keys), grid)
    assert not (tmp_path / "run/sites").exists()
    assert list(tmp_path.glob("home/trellis-runs/*/sites/site-0/site.log"))

    keys |= {"out": str(tmp_path / "second"), "site-dirs": [str(tmp_path / "private")]}
    with pytest.raises(RunError, match="reads no folder that the coordinator names"):
        run_locally(resolve(keys), grid)


def test_a_run_resumes_though_every_checkpoint_is_damaged(federate, stopped, logged):
    for path in stopped.rglob("*.safetensors"):
        flip(path)
    assert figures(federate(ALL | RESUME)) == figures(federate(ALL, out="unbroken"))
    assert "checkpoint.safetensors is damaged" in logged.text


@pytest.mark.parametrize(
    ("files", "error", "message"),
    [
        ("checkpoint.*", DamagedFileError, "checkpoint.safetensors is damaged"),
        ("sites/site-1/checkpoint/after-*", RunError, "site-1: .* is damaged"),
    ],
)
def test_damage_to_both_copies_is_named(federate, stopped, files, error, message):
    for path in stopped.glob(files):
        flip(path)
    with pytest.raises(error, match=message):
        federate(ALL | RESUME)


def test_damaged_metrics_are_named_and_can_be_done_without(federate, stopped):
    (stopped / "metrics.jsonl").write_bytes(b"\xff{\n")
    with pytest.raises(DamagedFileError, match="Delete it"):
        federate(ALL | RESUME)
    (stopped / "metrics.jsonl").unlink()
    assert [row["round"] for row in federate(ALL | RESUME).history] == [3, 4]


@pytest.mark.parametrize(("where", "error"), [("run", DiskFullError), ("checkpoint", RunError)])
def test_a_full_disk_is_named_and_resumable(federate, tmp_path, monkeypatch, where, error):
    replace, full = os.replace, []

    def no_room(source, target):
        if full and target.parent.name == where:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", no_room)
    with pytest.raises(error, match="is full"):
        federate(ALL, at(1, lambda *_: full.append(True), round=2))
    assert not list(tmp_path.rglob(".partial-*"))
    full.clear()
    assert figures(federate(ALL | RESUME)) == figures(federate(ALL, out="unbroken"))


@pytest.mark.parametrize(("where", "error"), [("run", DiskFullError), ("site-1", RunError)])
def test_too_little_room_is_found_before_training(federate, tmp_path, monkeypatch, where, error):
    def usage(path):
        return SimpleNamespace(free=1000 if path.name == where else 1e12)

    monkeypatch.setattr(shutil, "disk_usage", usage)
    with pytest.raises(error, match=r"has 0 MB free"):
        federate(ALL)
    assert not list(tmp_path.rglob("run-key.*"))


def test_what_a_killed_writer_left_goes_on_resuming(federate, stopped):
    for folder in (stopped, stopped / "sites/site-0"):
        (folder / ".partial-1").touch()
    federate(ALL | RESUME)
    assert not list(stopped.rglob(".partial-*"))


def test_a_killed_run_is_reported_as_stopped_and_a_live_one_as_running(stopped):
    progress = stopped / "progress.json"
    progress.write_text(json.dumps(json.loads(progress.read_text()) | {"status": "running"}))
    assert Standing.read(stopped).status == "stopped"
    assert ">Stopped<" in write_report(stopped).read_text()
    with RunFolder(stopped).claimed():
        assert Standing.read(stopped).status == "running"
        assert ">In progress<" in write_report(stopped).read_text()


def test_the_folder_says_whom_a_step_waits_for(federate, tmp_path, monkeypatch):
    monkeypatch.setattr(clock, "POST_SECONDS", 0)
    seen = []
    federate(ALL, at(1, lambda *_: seen.append(Standing.read(tmp_path / "run")), round=2))
    assert (seen[0].waiting.step, seen[0].waiting.sites) == ("Round 2", ["site-1", "site-2"])
    assert Standing.read(tmp_path / "run").waiting is None


@pytest.mark.parametrize("keys", [RESUME, {"rounds": 2}])
def test_a_run_that_never_opened_can_be_resumed_or_started_anew(federate, tmp_path, keys):
    with pytest.raises(Crash):
        federate(ALL, at(1, crash, step="hello"))
    first = Standing.read(tmp_path / "run").id
    (tmp_path / "run/progress.json").unlink()  # as after a kill
    run = federate(ALL | keys)
    assert len(run.history) == keys.get("rounds", 4)
    assert run.summary["run"] == first  # so no site is left with a key for another


def test_a_site_that_stays_up_reads_its_data_again_once_it_is_put_back(tmp_path):
    data = tmp_path / "site-0"
    keys = FEDAVG | {"sites": 1, "rounds": 2, "pages": False, "out": str(tmp_path / "run")}

    def run(more, fault=lambda *_: None):
        grid = FaultyGrid([{"data": str(data), "out": str(tmp_path / "results")}], fault)
        coordinate(grid, resolve(keys | more), RUN_ID)  # which leaves the site in memory

    write_example("anomaly", [data], seed=100)
    with pytest.raises(Crash):
        run({}, at(0, crash, round=2))
    forget_sites()
    data.rename(tmp_path / "right")
    write_example("anomaly", [data], seed=101)
    with pytest.raises(RunError, match="DataError"):
        run(RESUME)
    shutil.rmtree(data)
    (tmp_path / "right").rename(data)
    run(RESUME)
    assert Standing.read(tmp_path / "run").status == "completed"


def test_a_refused_resume_names_the_way_out(federate, stopped):
    with pytest.raises(SettingsError, match=r"Leave seed out, or start a new run"):
        federate(ALL | RESUME | {"seed": 5})


def test_a_run_whose_data_must_change_is_not_said_to_be_resumable(federate, logged):
    def mismatch(*_):
        raise DataError("No cross-site edge is confirmed.")

    with pytest.raises(DataError):
        federate(ALL, at(1, mismatch, round=1))
    assert "--resume" not in logged.text


@pytest.mark.parametrize(
    ("keys", "needed"),
    [({"epsilon": 1}, ""), ({"profile": "shared"}, ", which need `allow: [profile]`")],
)
def test_a_refusal_names_a_consent_only_if_one_is_needed(keys, needed):
    advice = explain("b", Failure(kind="PolicyError"), resolve(keys))
    assert f"forbids these settings{needed}. Its own log" in advice


def test_the_exit_status_names_a_site_without_a_model(federate, monkeypatch):
    run = federate(FEDAVG | {"deadline": 1}, at(2, "die", step="close"))
    monkeypatch.setattr(trellis, "run", lambda *_, **__: run, raising=False)
    with pytest.raises(RunError, match="site-2"):
        CliRunner().invoke(app, ["run"], catch_exceptions=False)
