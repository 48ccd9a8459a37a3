"""A site's local steps (Eq. 12 and 13). Averaging (Eq. 14) is the federation's part."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.sgd import sgd

from fedcore.adam import Adam
from fedcore.arrays import FloatArray, IntArray
from fedcore.nodes.architecture import Schedule
from fedcore.nodes.classifier import Gcn, is_recorded
from fedcore.nodes.graph import Graph, View, narrowed
from fedcore.nodes.label_inputs import masked
from fedcore.recording import Workspace, record

Update = Callable[[list[Tensor]], None]


def label_targets(labels: IntArray, members: IntArray, classes: int) -> FloatArray:
    """Return the targets of Eq. 12, in which each of the training `members` has an equal share."""
    targets = np.zeros((len(labels), classes), np.float32)
    targets[members, labels[members]] = 1 / max(len(members), 1)
    return targets


class Trainer:
    """Full-batch training. Each round starts a fresh optimiser, so the weights are all its state.

    Row `i` of `targets` [own nodes, classes] is node i's label times its share of the loss.
    """

    def __init__(
        self,
        network: nn.Module,
        view: View,
        graph: Graph,
        targets: FloatArray,
        schedule: Schedule,
        proximal_mu: float = 0,
    ) -> None:
        if isinstance(network, Gcn) and view.summed:
            # Its only convolution is the last, so a step can skip all nodes far from a label.
            rows = np.flatnonzero(targets.any(axis=1))
            graph, targets = narrowed(view, rows, graph.device), targets[rows]
        self.network = network
        self.graph = graph
        self.shows_labels = view.shows_labels
        self.targets = torch.as_tensor(targets, dtype=torch.float32, device=graph.device)
        self.schedule = schedule
        self.proximal_mu = proximal_mu
        self.parameters = [each for each in network.parameters() if each.requires_grad]
        self.weights = [parameter.detach() for parameter in self.parameters]

    def train(self) -> Tensor:
        """Take a round's steps, and return their mean loss without waiting for the device."""
        return (
            self._recorded_round() if is_recorded(self.network, self.graph) else self.eager_round()
        )

    @cached_property
    def _recorded_round(self) -> Callable[[], Tensor]:
        return record(self.eager_round, self.weights, Workspace(self.graph.device))

    def eager_round(self) -> Tensor:
        """Do what `train` does, launching each kernel by itself."""
        self.network.train()
        start = [weight.clone() for weight in self.weights] if self.proximal_mu else []
        update = self._sgd if self.schedule.optimizer == "sgd" else self._fresh_adam()
        losses = []
        for _ in range(self.schedule.local_steps):
            graph, targets = self.graph, self.targets
            if self.shows_labels:
                graph, targets = masked(graph, targets)
            logits = self.network(*graph)[: len(targets)]
            loss = F.cross_entropy(logits, targets, reduction="sum")
            gradients = list(torch.autograd.grad(loss, self.parameters, materialize_grads=True))
            if self.proximal_mu:
                triples = zip(gradients, self.weights, start, strict=True)
                gradients = [g.add(now - then, alpha=self.proximal_mu) for g, now, then in triples]
            update(gradients)
            losses.append(loss.detach())
        return torch.stack(losses).mean()

    def _sgd(self, gradients: list[Tensor]) -> None:
        """Eq. 13, by the function behind `torch.optim.SGD`, whose class imports for a second."""
        sgd(
            self.weights,
            gradients,
            [],
            foreach=True,
            weight_decay=self.schedule.weight_decay,
            momentum=0,
            lr=self.schedule.learning_rate,
            dampening=0,
            nesterov=False,
            maximize=False,
        )

    def _fresh_adam(self) -> Update:
        return Adam(self.weights, self.schedule.learning_rate, self.schedule.weight_decay).step
