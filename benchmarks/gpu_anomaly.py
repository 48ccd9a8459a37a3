"""FedCIGAR's parts of `benchmarks.gpu`, on graphs shaped like those of three benchmarks."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.anomaly_sites import TunedSite, random_graphs
from benchmarks.references.fedcigar import ReferenceSite
from fedcore.anomaly.architecture import Architecture, Schedule
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.blocks import offsets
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
SCHEDULE = Schedule(learning_rate=1e-3, epochs=1, max_steps=None, batch_graphs=64, batch_nodes=None)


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


def build(case: Case, kind: type, device: torch.device) -> TunedSite | ReferenceSite:
    """Return a site of this `kind` that trains on two thirds of its graphs and tests the rest."""
    spread = np.random.default_rng(0).lognormal(0, 0.55, case.graphs)
    sizes = np.ceil(case.typical_nodes * spread).astype(np.int64)
    adjacency, labels = random_graphs(sizes, case.degree, case.labels, seed=0)
    features = Encoded(labels, np.empty((sizes.sum(), 0), np.float32))
    graphs = Graphs(offsets(sizes), np.stack(adjacency.nonzero()), features, case.architecture)
    train, test = np.split(np.arange(case.graphs), [case.graphs * 2 // 3])
    return kind(graphs, train, test, replace(SCHEDULE, epochs=case.epochs), device)


def checked_cases() -> dict[str, Case]:
    """Return a case for the exact pair loss, and one for its estimate. Neither has dropout,
    whose random draws differ between devices."""
    return {
        "as published": Case(40, 30, 3, 8, replace(PAPER, dropout=0)),
        "small, with estimates": Case(24, 200, 5, 8, SMALL),
    }


def compare_with_cpu(device: torch.device) -> None:
    print("| Network | Quantity | Relative difference from the CPU |\n|---|---|---|")
    differences = []
    for name, case in checked_cases().items():
        found, expected = (_quantities(build(case, TunedSite, where)) for where in (device, CPU))
        for quantity, values in expected.items():
            differences.append(np.linalg.norm(found[quantity] - values) / np.linalg.norm(values))
            print(f"| {name} | {quantity} | {differences[-1]:.1e} |")
    if not np.max(differences) < TOLERANCE:
        raise AssertionError(f"A difference is above {TOLERANCE}.")


def _quantities(site: TunedSite) -> dict[str, np.ndarray]:
    trainer = site.trainer
    found = {
        "statistics": trainer.evaluate(site.test).statistics,
        "embedding": trainer.embedding(site.train),
    }
    trainer.train(site.train)  # one step
    gradients = [weight.grad.flatten() for weight in trainer.network.parameters()]
    found["gradients"] = torch.cat(gradients).numpy(force=True)
    losses = [trainer.train(site.train, proximal_mu=0.01) for _ in range(3)]
    state, flat = trainer.state(), trainer.weights()
    losses += [trainer.train(site.train) for _ in range(3)]
    trainer.restore(state)
    trainer.load_weights(flat)
    losses += [trainer.train(site.train) for _ in range(3)]
    return found | {"losses, with FedProx and a restore": np.array(losses)}


def check_no_waiting(device: torch.device) -> None:
    if device.type != "cuda":
        print("Not checked: only a GPU can be waited for.")
        return
    for name, case in (checked_cases() | {"with dropout": CASES["AIDS"]}).items():
        site = build(case, TunedSite, device)
        batch = site.trainer.graphs.batch(site.train, device)
        start = [weight.detach().clone() for weight in site.trainer.shared.parameters()]
        site.trainer.step(batch, 0.01, start)  # the first sets Adam up
        torch.cuda.set_sync_debug_mode("error")
        try:
            site.trainer.step(batch, 0.01, start)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        print(f"- {name}: a step never waits for the device")


def time_rounds(device: torch.device) -> None:
    print("| A site's round, like | Reference | Trellis | Ratio |\n|---|---|---|---|")
    for name, case in CASES.items():
        plain, tuned = (_seconds(build(case, kind, device)) for kind in (ReferenceSite, TunedSite))
        print(f"| {name} | {plain * 1e3:.1f} ms | {tuned * 1e3:.1f} ms | {plain / tuned:.1f}x |")


def _seconds(site: TunedSite | ReferenceSite) -> float:
    """Return the median time of a round after the first. Each begins by fetching scores, and so
    waits for whatever the round before left running."""
    marks = []
    for _ in range(TIMED_ROUNDS + 2):
        site.round()
        marks.append(time.perf_counter())
    return float(np.median(np.diff(marks[1:])))


PARTS = {
    "FedCIGAR: agreement with the CPU": compare_with_cpu,
    "FedCIGAR: no waiting on the host": check_no_waiting,
    "FedCIGAR: speed at the authors' sizes": time_rounds,
}
