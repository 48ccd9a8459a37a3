"""One site's training and evaluation of the network. Graphs are chosen by their indices."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch

from fedcore import weights
from fedcore.anomaly.architecture import Schedule
from fedcore.anomaly.batches import Batch, Graphs
from fedcore.anomaly.blocks import even_runs
from fedcore.anomaly.embedding import anchored_readouts, client_embedding, noised_embedding
from fedcore.anomaly.network import Network
from fedcore.anomaly.reconstruction import STATISTICS
from fedcore.anomaly.steps import Stepper
from fedcore.arrays import Arrays, FloatArray, IntArray
from fedcore.errors import DataError

EVALUATION_NODES = {"cpu": 2**12, "cuda": 2**17}
# An anchored embedding describes a random sample of at most this many graphs.
EMBEDDED_GRAPHS = 256


class Evaluation(NamedTuple):
    """What the network makes of some graphs and of their nodes, in the order asked for."""

    statistics: FloatArray  # [graphs, 4]: see `reconstruction.STATISTICS`
    score: FloatArray  # [graphs]: Eq. 6
    readout: FloatArray  # [graphs, hidden]: the mean of Z
    feature_error: FloatArray  # [nodes]: Eq. 4
    edge_error: FloatArray  # [nodes]: the mean of the node's row of Eq. 5
    gate: FloatArray  # [nodes]: Eq. 7. An error times this is the node's term in the mean.
    # Of the masked decoder. Edges are in the order of `Graphs.edge_rows`.
    misfit: FloatArray  # [graphs]: the root mean square of its z-scores
    node_guesses: FloatArray  # [nodes, numbers, 3]: see `masking.Guesses`
    edge_guesses: FloatArray  # [edges, edge numbers, 3]


class Trainer:
    """A network, its optimiser, and the batches of `graphs` that it has used, on one device.

    Training draws on PyTorch's global generator. Evaluation draws on nothing, and what it gives
    for a graph does not depend on the other graphs.
    """

    def __init__(
        self,
        network: Network,
        graphs: Graphs,
        schedule: Schedule,
        device: torch.device,
        *,
        structure_only: bool = False,
    ) -> None:
        self.network = network.to(device)
        self.graphs = graphs
        self.schedule = schedule
        self.device = device
        self.shared = network.shared(structure_only=structure_only)
        self.stepper = Stepper(self.network, self.shared, schedule.learning_rate)
        self.graphs_in_round = 0  # how many the last loss is over
        self._batches: dict[bytes, Batch] = {}
        self._anchored: dict[bytes, FloatArray] = {}

    def train(self, indices: IntArray, proximal_mu: float = 0, steps: int | None = None) -> float:
        """Train one round, or only so many `steps`, on these graphs. Return their mean loss.

        FedProx adds `proximal_mu` / 2 times the squared distance from the round's first weights.
        """
        runs = self.training_runs(indices)
        epochs = (torch.randperm(len(runs)).tolist() for _ in range(self.schedule.epochs))
        order = list(islice(chain.from_iterable(epochs), steps or self.schedule.max_steps))
        self.graphs_in_round = sum(len(runs[run]) for run in set(order))
        self.stepper.begin_round()
        losses = [
            self.stepper.step(runs[run].tobytes(), self._batch(runs[run]), proximal_mu)
            for run in order
        ]
        return torch.cat(losses).mean().item()

    def training_runs(self, indices: IntArray) -> list[IntArray]:
        """Deal the graphs into batches, the same way in every round."""
        shuffled = _shuffled(indices)
        loads = np.full(len(shuffled), 1 / self.schedule.batch_graphs)
        if self.schedule.batch_nodes is not None:
            loads = np.maximum(loads, self.graphs.sizes[shuffled] / self.schedule.batch_nodes)
        return even_runs(shuffled, loads)

    @torch.no_grad()
    def evaluate(self, indices: IntArray, *, keep: bool = True) -> Evaluation:
        """Reconstruct these graphs. Unless they will be asked for again, do not `keep` them."""
        self.network.eval()
        shapes = [(0, len(STATISTICS)), (0,), (0, self.network.architecture.hidden), *[(0,)] * 3]
        masked, widths = self.network.masked, self.graphs.widths
        shapes += [(0,)]
        shapes += [
            (0, width if masked else 0, 3) for width in (widths.numbers, widths.edge_numbers)
        ]
        parts = [[torch.empty(shape, device=self.device) for shape in shapes]]
        for batch in self._in_order(indices, keep):
            statistics, loss, z, *by_node = self.network(batch)
            guesses = masked.judge(batch) if masked else parts[0][-3:]
            parts.append([statistics, loss, batch.mean(z), *by_node, *guesses])
        return Evaluation(*(torch.cat(part).numpy(force=True) for part in zip(*parts, strict=True)))

    def embedding(self, indices: IntArray, *, anchored: bool = True, seed: int = 0) -> FloatArray:
        """Return Eq. 9 of these graphs: from the anchor that all sites have in common, or, as
        published, from the network as trained. The first has noise from `seed`."""
        if not anchored:
            return client_embedding(self.evaluate(_shuffled(indices)).readout)
        sample = _shuffled(indices)[:EMBEDDED_GRAPHS]
        if (key := sample.tobytes()) not in self._anchored:
            self._anchored[key] = anchored_readouts(self.network, self._in_order(sample, False))
        return noised_embedding(self._anchored[key], seed)

    def weights(self) -> FloatArray:
        """Return the shared weights as one flat array."""
        return weights.flat_weights(self.shared)

    def load_weights(self, flat: FloatArray) -> None:
        """Replace the shared weights. The gate, Adam and BatchNorm's statistics stay."""
        weights.load_flat_weights(self.shared, flat)

    def state(self) -> Arrays:
        """Return all that training has changed, under names that start `network.` or `adam.`."""
        network = weights.module_state(self.network, "network.")
        return network | weights.module_state(self.stepper.adam, "adam.")

    def restore(self, state: Arrays) -> None:
        """Undo `state`, ignoring any other arrays."""
        weights.load_module_state(self.network, state, "network.")
        weights.load_module_state(self.stepper.adam, state, "adam.")

    def _in_order(self, indices: IntArray, keep: bool) -> Iterator[Batch]:
        loads = self.graphs.sizes[indices] / EVALUATION_NODES[self.device.type]
        for run in even_runs(np.asarray(indices, np.int64), loads):
            yield self._batch(run) if keep else self.graphs.batch(run, self.device)

    def _batch(self, run: IntArray) -> Batch:
        key = run.tobytes()
        if key not in self._batches:
            self._batches[key] = self.graphs.batch(run, self.device)
        return self._batches[key]


def _shuffled(indices: IntArray) -> IntArray:
    """Mix training graphs, which often come sorted, in an order that depends on nothing else."""
    if len(indices) == 0:
        raise DataError("There is no graph to train on. Mark some normal graphs as split=train.")
    return np.random.default_rng(0).permutation(np.asarray(indices, np.int64))
