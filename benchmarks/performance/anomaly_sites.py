"""What the FedCIGAR benchmarks share: generated graphs, and a round of the tuned path."""

import numpy as np
import torch
from scipy.sparse import csr_array

from fedcore.anomaly.architecture import Schedule
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.blocks import positions
from fedcore.anomaly.network import Network
from fedcore.anomaly.trainer import Trainer
from fedcore.arrays import IntArray

# Links are mostly local, as in molecules and proteins: they span at most this many places.
REACH = 12


def random_graphs(
    sizes: IntArray, degree: float, labels: int, seed: int
) -> tuple[csr_array, csr_array]:
    """Return the adjacency and one-hot node labels of chains with extra links, as one graph."""
    random, nodes = np.random.default_rng(seed), int(sizes.sum())
    extra = random.integers(nodes, size=round(nodes * (degree / 2 - 1)))
    source = np.concatenate([np.arange(nodes), extra])
    span = np.concatenate([np.ones(nodes, int), random.integers(2, REACH, len(extra))])
    inside = span <= positions(sizes)[source]
    ends = source[inside], (source - span)[inside]
    lower = csr_array((np.ones(inside.sum(), bool), ends), shape=(nodes, nodes))
    one_hot = np.ones(nodes, np.float32), random.integers(labels, size=nodes), np.arange(nodes + 1)
    return lower + lower.T, csr_array(one_hot, shape=(nodes, labels))


class TunedSite:
    """The counterpart of `references.fedcigar.ReferenceSite`."""

    def __init__(
        self,
        graphs: Graphs,
        train: IntArray,
        test: IntArray,
        schedule: Schedule,
        device: torch.device,
    ) -> None:
        network = Network(graphs.architecture, graphs.widths, seed=0, common_schema=True)
        self.trainer = Trainer(network, graphs, schedule, device)
        self.train, self.test = train, test

    def round(self) -> list[float]:
        """Score the test graphs, then train. Return the scores."""
        scores = self.trainer.evaluate(self.test).score
        self.trainer.train(self.train)
        return scores.tolist()
