"""Adam, with its state in three arrays that never move."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam(nn.Module):
    """The fused function behind `torch.optim.Adam`, whose class takes seconds to first construct.

    Its state is its buffers: it is stored as any module's is, and restored in place, so that a
    recorded step still finds it.
    """

    def __init__(
        self, weights: list[Tensor], learning_rate: float, weight_decay: float = 0
    ) -> None:
        super().__init__()
        self.weights = [weight.detach() for weight in weights]
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        sizes = [weight.numel() for weight in weights]
        self.mean = nn.Buffer(weights[0].new_zeros(sum(sizes)))
        self.square = nn.Buffer(torch.zeros_like(self.mean))
        self.steps = nn.Buffer(weights[0].new_zeros(len(weights)))
        self._means, self._squares = (
            [part.view_as(weight) for part, weight in zip(flat.split(sizes), weights, strict=True)]
            for flat in (self.mean, self.square)
        )
        self._steps = list(self.steps)

    def step(self, gradients: list[Tensor]) -> None:
        adam(
            self.weights,
            [gradient.contiguous() for gradient in gradients],
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.learning_rate,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )
