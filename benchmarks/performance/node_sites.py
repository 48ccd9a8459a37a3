"""One site's round in `task=nodes`, with no federation around it, and its reference."""

from functools import partial

import numpy as np
import torch

from benchmarks.references.gfl_sar import ReferenceSite
from fedcore.data.forms import Split
from fedcore.data.partition import WholeGraph, dirichlet_partition, random_split
from fedcore.nodes.architecture import Architecture, Schedule
from fedcore.nodes.classifier import build_network, predict, predictor
from fedcore.nodes.feature_sums import feature_terms, summed_view
from fedcore.nodes.graph import Graph, View
from fedcore.nodes.trainer import Trainer, label_targets

# The GPU script does without the libraries that settings need, so these are spelled out.
PAPER = Architecture("gfl-sar", hidden=32, heads=4, cycles=3, sia=True, arr=True, dropout=0.5)
SCHEDULE = Schedule("adam", learning_rate=0.01, weight_decay=5e-4, local_steps=3)


class TunedSite:
    """Site `index` of `sites`. With `summed` it sees what `features-2hop` would give it.

    With `eager` it replays no recording on a GPU.
    """

    def __init__(
        self,
        whole: WholeGraph,
        architecture: Architecture,
        device: torch.device,
        *,
        summed: bool,
        sites: int = 10,
        index: int = 0,
        schedule: Schedule = SCHEDULE,
        proximal_mu: float = 0,
        eager: bool = False,
    ) -> None:
        own = np.flatnonzero(dirichlet_partition(whole.labels, sites, 10000, seed=0) == index)
        self.labels = whole.labels[own]
        self.trains = np.flatnonzero(random_split(len(whole.labels), seed=0)[own] == Split.TRAIN)
        self.schedule = schedule
        view = _two_hop_view(whole, own) if summed else _own_view(whole, own)
        classes = int(whole.labels.max()) + 1
        self.view = view
        self.network = build_network(view.inputs, classes, architecture, seed=0).to(device)
        self.graph = Graph.of(view, device)
        targets = label_targets(self.labels, self.trains, classes)
        trainer = Trainer(self.network, view, self.graph, targets, schedule, proximal_mu)
        self.train = trainer.eager_round if eager else trainer.train
        arguments = self.network, self.graph, len(own)
        self.predict = partial(predict, *arguments) if eager else predictor(*arguments)

    def reference(self) -> ReferenceSite:
        return ReferenceSite(
            self.network, self.view, self.labels, self.trains, self.schedule, self.graph.device
        )


def play_round(site: TunedSite | ReferenceSite) -> float:
    """Evaluate and train, and fetch both results from the device as a real site must."""
    site.predict().cpu()
    return site.train().item()


def _own_view(whole: WholeGraph, own: np.ndarray) -> View:
    return View(whole.indicators[own], whole.adjacency[own][:, own].astype(np.float32))


def _two_hop_view(whole: WholeGraph, own: np.ndarray) -> View:
    adjacency = whole.adjacency.astype(np.float32)
    known = np.concatenate([own, np.setdiff1d(adjacency[own].indices, own)])
    edges = adjacency[known][:, known].tocoo()
    edges.data[np.minimum(edges.row, edges.col) >= len(own)] = 0
    edges.eliminate_zeros()
    return summed_view(feature_terms(whole.indicators, adjacency)[known], edges.tocsr())
