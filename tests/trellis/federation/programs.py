"""Run commands as a user would, and keep track of every process that they start."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

TRELLIS = [sys.executable, "-m", "trellis"]
PATIENCE_SECONDS = 180  # since a program last printed anything


def can_make_namespaces():
    tools = all(map(shutil.which, ["ip", "nsenter", "unshare"]))
    return tools and subprocess.run(["unshare", "--net", "--mount", "true"]).returncode == 0


class Program:
    def __init__(self, command, log, **environment):
        # Whatever keeps Flower and Ray quiet must come from the product.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("FLWR_", "RAY_"))}
        self.log = log
        with log.open("w") as output:
            self.process = psutil.Popen(
                list(map(str, command)),
                env=inherited | environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                # A shell's background job ignores Ctrl-C, and would pass that on.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self.family = {self.process}
        self.scratch = set()

    @property
    def output(self):
        return self.log.read_text()

    def look(self):
        children = []
        with contextlib.suppress(psutil.Error):
            children = self.process.children(recursive=True)
        self.family.update(children)
        for child in children:
            with contextlib.suppress(psutil.Error):  # it may just have ended
                if (folder := Path(child.cwd())).name.startswith("trellis-"):
                    self.scratch.add(folder)

    def wait_for(self, condition):
        start = time.time()
        while True:
            self.look()
            ended = self.process.poll() is not None
            if condition():
                return
            silence = time.time() - max(start, self.log.stat().st_mtime)
            assert not ended and silence < PATIENCE_SECONDS, self.output
            time.sleep(0.1)

    def wait_for_text(self, text, times=1):
        self.wait_for(lambda: self.output.count(text) >= times)

    def wait(self):
        self.wait_for(lambda: self.process.poll() is not None)
        return self.process.returncode

    def survivors(self, seconds=0):
        deadline = time.monotonic() + seconds
        while (alive := list(filter(_is_alive, self.family))) and time.monotonic() < deadline:
            time.sleep(0.1)
        return alive

    def member(self, word):
        """The youngest process of the family with `word` in its command line."""
        self.look()
        named = [p for p in self.survivors() if word in " ".join(p.cmdline())]
        return max(named, key=lambda process: process.create_time())

    def cut_power(self):
        """Kill everything at once, so that nothing can tidy up."""
        self.look()
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for process in self.family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    act(process)
        self.process.wait()
        for folder in self.scratch:
            shutil.rmtree(folder, ignore_errors=True)


def figures(run):
    """What must not depend on the engine, or on faults along the way."""
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    varying = ("seconds", "bytes_up", "bytes_down")
    rounds = [{key: value for key, value in row.items() if key not in varying} for row in rows]
    return rounds, json.loads((run / "summary.json").read_text())["metrics"]


def rounds_done(run):
    metrics = run / "metrics.jsonl"
    return metrics.read_text().count("\n") if metrics.exists() else 0


def as_flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
