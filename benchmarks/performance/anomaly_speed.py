"""Time FedCIGAR's rounds and its structure encoding beside the plain reference, on one thread.

    python -m benchmarks.performance.anomaly_speed [DATASET ...]

A round is all sites' work, one after another: each scores its test graphs, then trains.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import trellis
from benchmarks.performance.anomaly_sites import TunedSite
from benchmarks.references import fedcigar as reference
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.blocks import diagonal_blocks, offsets
from fedcore.anomaly.structure import walk_encoding
from fedcore.data import tu_benchmarks
from fedcore.data.schema import Outline, agree
from fedcore.layers import normalized_adjacency
from fedcore.settings import resolve

# How many rounds of each kind are timed: few where one takes long.
REPEATS = {"AIDS": 5, "IMDB-BINARY": 5, "DD": 2, "MOLECULES": 1}
WALK_STEPS = 32
WALK_STRIDE = 3  # on all of DD the reference takes over a minute
CPU = torch.device("cpu")


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def published_rounds(name: str) -> tuple[float, float]:
    """Return the seconds of a round at the authors' sizes: the reference's, then Trellis's."""
    settings, sites = resolve({"preset": "fedcigar-paper", "dataset": name}), []
    count = tu_benchmarks.default_sites(name)
    for index in range(count):
        _, data = tu_benchmarks.load_site(
            name, index, count, seed=0, root=settings.data_root, normal_class=0
        )
        outline = Outline.of(data)
        features = agree(outline, [outline]).encode(data.features)
        graphs = Graphs(data.ptr, data.edge_index, features, settings.network.architecture())
        train, test = np.flatnonzero(data.trains), np.flatnonzero(~data.trains)
        arguments = graphs, train, test, settings.network.schedule(), CPU
        sites.append((reference.ReferenceSite(*arguments), TunedSite(*arguments)))

    # Trellis makes its batches in the first round. The reference has only its libraries to warm.
    for site in [sites[0][0], *(tuned for _, tuned in sites)]:
        site.round()
    times = [
        np.sum([[seconds(site.round) for site in pair] for pair in sites], axis=0)
        for _ in range(REPEATS.get(name, 1))
    ]
    plain, tuned = map(median, zip(*times, strict=True))
    return plain, tuned


def default_round(name: str) -> float:
    """Return the mean seconds by the clock of an encrypted round, after the first."""
    with tempfile.TemporaryDirectory() as out:
        settings = {"dataset": name, "device": "cpu", "pages": False}
        history = trellis.run(settings=settings, out=Path(out) / "run").history
    return mean(row["seconds"] for row in history[1:])


def structure_rows() -> Iterator[tuple[str, float, float]]:
    settings = resolve({})
    ptr, adjacency, *_ = tu_benchmarks.load_collection("DD", settings.data_root)
    graphs = np.arange(0, len(ptr) - 1, WALK_STRIDE)
    _, adjacency = diagonal_blocks(adjacency.astype(np.float32), ptr, graphs)
    ptr = offsets(np.diff(ptr)[graphs])
    blocks = [adjacency[a:b, a:b] for a, b in pairwise(ptr)]
    plain = seconds(lambda: [reference.walk_encoding(block, WALK_STEPS) for block in blocks])

    def encode(exact_nodes: int) -> None:
        walk_encoding(normalized_adjacency(adjacency), ptr, WALK_STEPS, exact_nodes)

    limits = {"exact": np.diff(ptr).max(), "default": settings.network.exact_nodes}
    for kind, limit in limits.items():
        work = (
            f"Structure encoding of one in {WALK_STRIDE} graphs of DD, {WALK_STEPS} steps, {kind}"
        )
        yield work, plain, seconds(partial(encode, limit))


def rows(names: list[str]) -> Iterator[tuple[str, float, float]]:
    """Yield the work, the reference's seconds and Trellis's."""
    for name in names:
        plain, tuned = published_rounds(name)
        yield f"{name}: a round at the authors' sizes", plain, tuned
        yield f"{name}: a default round, encrypted", plain, default_round(name)
    if "DD" in names:
        yield from structure_rows()


def main(names: list[str]) -> None:
    logging.getLogger("trellis").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    print("| Work | Reference | Trellis | Ratio |\n|---|---|---|---|")
    with threadpool_limits(1):
        for work, plain, tuned in rows(names):
            print(f"| {work} | {plain:.2f} s | {tuned:.3f} s | {plain / tuned:.1f}x |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(REPEATS))
