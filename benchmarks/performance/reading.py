"""Time the folder reader and the command's start, and print Markdown tables.

Usage: python -m benchmarks.performance.reading [EDGES ...]
"""

import multiprocessing
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedcore.data.folder import read_folder

SIZES = (1_000_000, 10_000_000)
FORMS = ("transactions", "edges of one graph", "edges of many graphs")
EDGES_PER_NODE = 5
NODES_PER_GRAPH = 40
READINGS = 3
STARTS = 5


def write_folder(folder: Path, form: str, edges: int) -> None:
    """Write random edges with text ids, and three features a node, in shuffled rows."""
    rng = np.random.default_rng(100)
    count = edges // EDGES_PER_NODE
    node, source = rng.permutation(count), rng.integers(count, size=edges)
    nodes = {
        "node": named("n", node),
        "amount": rng.lognormal(size=count).round(2),
        "rate": rng.random(count).round(4),
        "kind": named("kind", rng.integers(20, size=count)),
    }
    if form == "edges of many graphs":
        target = source - source % NODES_PER_GRAPH + rng.integers(NODES_PER_GRAPH, size=edges)
        nodes["graph"] = named("g", node // NODES_PER_GRAPH)
        extra = {"graph": named("g", source // NODES_PER_GRAPH)}
    else:
        target = rng.integers(2 * count, size=edges)  # half lie at other sites
        nodes["label"] = named("class", rng.integers(4, size=count))
        extra = {}
    if form == "transactions":
        seconds = 1_767_225_600 + rng.integers(365 * 86_400, size=edges)
        extra = {
            "amount": rng.lognormal(4, size=edges).round(2),
            "time": pa.array(seconds, pa.timestamp("s")),
        }
    links = {"source": named("n", source), "target": named("n", target)} | extra
    folder.mkdir()
    pa.csv.write_csv(pa.table(nodes), folder / "nodes.csv")
    pa.csv.write_csv(pa.table(links), folder / f"{form.split()[0]}.csv")


def named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def time_reading(folder: Path) -> tuple[float, float, float]:
    """Return seconds, CPU seconds and the process's peak memory in GB."""
    wall, cpu = time.perf_counter(), time.process_time()
    read_folder(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return time.perf_counter() - wall, time.process_time() - cpu, peak


def time_command(*arguments: str) -> float:
    """Return the median seconds of the `trellis` command, from start to exit."""
    seconds = []
    for _ in range(STARTS):
        start = time.perf_counter()
        command = [Path(sys.executable).with_name("trellis"), *arguments]
        subprocess.run(command, check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def main() -> None:
    sizes = [int(size) for size in sys.argv[1:]] or SIZES
    # A new process for each step, so that peak memory is that of one reading.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as scratch:
        print(
            "| Form | Rows | CSV, MB | Seconds | CPU seconds | Times the first | Peak memory, GB |"
        )
        print("|---|--:|--:|--:|--:|--:|--:|")
        for form in FORMS:
            seconds = []
            for edges in sizes:
                folder = Path(scratch, "site")
                pool.submit(write_folder, folder, form, edges).result()
                size = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
                readings = [pool.submit(time_reading, folder).result() for _ in range(READINGS)]
                wall, cpu, peak = np.median(readings, axis=0)
                seconds.append(wall)
                print(
                    f"| {form} | {edges:,} | {size:.0f} | {wall:.1f} | {cpu:.1f} "
                    f"| {wall / seconds[0]:.1f} | {peak:.1f} |"
                )
                shutil.rmtree(folder)
        small = Path(scratch, "small")
        write_folder(small, FORMS[-1], 1000)
        print(f"\n| Command | Seconds, median of {STARTS} |\n|---|--:|")
        print(f"| `trellis --help` | {time_command('--help'):.2f} |")
        print(f"| `trellis check`, 1,000 edges | {time_command('check', str(small)):.2f} |")


if __name__ == "__main__":
    main()
