"""A site's local steps (Eq. 12 and 13). Averaging (Eq. 14) is the federation's part."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor, nn

from fedcore.arrays import FloatArray
from fedcore.nodes.architecture import Schedule
from fedcore.nodes.graph import Graph


class Trainer:
    """Full-batch training. Each round starts a fresh optimiser, so the weights are all its state.

    Row `i` of `targets` [own nodes, classes] is node i's label times its share of the loss.
    """

    def __init__(
        self,
        network: nn.Module,
        graph: Graph,
        targets: FloatArray,
        schedule: Schedule,
        proximal_mu: float = 0,
    ) -> None:
        self.network = network
        self.graph = graph
        self.targets = torch.as_tensor(targets, dtype=torch.float32, device=graph.device)
        self.local_steps = schedule.local_steps
        self.proximal_mu = proximal_mu
        self.parameters = list(network.parameters())
        self.start = [parameter.detach().clone() for parameter in self.parameters]
        rate, decay = schedule.learning_rate, schedule.weight_decay
        self.optimizer: torch.optim.Optimizer
        if schedule.optimizer == "sgd":
            self.optimizer = torch.optim.SGD(self.parameters, rate, weight_decay=decay, fused=True)
        else:
            self.optimizer = torch.optim.Adam(
                self.parameters, rate, weight_decay=decay, fused=True, capturable=self._on_gpu
            )

    def train(self) -> Tensor:
        """Take a round's steps, and return their mean loss without waiting for the device."""
        self.network.train()
        with torch.no_grad():
            torch._foreach_copy_(self.start, self.parameters)
        step = self._recorded_step if self._on_gpu else self._step
        for accumulated in self.optimizer.state.values():
            torch._foreach_zero_(list(accumulated.values()))
        return torch.stack([step() for _ in range(self.local_steps)]).mean()

    @property
    def _on_gpu(self) -> bool:
        return self.graph.device.type == "cuda"

    def _step(self) -> Tensor:
        self.optimizer.zero_grad()
        logits = self.network(self.graph)[: len(self.targets)]
        loss = -(self.targets * logits.log_softmax(dim=1)).sum()
        loss.backward()
        if self.proximal_mu:
            for parameter, start in zip(self.parameters, self.start, strict=True):
                if parameter.grad is not None:
                    parameter.grad.add_(parameter.detach() - start, alpha=self.proximal_mu)
        self.optimizer.step()
        return loss.detach()

    @cached_property
    def _recorded_step(self) -> Callable[[], Tensor]:
        """A step is hundreds of small kernels, so launching them costs more than running them."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._step()  # whatever is made lazily must exist before the recording
        torch.cuda.current_stream().wait_stream(stream)
        with torch.no_grad():
            torch._foreach_copy_(self.parameters, self.start)
        recording = torch.cuda.CUDAGraph()
        with torch.cuda.graph(recording, stream=stream, capture_error_mode="thread_local"):
            loss = self._step()

        def replay() -> Tensor:
            recording.replay()
            return loss.clone()

        return replay
