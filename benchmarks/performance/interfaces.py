"""Time whole runs, plain and encrypted, through each interface that users call.

python -m benchmarks.performance.interfaces [encryption] [flower] [sites]
"""

import json
import logging
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Any

import trellis
from fedcore.settings import resolve

DEFAULT_RUNS = {
    "`anomaly` example, 10 sites": {"sites": 10},
    "`anomaly` on NCI1, 10 sites": {"dataset": "NCI1", "sites": 10},
    "`nodes` example, 10 sites": {"task": "nodes", "sites": 10},
    "`nodes` on Cora, 10 sites": {"task": "nodes", "dataset": "Cora"},
    "`nodes` on CiteSeer, 10 sites": {"task": "nodes", "dataset": "CiteSeer"},
}


def seconds_of_call(keys: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        trellis.run(settings=keys, out=out)
        return time.perf_counter() - start


def seconds_of_command(*words: object) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "trellis", *map(str, words)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def encryption() -> None:
    print("| Default run, `trellis.run` | Plain | Encrypted | Ratio |\n|---|---|---|---|")
    for name, keys in DEFAULT_RUNS.items():
        seconds_of_call(keys | {"rounds": 1})  # imports, and loads the data set
        plain, encrypted = (seconds_of_call(keys | {"encrypt": on}) for on in (False, True))
        print(f"| {name} | {plain:.1f} s | {encrypted:.1f} s | {encrypted / plain:.2f}x |")


def flower() -> None:
    print("| Default run, `trellis run` | `local` | `flower` | More |")
    print("|---|---|---|---|")
    for name, keys in DEFAULT_RUNS.items():
        words = [word for key, value in keys.items() for word in ("--set", f"{key}={value}")]
        with tempfile.TemporaryDirectory() as out:
            local, simulated = (
                seconds_of_command("run", *words, "--engine", engine, "--out", Path(out, engine))
                for engine in ("local", "flower")
            )
        figures = (local, simulated, simulated - local)
        print(f"| {name} | {' | '.join(f'{figure:.1f} s' for figure in figures)} |")


def sites() -> None:
    print("| Sites | Run of 3 rounds | Replies of a round | Coordinator's peak allocation |")
    print("|---|---|---|---|")
    seconds_of_call({"rounds": 1})
    for count in (10, 100):
        seconds = seconds_of_call({"sites": count, "rounds": 3})
        replies, peak = replay_to_coordinator(count)
        print(f"| {count} | {seconds:.1f} s | {replies / 1e6:.1f} MB | {peak / 1e6:.1f} MB |")


def replay_to_coordinator(count: int) -> tuple[int, int]:
    """Record a run's replies, and feed them to a second coordinator that has no sites beside it."""
    from flwr.app import Message

    from trellis.local import LocalGrid, node_configs, run_locally

    contents = []

    class Recording(LocalGrid):
        def deliver(self, message: Message) -> Message:
            reply = super().deliver(message)
            contents.append(reply.content)
            return reply

    class Replaying(LocalGrid):
        def deliver(self, message: Message) -> Message:
            return Message(contents.pop(0), reply_to=message)

    with tempfile.TemporaryDirectory() as out:
        keys = {"rounds": 3, "pages": False}
        run_locally(resolve(keys | {"out": f"{out}/first"}), Recording(node_configs(count)))
        tracemalloc.start()
        run_locally(resolve(keys | {"out": f"{out}/second"}), Replaying(node_configs(count)))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        last_round = Path(out, "second", "metrics.jsonl").read_text().splitlines()[-1]
    return json.loads(last_round)["bytes_up"], peak


PARTS = {part.__name__: part for part in (encryption, flower, sites)}

if __name__ == "__main__":
    logging.getLogger("trellis").setLevel(logging.ERROR)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print(flush=True)
