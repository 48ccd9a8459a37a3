import os
import time

import pytest

from client_app.checkpoints import Checkpoints
from fedcore.errors import SettingsError
from fedcore.migration import KEPT
from trellis.federation.site_runs import DAY_SECONDS, Sweeper, describe_runs, remove_runs


def leave_run(out, run, *, days=0, site="a", finished=False):
    folder = out / run / "sites" / site
    Checkpoints(folder).put_bytes("closed" if finished else "run-key", b"x")
    if finished:
        (folder / "model").mkdir()
    then = time.time() - days * DAY_SECONDS
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (then, then))
    return folder


def states(out):
    return {line.split()[0]: line.split()[2] for line in describe_runs(out).splitlines()}


def test_only_this_sites_abandoned_keys_are_swept(tmp_path):
    leave_run(tmp_path, "old", days=15)
    leave_run(tmp_path, "recent", days=13)
    earlier = Checkpoints(tmp_path / "done/sites/a" / KEPT)
    earlier.put_bytes("run-key", b"x")
    leave_run(tmp_path, "done", days=15, finished=True)
    leave_run(tmp_path, "neighbor", days=15, site="b")
    simulated = leave_run(tmp_path, "simulation", days=15)
    (tmp_path / "simulation/run.log").touch()
    Sweeper(tmp_path, "a", keep_days=14).sweep()
    assert states(tmp_path) == {
        "done": "finished",
        "neighbor": "unfinished",
        "old": "abandoned",
        "recent": "unfinished",
    }
    assert "run-key" in Checkpoints(simulated)
    assert "run-key" not in earlier


def test_only_listed_runs_can_be_removed(tmp_path):
    out = tmp_path / "out"
    for run in ("first", "second"):
        leave_run(out, run)
    for name in ("..", "", "*", "third"):
        with pytest.raises(SettingsError, match="holds no run called"):
            remove_runs(out, ["first", name])
    remove_runs(out, ["first"])
    assert [path.name for path in out.iterdir()] == ["second"]
