"""Time each command on one thread, at three sizes that are ten times apart, with its peak memory.

python -m benchmarks.performance.commands [anomaly] [nodes]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.performance.anomaly_scale import Case, in_fresh_process, write_sites

SITES = 2
SIZES = {"anomaly": ("graphs", 200), "nodes": ("accounts", 1000)}


def write_input(task: str, size: int, folder: Path) -> None:
    """Write each site's graphs, or one table of transfers that `trellis split` then deals out."""
    if task == "anomaly":
        write_sites(Case(SITES, size // SITES, 10, 40, degree=2.2), folder)
        return
    import pandas as pd

    from fedcore.data.transactions_example import generate_transactions

    graph, whole = generate_transactions(seed=0, accounts=size), folder.with_name("whole")
    assert graph.edges
    (source, target), columns = graph.edges.index, graph.edges.features.numeric
    whole.mkdir()
    transfers = {"source": source, "target": target, "time": graph.edges.time, **columns}
    pd.DataFrame(transfers).to_csv(whole / "transactions.csv", index=False)
    pd.DataFrame({"label": graph.labels}).to_csv(whole / "labels.csv", index_label="node")
    measured("split", whole, "--sites", SITES, "--out", folder)


def measured(*words: object) -> str:
    command = [sys.executable, "-m", "trellis", *map(str, words)]
    start, environment = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": "1"}
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1e6:.1f} GB"


def row(task: str, size: int, folder: Path) -> list[str]:
    in_fresh_process(write_input, task, size, folder / "sites")
    first, *_ = sites = sorted((folder / "sites").iterdir())
    named, run = [word for site in sites for word in ("--site", site)], folder / "run"
    return [
        measured("check", first),
        measured("run", *named, "--out", run),
        measured("run", *named, "--rescore", run, "--out", folder / "again"),
        measured("score", run / "sites" / first.name / "model", first, "--out", folder / "x.csv"),
    ]


if __name__ == "__main__":
    print("| Input | `check` | `run` | `run --rescore` | `score` |\n|---|---|---|---|---|")
    for task in sys.argv[1:] or SIZES:
        unit, smallest = SIZES[task]
        for size in (smallest, 10 * smallest, 100 * smallest):
            with tempfile.TemporaryDirectory() as name:
                cells = row(task, size, Path(name))
            print(f"| {size:,} {unit} | {' | '.join(cells)} |", flush=True)
