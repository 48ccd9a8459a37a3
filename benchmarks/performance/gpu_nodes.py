"""GFL-SAR's part of `gpu.py`, on generated graphs."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch.profiler import DeviceType

from benchmarks.performance.node_sites import PAPER, SCHEDULE, TunedSite, play_round
from benchmarks.references.gfl_sar import ReferenceSite
from fedcore.data.nodes_example import generate_graph
from fedcore.weights import flat_weights, load_flat_weights

TOLERANCE = 2e-3
TIMED_ROUNDS = 3
OPERATORS = 6
# Name: nodes, edges, feature columns and sites.
SIZES = {
    "Cora": (2708, 5278, 1433, 10),
    "Coauthor CS": (18333, 81894, 6805, 10),
    "100,000 nodes and 1,000,000 edges at one site": (100_000, 1_000_000, 1433, 1),
}


def main(device: torch.device) -> None:
    """Eager execution comes first, so that its figures are there even if recording fails."""
    differences = []
    for eager in (True, False):
        print(f"\n### {'Eager' if eager else 'Recorded, as in a run'}\n")
        differences += compare_with_cpu(device, eager)
        check_no_waiting(device, eager)
        time_rounds(device, eager)
    if not np.max(differences) < TOLERANCE:
        raise AssertionError(f"A difference is above {TOLERANCE}.")


def compare_with_cpu(device: torch.device, eager: bool) -> list[float]:
    """Dropout is off, because its random draws differ between devices."""
    print("| Network | Quantity | Relative difference from the CPU |\n|---|---|---|")
    whole, steady = generate_graph(0), replace(PAPER, dropout=0)
    sgd = replace(SCHEDULE, optimizer="sgd", learning_rate=0.05)
    cases = {
        "GFL-SAR, Adam": (steady, {"summed": False, "schedule": SCHEDULE}),
        "GFL-SAR on sums, FedProx": (steady, {"summed": True, "schedule": sgd, "proximal_mu": 1}),
        "GCN on sums": (replace(steady, network="gcn"), {"summed": True, "schedule": sgd}),
    }
    differences = []
    for name, (architecture, options) in cases.items():
        found, expected = (
            _quantities(TunedSite(whole, architecture, where, sites=2, eager=eager, **options))
            for where in (device, torch.device("cpu"))
        )
        for quantity, values in expected.items():
            differences.append(np.linalg.norm(found[quantity] - values) / np.linalg.norm(values))
            print(f"| {name} | {quantity} | {differences[-1]:.1e} |")
    return differences


def check_no_waiting(device: torch.device, eager: bool) -> None:
    if device.type != "cuda":
        print("\nWaiting is not checked: only a GPU can be waited for.\n")
        return
    site = TunedSite(generate_graph(0), PAPER, device, summed=True, eager=eager)
    play_round(site)  # the first builds what the others reuse
    torch.cuda.set_sync_debug_mode("error")
    try:
        site.predict()
        site.train()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    print("\nNeither evaluation nor a round's steps wait for the device.\n")


def time_rounds(device: torch.device, eager: bool) -> None:
    print("| A site's round, like | Reference | Trellis | Ratio |\n|---|---|---|---|")
    for name, site in _sites(device, eager):
        if device.type != "cuda" and SIZES[name][-1] == 1:
            continue  # timing this one takes a CPU ten minutes
        plain, tuned = _seconds(site.reference()), _seconds(site)
        print(f"| {name} | {plain * 1e3:.1f} ms | {tuned * 1e3:.1f} ms | {plain / tuned:.1f}x |")


def profile_rounds(device: torch.device) -> None:
    """Rounds are eager here: a recording runs the same kernels, but hides their operators."""
    clock = "self_device_time_total" if device.type == "cuda" else "self_cpu_time_total"
    print("| A site's round, like | Of | In operators | The largest |\n|---|---|---|---|")
    for name, ours in _sites(device, eager=True):
        for label, site in {"Reference": ours.reference(), "Trellis": ours}.items():
            play_round(site)
            with torch.profiler.profile() as profile:
                play_round(site)
            # A kernel is listed both by itself and under the operator that launched it.
            operators = (op for op in profile.key_averages() if op.device_type == DeviceType.CPU)
            spent = Counter({op.key: getattr(op, clock) for op in operators})
            shares = (f"{op} {us / spent.total():.0%}" for op, us in spent.most_common(OPERATORS))
            print(f"| {name} | {label} | {spent.total() / 1e3:.1f} ms | {', '.join(shares)} |")


def _sites(device: torch.device, eager: bool) -> Iterator[tuple[str, TunedSite]]:
    for name, (nodes, edges, words, sites) in SIZES.items():
        whole = generate_graph(0, nodes, edges, classes=7, words=words)
        yield name, TunedSite(whole, PAPER, device, summed=sites > 1, sites=sites, eager=eager)


def _quantities(site: TunedSite) -> dict[str, np.ndarray]:
    start = flat_weights(site.network)
    found = {"probabilities": site.predict().numpy(force=True)}
    losses = [play_round(site) for _ in range(2)]
    load_flat_weights(site.network, start)
    losses.append(play_round(site))
    found["losses of three rounds"] = np.array(losses)
    return found | {"probabilities after them": site.predict().numpy(force=True)}


def _seconds(site: TunedSite | ReferenceSite) -> float:
    marks = []
    for _ in range(TIMED_ROUNDS + 2):
        play_round(site)
        marks.append(time.perf_counter())
    return float(np.median(np.diff(marks[1:])))
