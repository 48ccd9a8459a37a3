"""Training steps. None waits for the device, and on a GPU those that recur are replayed."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from fedcore.adam import Adam
from fedcore.anomaly.batches import Batch
from fedcore.anomaly.network import Network
from fedcore.recording import Workspace, record

# Recording costs a few steps, so it is kept for batches that have shown that they come back.
USES_BEFORE_RECORDING = 2


class Stepper:
    """Steps of Adam on the mean of Eq. 6 and of the masked loss, plus FedProx's `mu` / 2 times the
    squared distance of the `shared` weights from where `begin_round` found them."""

    def __init__(self, network: Network, shared: nn.Module, learning_rate: float) -> None:
        self.network = network
        self.shared: list[Tensor] = list(shared.parameters())
        # The shared weights come first, and so do their gradients.
        self.parameters = list(dict.fromkeys([*self.shared, *network.parameters()]))
        self.adam = Adam(self.parameters, learning_rate)
        self.start = [weight.detach().clone() for weight in self.shared]
        self.records = self.shared[0].is_cuda
        self._uses: Counter[tuple[bytes, float]] = Counter()
        self._replays: dict[tuple[bytes, float], Callable[[], Tensor]] = {}

    @torch.no_grad()
    def begin_round(self) -> None:
        self.network.train()
        for start, weight in zip(self.start, self.shared, strict=True):
            start.copy_(weight)

    def step(self, name: bytes, data: Batch, mu: float) -> Tensor:
        """Take a step and return the graphs' losses. One `name` must always mean one `data`."""
        key, work = (name, mu), partial(self._eager_step, data, mu)
        if self.records and self._uses[key] == USES_BEFORE_RECORDING:
            changed = [*self.parameters, *self.network.buffers(), *self.adam.buffers()]
            self._replays[key] = record(work, changed, self._workspace)
        self._uses[key] += 1
        return self._replays.get(key, work)()

    def gradients(self, data: Batch, mu: float) -> tuple[Tensor, list[Tensor]]:
        """Return the graphs' losses, and the gradient for each of `parameters`."""
        losses = self.network(data).loss
        if self.network.masked is not None:
            losses = losses + self.network.masked.loss(data)
        gradients = list(
            torch.autograd.grad(losses.mean(), self.parameters, materialize_grads=True)
        )
        if mu:
            for index, (weight, start) in enumerate(zip(self.shared, self.start, strict=True)):
                gradients[index] = gradients[index] + mu * (weight.detach() - start)
        return losses.detach(), gradients

    def _eager_step(self, data: Batch, mu: float) -> Tensor:
        losses, gradients = self.gradients(data, mu)
        self.adam.step(gradients)
        return losses

    @cached_property
    def _workspace(self) -> Workspace:
        return Workspace(self.shared[0].device)
