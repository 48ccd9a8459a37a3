import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import torch

import trellis
from client_app.session import Session
from fedcore.device import LARGE_SITE, default_threads
from fedcore.errors import RunError
from fedcore.log import log

QUICK = {"sites": 3, "rounds": 2, "pages": False}


@pytest.fixture
def two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def results(run):
    return {path.parent.name: path.read_bytes() for path in run.folder.glob("sites/*/*.csv")}


@pytest.mark.parametrize("task", ["anomaly", "nodes"])
def test_sites_side_by_side_give_the_result_of_sites_that_take_turns(task, tmp_path, two_cores):
    settings = QUICK | {"task": task, "classifier.tree-steps": 3, "classifier.scorer-steps": 3}
    together = trellis.run(settings=settings, out=tmp_path / "together")
    assert not multiprocessing.active_children()
    torch.set_num_threads(1)
    in_turn = trellis.run(settings=settings, out=tmp_path / "in-turn")
    assert results(together) == results(in_turn) and len(results(together)) == 3


def test_a_worker_can_use_threads_after_its_parent_has_and_its_log_arrives(
    tmp_path, two_cores, monkeypatch, caplog
):
    def hello(self, request):
        torch.set_num_threads(2)
        log.warning("%s in %s", int(torch.ones(10**6).sum()), os.getpid())
        os.kill(os.getpid(), signal.SIGKILL) if self.name == "site-2" else None
        return original(self, request)

    original = Session._hello
    monkeypatch.setattr(Session, "_hello", hello)
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    torch.ones(10**6).sum()
    with pytest.raises(RunError, match="was killed, perhaps for want of memory"):
        trellis.run(settings=QUICK, out=tmp_path / "run")
    warning = next(r.getMessage() for r in caplog.records if r.levelno == logging.WARNING)
    assert warning.startswith("1000000 in ") and warning.split()[-1] != str(os.getpid())
    assert not multiprocessing.active_children()


@pytest.mark.skipif(psutil.cpu_count(logical=False) < 2, reason="needs two cores")
def test_workers_end_when_their_parent_is_killed(tmp_path):
    command = [sys.executable, "-m", "trellis", "run", "--set", "rounds=999", "--out", tmp_path]
    environment = os.environ | {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as parent:
        next(line for line in parent.stdout if line.startswith("Sites"))
        workers = psutil.Process(parent.pid).children()
        parent.kill()
    assert len(workers) == 2

    def is_alive(worker):
        return worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 20
    while any(map(is_alive, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_only_a_large_site_takes_all_its_cores():
    assert default_threads({"nodes": 1000, "edges": 5000}, cores=8) == 1
    assert default_threads({"nodes": 1000, "edges": LARGE_SITE}, cores=8) == 8
