"""Run after run on one federation, each struck by a fault. Needs root, and is not in `make test`.

    python -m tests.trellis.federation.soak [--runs 30] [--seed 0]

Each run must end, by itself or by following its own advice, with the local engine's result.
"""

import argparse
import contextlib
import json
import logging
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from fedcore.log import log, log_to_console
from tests.trellis.federation.federation import federation_of
from tests.trellis.federation.programs import as_flags

SITES = ["a", "b"]
COMMON = {"seed": 100, "quorum": 1.0, "deadline": 100, "pages": False, "rounds": 5}
JOBS = [
    COMMON | {"task": "anomaly"},
    COMMON | {"task": "nodes", "classifier.hops": 1, "classifier.scorer-steps": 2},
]
MOST_ATTEMPTS = 4
AT_A_SITE = ["kill", "terminate", "cut power", "stall", "unplug", "fill disk"]
AT_THE_COORDINATOR = ["kill", "terminate", "cut power", "stall", "fill disk", "stop", "interrupt"]
FAULTS = [
    *(("site", fault) for fault in [*AT_A_SITE, "kill federation.resident", "kill --superlink"]),
    *(("coordinator", fault) for fault in [*AT_THE_COORDINATOR, "kill flwr-serverapp"]),
]


def strike(federation, run, party, fault, seconds):
    machine = federation.machines[party]
    program = federation.sites.get(party, federation.coordinator)
    program.look()
    match fault.split(maxsplit=1):
        case ["kill"] | ["terminate"]:
            getattr(program.process, fault)()
            program.process.wait()
            assert not program.survivors(seconds=60)
        case ["kill", word]:
            program.member(word).kill()
        case ["cut", _]:
            program.cut_power()
        case ["stall"]:
            for act in (psutil.Process.suspend, psutil.Process.resume):
                for process in program.survivors():
                    with contextlib.suppress(psutil.NoSuchProcess):
                        act(process)
                time.sleep(seconds * (act is psutil.Process.suspend))
        case ["unplug"]:
            machine.call("ip", "link", "set", "cable", "down")
            time.sleep(seconds)
            machine.call(
                "ss", "--kill", "--tcp", "not", "dst", "127.0.0.1"
            )  # and what was in flight
            machine.call("ip", "link", "set", "cable", "up")
        case ["fill", _]:
            fill = ["sh", "-c", "cat /dev/zero > results/ballast"]
            subprocess.run([*machine.enter, *fill], stderr=subprocess.DEVNULL)
            time.sleep(seconds)
            machine.call("rm", "results/ballast")
        case ["stop"]:
            federation.command("stop", "kit")
        case ["interrupt"]:
            run.process.send_signal(signal.SIGINT)


def restart_what_has_ended(federation):
    """As systemd would."""
    if federation.coordinator.process.poll() is not None:
        federation.start_coordinator()
    for name, site in federation.sites.items():
        if site.process.poll() is not None:
            federation.start_site(name)


def exchanges_done(out):
    with contextlib.suppress(FileNotFoundError):
        return json.loads((out / "progress.json").read_text())["exchanges"]
    return -1


def soak_once(federation, number, job, local, fault, dice):
    """Return what happened, in words."""
    name, (role, what) = f"results/run-{number}", fault
    out, party = federation.hub.view / name, dice.choice(SITES) if role == "site" else role
    total = json.loads((local / "summary.json").read_text())["exchanges"]
    moment, delay, seconds = dice.randrange(total - 2), dice.uniform(0, 0.3), dice.uniform(2, 12)
    run = federation.run(name, *as_flags(job))
    run.wait_for(lambda: exchanges_done(out) >= moment)
    time.sleep(delay)
    in_time = not (out / "summary.json").exists()
    strike(federation, run, party, what, seconds)
    restart_what_has_ended(federation)
    for attempt in range(MOST_ATTEMPTS):
        if run.wait() == 0:
            federation.check_equal(out, local)
            late = "" if in_time else ", too late"
            return f"{party}: {what} after exchange {moment}{late}; resumed {attempt} times"
        assert "Traceback" not in run.output, run.output
        assert what != "fill disk" or attempt or "full" in run.output or "free" in run.output
        run = federation.run(name, "--resume")
    raise AssertionError(run.output)


def check_nothing_is_left(federation):
    for program in [*federation.sites.values(), federation.coordinator]:
        program.look()
        program.process.terminate()
        assert program.wait() == 0, program.output
    for machine in federation.machines.values():
        for program in machine.programs:
            assert not program.survivors(seconds=30), program.output
            assert not [folder for folder in program.scratch if folder.exists()], program.output
        results = machine.view / "results"
        assert not [*results.rglob("*-key.*"), *results.rglob(".partial-*")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    log_to_console()
    log.setLevel(logging.ERROR)
    dice, folder = random.Random(arguments.seed), Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"The logs are in {folder}", flush=True)
    with federation_of(SITES, folder) as federation:
        for machine in federation.machines.values():
            (machine.disk / "results").mkdir()
            machine.call("mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", "results")
        unbroken = [federation.run_locally(job, job["task"]) for job in JOBS]
        faults = []
        for number in range(arguments.runs):
            faults = faults or dice.sample(FAULTS, len(FAULTS))
            half, start = 2 * number // arguments.runs, time.monotonic()
            federation.serve(JOBS[half]["task"])
            story = soak_once(federation, number, JOBS[half], unbroken[half], faults.pop(), dice)
            print(f"{number + 1:3} {time.monotonic() - start:4.0f} s  {story}", flush=True)
        check_nothing_is_left(federation)
    print("Every run gave the unbroken result, and no process or key is left.")


if __name__ == "__main__":
    main()
