"""Time a default run of `task=nodes` on generated transactions at 4 sites, at several sizes.

    python -m benchmarks.performance.nodes_scale [--accounts 20000 200000 2000000]

There are ten transactions an account, and one account in a hundred launders money. Accounts are
dealt out at random, so three transactions in four cross sites. The run is encrypted and writes its
pages. The sites' data is handed over in memory; `reading.py` times files.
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
from fedcore.data.partition import deal
from fedcore.data.transactions_example import generate_transactions
from fedcore.settings import resolve
from trellis.local import LocalGrid, node_configs, run_locally

SITES = 4
TRANSFERS = 10
COLUMNS = ["Accounts", "Run", "CPU time", "Peak memory", "Sent", "Average precision", "Alone"]


def measure(accounts: int) -> str:
    """Return a row of the table. Peak memory is the process's, so call this once in each."""
    whole = generate_transactions(0, accounts, laundering=0.01, transfers=TRANSFERS)
    sources = [Source(f"site-{i}", deal(whole, i, SITES, 10000, seed=0)) for i in range(SITES)]
    del whole
    start, cpu_start = time.perf_counter(), time.process_time()
    with tempfile.TemporaryDirectory() as out:
        settings = resolve({"task": "nodes", "out": out, "device": "cpu"})
        run_locally(settings, LocalGrid(node_configs(SITES, sources)))
        summary = json.loads(Path(out, "summary.json").read_text())
    metrics = summary["metrics"]
    cells = [
        f"{accounts:,}",
        f"{time.perf_counter() - start:.0f} s",
        f"{time.process_time() - cpu_start:.0f} s",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB",
        f"{summary['bytes_up'] / 1e6:,.0f} MB",
        f"{100 * metrics['average_precision']:.1f}",
        f"{100 * metrics['average_precision_alone']:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, nargs="+", default=[20_000, 200_000, 2_000_000])
    rows = []
    for accounts in parser.parse_args().accounts:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows.append(pool.submit(measure, accounts).result())
    print(f"| {' | '.join(COLUMNS)} |", "|---" * len(COLUMNS) + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
