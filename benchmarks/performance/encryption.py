"""What encrypted sums cost, beside FedGraph's protocol and beside bare SEAL calls.

    python -m benchmarks.performance.encryption [--skip-matrix]

Times are CPU seconds on one thread, for all sites and the coordinator together.
"""

import argparse
import logging
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import trellis
from benchmarks.references import fedgraph
from benchmarks.references.bare_seal import BareAverage
from fedcore.data.forms import Split
from fedcore.data.node_benchmarks import load_graph
from fedcore.data.partition import dirichlet_partition, random_split
from fedcore.secure.fixed_point import open_average, seal_share
from fedcore.secure.keys import RunKey
from fedcore.secure.sums import RunningSum, Vault
from fedcore.settings import resolve

SITES = 10
HIDDEN = 16
WEIGHTS = 100_000
CORA = {"task": "nodes", "dataset": "Cora", "sites": SITES, "pages": False}
GCN = {"classifier.network": "gcn", "classifier.hidden": HIDDEN}
ROUNDS = 100
REPEATS = 15

Outcome = TypeVar("Outcome")


class Row(NamedTuple):
    work: str
    ours: str
    baseline: str
    result: str

    def __str__(self) -> str:
        return f"| {' | '.join(self)} |"


def saving(work: str, ours: float, baseline: float, unit: str) -> Row:
    return Row(work, f"{ours:.4g} {unit}", f"{baseline:.4g} {unit}", f"{baseline / ours:.1f}x less")


def timed(work: Callable[[], Outcome]) -> tuple[float, Outcome]:
    start = time.process_time()
    outcome = work()
    return time.process_time() - start, outcome


def run_on_cora(**settings: Any) -> tuple[float, trellis.Result]:
    with tempfile.TemporaryDirectory() as folder:
        return timed(lambda: trellis.run(settings=CORA | settings, out=folder))


def averaging() -> Iterator[Row]:
    """Seal, add and open 100,000 weights at each site."""
    vault, bare = Vault(RunKey.generate(), encrypt=True), BareAverage()
    weights = np.random.default_rng(0).standard_normal((SITES, WEIGHTS), np.float32)

    def average() -> tuple[bytes, bytes]:
        running = RunningSum(vault.key.fingerprint)
        for own in weights:
            running.add(term := seal_share(vault, own, 1 / SITES))
        total = running.total()
        for _ in weights:
            open_average(vault, total, 1)
        return term, total

    term, total = average()
    size = (len(term) + len(total)) / WEIGHTS
    yield Row("Bytes a weight", f"{size:.2f}", "8 as float32", "")

    count = len(vault.read(term).blocks)
    baselines = {
        "SEAL's calls alone": lambda: bare.calls_alone(SITES, count),
        "SEAL's calls from and to arrays and bytes": lambda: bare.with_conversions(SITES, count),
    }
    for name, baseline in baselines.items():
        pairs = [(timed(average)[0], timed(baseline)[0]) for _ in range(REPEATS)]
        ours, theirs = (f"{statistics.median(each):.3f} s" for each in zip(*pairs, strict=True))
        ratio = statistics.median(first / second for first, second in pairs)
        work = f"Averaging, beside {name}"
        yield Row(work, ours, theirs, f"{ratio:.2f}x the time")


def score_sums() -> Iterator[Row]:
    summary = run_on_cora(rounds=1)[1].summary
    size = summary["neighbor_bytes"] / summary["phases"]["neighbor sums"]["exchanges"] / 1e6
    yield Row("One exchange of score sums", f"{size:.2f} MB", "", "")


def fedgcn(skip_matrix: bool) -> Iterator[Row]:
    """Our times are differences between whole runs, so they include routing and checkpoints."""
    settings = resolve(CORA)
    graph = load_graph("Cora", settings.data_root)
    adjacency, x = graph.adjacency.astype(np.float32), graph.indicators
    owner = dirichlet_partition(graph.labels, SITES, settings.dirichlet_beta, settings.seed)
    without_sums, _ = run_on_cora(neighbors="none", rounds=1, **GCN)
    one_round, _ = run_on_cora(neighbors="features-2hop", rounds=1, **GCN)
    more_rounds, result = run_on_cora(neighbors="features-2hop", rounds=1 + ROUNDS, **GCN)

    channel = fedgraph.Channel()
    trains = random_split(len(owner), settings.seed) == Split.TRAIN
    sites = [
        fedgraph.build_site(adjacency, x, graph.labels, owner == site, trains, HIDDEN)
        for site in range(SITES)
    ]
    rounds = [timed(lambda: fedgraph.run_round(channel, sites))[0] for _ in range(REPEATS)]
    seconds = (more_rounds - one_round) / ROUNDS
    size = result.history[-1]["bytes_up"] + result.history[-1]["bytes_down"]
    yield saving("A GCN round: time", seconds, statistics.median(rounds), "s")
    yield saving("A GCN round: bytes", size / 1e6, channel.bytes / REPEATS / 1e6, "MB")
    if skip_matrix:
        return

    channel = fedgraph.Channel()
    seconds, sums = timed(lambda: fedgraph.sum_features(channel, adjacency, x, owner))
    np.testing.assert_allclose(sums, (adjacency @ x + x).toarray(), atol=1e-3)
    size = result.summary["neighbor_bytes"]
    yield saving("2-hop feature sums: time", one_round - without_sums, seconds, "s")
    yield saving("2-hop feature sums: bytes", size / 1e6, channel.bytes / 1e6, "MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--skip-matrix", action="store_true", help="leave out the feature sums' slow baseline"
    )
    skip_matrix = parser.parse_args().skip_matrix
    logging.getLogger("trellis").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    threadpool_limits(1)
    print(f"| Work, {SITES} sites | Trellis | Baseline | Result |\n{'|---' * 4}|")
    for rows in (averaging(), score_sums(), fedgcn(skip_matrix)):
        for row in rows:
            print(row, flush=True)


if __name__ == "__main__":
    main()
