"""FedCIGAR's parts of `gpu.py`, on graphs shaped like those of three benchmarks."""

import time
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.performance.anomaly_sites import TunedSite, random_graphs
from benchmarks.references.fedcigar import ReferenceSite
from fedcore.anomaly.architecture import Architecture, Schedule
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.blocks import offsets
from fedcore.anomaly.steps import USES_BEFORE_RECORDING
from fedcore.arrays import IntArray
from fedcore.data.forms import Encoded

CPU = torch.device("cpu")
TOLERANCE = 2e-3
TIMED_ROUNDS = 3

# Settings need libraries that this script does without, so it spells its networks out.
PAPER = Architecture(
    hidden=32,
    encoder_layers=5,
    decoder_layers=2,
    activation="sigmoid",
    batch_norm=True,
    dropout=0.25,
    structure=True,
    degree_bins=32,
    walk_steps=32,
    density_prior=False,
    gate="paper",
    gate_layers=3,
    tau=1,
    alpha=0.5,
    beta=1,
    exact_nodes=8192,
    masking=False,
)
SMALL = replace(
    PAPER,
    encoder_layers=2,
    decoder_layers=1,
    activation="tanh",
    batch_norm=False,
    dropout=0,
    density_prior=True,
    gate="balanced",
    exact_nodes=256,
)
SCHEDULE = Schedule(
    learning_rate=1e-3, epochs=1, max_steps=None, tolerance=None, batch_graphs=64, batch_nodes=None
)


class Case(NamedTuple):
    """One site's data, and the authors' network for it."""

    graphs: int
    typical_nodes: int
    degree: float
    labels: int
    architecture: Architecture
    epochs: int = 1


CASES = {
    "AIDS": Case(96, 33, 2.2, 38, replace(PAPER, hidden=64, encoder_layers=10, decoder_layers=5)),
    "IMDB-BINARY": Case(120, 18, 16, 32, replace(PAPER, hidden=128, encoder_layers=2), epochs=2),
    "DD": Case(207, 300, 5.4, 89, PAPER),
}


# The exact pair loss, and its estimate. Neither has dropout, whose draws differ between devices.
CHECKED = {
    "as published": Case(40, 30, 3, 8, replace(PAPER, dropout=0)),
    "small, with estimates": Case(12, 220, 5, 8, SMALL),
}


@cache
def site_arguments(case: Case) -> tuple[Graphs, IntArray, IntArray, Schedule]:
    """Return graphs, the two thirds that a site trains on, those it tests, and its schedule."""
    spread = np.random.default_rng(0).lognormal(0, 0.55, case.graphs)
    sizes = np.ceil(case.typical_nodes * spread).astype(np.int64)
    adjacency, labels = random_graphs(sizes, case.degree, case.labels, seed=0)
    features = Encoded(labels, np.empty((sizes.sum(), 0), np.float32))
    graphs = Graphs(offsets(sizes), np.stack(adjacency.nonzero()), features, case.architecture)
    train, test = np.split(np.arange(case.graphs), [case.graphs * 2 // 3])
    return graphs, train, test, replace(SCHEDULE, epochs=case.epochs)


def tuned_site(case: Case, device: torch.device, *, records: bool = False) -> TunedSite:
    site = TunedSite(*site_arguments(case), device)
    site.trainer.stepper.records &= records
    return site


def compare_with_cpu(device: torch.device, *, records: bool) -> None:
    print("| Network | Quantity | Relative difference from the CPU |\n|---|---|---|")
    differences = []
    for name, case in CHECKED.items():
        found = _quantities(tuned_site(case, device, records=records))
        for quantity, values in _quantities(tuned_site(case, CPU)).items():
            differences.append(np.linalg.norm(found[quantity] - values) / np.linalg.norm(values))
            print(f"| {name} | {quantity} | {differences[-1]:.1e} |")
    if not np.max(differences) < TOLERANCE:
        raise AssertionError(f"A difference is above {TOLERANCE}.")


def _quantities(site: TunedSite) -> dict[str, np.ndarray]:
    """Train two batches by turns, for long enough that each is recorded and then replayed."""
    trainer, halves = site.trainer, np.array_split(site.train, 2)
    _, gradients = trainer.stepper.gradients(trainer.graphs.batch(site.train, trainer.device), 0)
    found = {
        "gradients": torch.cat([gradient.flatten() for gradient in gradients]).numpy(force=True),
        "statistics": trainer.evaluate(site.test).statistics,
        "embedding": trainer.embedding(site.train),
    }
    state, flat, losses = trainer.state(), trainer.weights(), []
    for proximal_mu in (0.01, 0, 0.01):
        trainer.restore(state)
        losses += [trainer.train(half, proximal_mu) for half in halves * 4]
        trainer.load_weights(flat)
        losses += [trainer.train(half, proximal_mu) for half in halves]
    found["losses, with FedProx and restores"] = np.array(losses)
    return found | {"Adam's steps": trainer.state()["adam.steps"]}


def check_no_waiting(device: torch.device) -> None:
    if device.type != "cuda":
        print("Not checked: only a GPU can be waited for.")
        return
    for name, case in (CHECKED | {"with dropout": CASES["AIDS"]}).items():
        site = tuned_site(case, device)
        stepper, batch = site.trainer.stepper, site.trainer.graphs.batch(site.train, device)
        torch.cuda.set_sync_debug_mode("error")
        try:
            stepper.begin_round()
            stepper.step(b"", batch, 0.01)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        print(f"- {name}: a step never waits for the device")


def time_rounds(device: torch.device, *, records: bool) -> None:
    print("| A site's round, like | Reference | Trellis | Ratio |\n|---|---|---|---|")
    for name, case in CASES.items():
        plain = _reference_seconds(case, device)
        tuned = _seconds(tuned_site(case, device, records=records), USES_BEFORE_RECORDING + 1)
        print(f"| {name} | {plain * 1e3:.1f} ms | {tuned * 1e3:.1f} ms | {plain / tuned:.1f}x |")


@cache
def _reference_seconds(case: Case, device: torch.device) -> float:
    return _seconds(ReferenceSite(*site_arguments(case), device), warm_ups=1)


def _seconds(site: TunedSite | ReferenceSite, warm_ups: int) -> float:
    """Return the median time of a round. Each begins by fetching scores, and so waits for
    whatever the round before left running."""
    marks = []
    for _ in range(warm_ups + TIMED_ROUNDS + 1):
        site.round()
        marks.append(time.perf_counter())
    return float(np.median(np.diff(marks[warm_ups:])))


EAGER_PARTS = {
    "FedCIGAR beside the CPU": partial(compare_with_cpu, records=False),
    "FedCIGAR waits for nothing": check_no_waiting,
    "FedCIGAR at the authors' sizes, kernel by kernel": partial(time_rounds, records=False),
}
RECORDED_PARTS = {
    "FedCIGAR's recorded steps beside the CPU": partial(compare_with_cpu, records=True),
    "FedCIGAR at the authors' sizes, recorded": partial(time_rounds, records=True),
}
