"""Time a round on Cora beside GFL-SAR on stock layers, and beside FedGCN.

    python -m benchmarks.performance.nodes_speed

A round is an evaluation and three steps at each of 10 sites, on one thread, with no federation.
"""

import statistics
import time
from dataclasses import replace

import torch

from benchmarks.performance.node_sites import PAPER, SCHEDULE, TunedSite, play_round
from benchmarks.references.gfl_sar import ReferenceSite
from fedcore.data.node_benchmarks import load_graph
from fedcore.settings import resolve

SITES = 10
REPEATS = 5
Sites = list[TunedSite] | list[ReferenceSite]


def round_seconds(*contenders: Sites) -> list[float]:
    """Return each one's median CPU time for a round. They take turns, so they share any noise."""
    seconds: list[list[float]] = [[] for _ in contenders]
    for _ in range(REPEATS + 1):
        for taken, sites in zip(seconds, contenders, strict=True):
            start = time.process_time()
            for site in sites:
                play_round(site)
            taken.append(time.process_time() - start)
    return [statistics.median(taken[1:]) for taken in seconds]


def peak_megabytes(site: TunedSite | ReferenceSite) -> float:
    """Return the most tensor memory that a round allocates on top of the site's data."""
    with torch.profiler.profile(profile_memory=True) as profile:
        play_round(site)
    events = profile.profiler.kineto_results.events()
    changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
    return torch.tensor([size for _, size in changes]).cumsum(0).max().item() / 1e6


def main() -> None:
    torch.set_num_threads(1)
    settings = resolve({"task": "nodes"})
    cora, cpu = load_graph("Cora", settings.data_root), torch.device("cpu")
    sgd = replace(SCHEDULE, optimizer="sgd", learning_rate=0.5)
    cases = {
        "GFL-SAR, paper's size, 2-hop sums": (PAPER, SCHEDULE, True),
        "GFL-SAR, default size, 2-hop sums": (settings.classifier.architecture(), SCHEDULE, True),
        "GFL-SAR, default size, own nodes": (settings.classifier.architecture(), SCHEDULE, False),
        "FedGCN, 32 units": (replace(PAPER, network="gcn"), sgd, True),
        "FedGCN, 16 units": (replace(PAPER, network="gcn", hidden=16), sgd, True),
    }
    print("| Round on Cora | Trellis | Stock layers | Ratio | Peak MB a site | Stock layers |")
    print("|---|---|---|---|---|---|")
    for name, (architecture, schedule, summed) in cases.items():
        sites = [
            TunedSite(cora, architecture, cpu, summed=summed, index=index, schedule=schedule)
            for index in range(SITES)
        ]
        if architecture.network == "gcn":
            (ours,) = round_seconds(sites)
            print(f"| {name} | {ours * 1e3:.0f} ms | | | {peak_megabytes(sites[0]):.1f} | |")
            continue
        references = [site.reference() for site in sites]
        ours, stock = round_seconds(sites, references)
        memory = " | ".join(f"{peak_megabytes(each[0]):.1f}" for each in (sites, references))
        times = f"{ours * 1e3:.0f} ms | {stock * 1e3:.0f} ms | {stock / ours:.1f}x"
        print(f"| {name} | {times} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
