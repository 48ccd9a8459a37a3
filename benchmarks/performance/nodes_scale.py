"""Run `task=nodes`, encrypted, on a generated graph of a million nodes over 10 sites, and a tenth.

    python -m benchmarks.performance.nodes_scale [--nodes 100000 1000000]

Nodes are dealt out at random, so nine edges in ten cross sites. One process holds all sites and
the coordinator. The run is short: every kind of step is in it, but few of each.
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from client_app.source import Source
from fedcore.data.nodes_example import generate_graph
from fedcore.data.partition import deal
from fedcore.settings import resolve
from trellis.local import LocalGrid, node_configs, run_locally

SITES = 10
EDGES_PER_NODE = 10
SHORT_RUN = {"task": "nodes", "rounds": 2, "classifier.hops": 2, "classifier.scorer-steps": 3}


def measure(nodes: int, threads: int) -> str:
    """Return a row of the table. Peak memory is the process's, so call this once in each."""
    whole = generate_graph(0, nodes, EDGES_PER_NODE * nodes, words=1024)
    sources = [Source(f"site-{i}", deal(whole, i, SITES, 10000, seed=0)) for i in range(SITES)]
    del whole
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        keys = SHORT_RUN | {"out": out, "pages": False, "device": "cpu", "threads": threads}
        run_locally(resolve(keys), LocalGrid(node_configs(SITES, sources)))
        summary = json.loads(Path(out, "summary.json").read_text())
    phases = summary["phases"]
    cells = [
        f"{nodes:,}",
        f"{EDGES_PER_NODE * nodes:,}",
        f"{time.perf_counter() - start:.0f} s",
        f"{phases['rounds']['seconds'] / SHORT_RUN['rounds']:.1f} s",
        f"{summary['neighbor_seconds'] / SHORT_RUN['classifier.hops']:.1f} s",
        f"{summary['neighbor_bytes'] / SHORT_RUN['classifier.hops'] / 1e6:.0f} MB",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB",
        f"{summary['metrics']['accuracy']:.1%}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    rows = []
    for nodes in arguments.nodes:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows.append(pool.submit(measure, nodes, arguments.threads).result())
    print("| Nodes | Edges | Run | A round | A score sum | Its bytes | Peak memory | Accuracy |")
    print("|---" * 8 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
