"""Run `task=anomaly` on many graphs and on large ones, each also at a tenth of the size.

    python -m benchmarks.performance.anomaly_scale [many] [large]

Each case is a default, encrypted run of a few rounds, from site folders to scores.csv, with all
its sites in one fresh process. Its time leaves out the imports.
"""

import logging
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

ROUNDS = 3


class Case(NamedTuple):
    sites: int
    graphs: int  # at each site
    fewest_nodes: int
    most_nodes: int
    degree: float


CASES = {
    "many": [Case(10, graphs, 10, 40, degree=2.2) for graphs in (2_000, 20_000)],
    "large": [Case(1, 12, nodes, nodes, degree=6) for nodes in (5_000, 50_000)],
}


def write_sites(case: Case, folder: Path) -> None:
    import numpy as np
    import pyarrow as pa
    from pyarrow.csv import write_csv
    from scipy.sparse import triu

    from benchmarks.performance.anomaly_sites import random_graphs
    from fedcore.anomaly.blocks import positions

    for index in range(case.sites):
        random, site = np.random.default_rng(index), folder / f"site-{index}"
        sizes = random.integers(case.fewest_nodes, case.most_nodes, case.graphs, endpoint=True)
        adjacency, labels = random_graphs(sizes, case.degree, labels=8, seed=index)
        graph, node = np.repeat(np.arange(case.graphs), sizes), positions(sizes)
        source, target = triu(adjacency).coords
        kind = np.array(list("CNOSPFIH"))[labels.indices]
        edges = {"graph": graph[source], "source": node[source], "target": node[target]}
        site.mkdir(parents=True)
        write_csv(pa.table({"graph": graph, "node": node, "kind": kind}), site / "nodes.csv")
        write_csv(pa.table(edges), site / "edges.csv")


def run_sites(folder: Path) -> tuple[float, float, float, float]:
    """Return the seconds of the run and of a round, and the peak GB after it and before it."""
    import client_app.anomaly.job  # noqa: F401
    from trellis import run

    logging.getLogger("trellis").setLevel(logging.ERROR)
    before, start = peak_gigabytes(), time.perf_counter()
    settings = {"rounds": ROUNDS, "device": "cpu"}
    result = run(sites=sorted(folder.iterdir()), settings=settings, out=folder / "run")
    a_round = mean(row["seconds"] for row in result.history[1:])
    return time.perf_counter() - start, a_round, peak_gigabytes(), before


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """A child's peak memory starts from its parent's, so the parent imports nothing heavy."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(names: list[str]) -> None:
    print(f"| Data | Run of {ROUNDS} rounds | A round | Peak memory | Beyond the imports |")
    print("|---|---|---|---|---|")
    for case in (case for name in names for case in CASES[name]):
        with tempfile.TemporaryDirectory() as folder:
            in_fresh_process(write_sites, case, Path(folder))
            seconds, a_round, peak, imports = in_fresh_process(run_sites, Path(folder))
        nodes = (case.fewest_nodes + case.most_nodes) // 2
        data = f"{case.sites} x {case.graphs:,} graphs of about {nodes:,} nodes"
        figures = f"{seconds:.1f} s | {a_round:.2f} s | {peak:.2f} GB | {peak - imports:.2f} GB"
        print(f"| {data} | {figures} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
