"""The node contribution gate (Eq. 7), which never leaves its site."""

import torch
from torch import Tensor, nn

from fedcore.anomaly.architecture import Architecture
from fedcore.anomaly.batches import Batch
from fedcore.anomaly.convolution import Convolution, Stack

# Added to the sigmoid of a balanced gate: no node counts more than three times another.
WEIGHT_FLOOR = 0.5


class Gate(nn.Module):
    """Eq. 7: w = sigmoid(LPM([X, S], A) / tau), [nodes].

    As published, the gate lowers the loss by shutting. A balanced gate cannot: its weights have
    a floor, and average 1 in every graph. It can only move weight from nodes whose errors are
    commonly high at this site to nodes where an error is news.
    """

    def __init__(self, feature_width: int, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        inputs = feature_width + (architecture.structure_width if architecture.structure else 0)
        self.stack = Stack(inputs, architecture.gate_layers - 1, architecture)
        self.head = Convolution(architecture.hidden, 1)

    def forward(self, x: Tensor, data: Batch) -> Tensor:
        if self.architecture.structure:
            x = torch.cat([x, data.s], dim=1)
        logits = self.head(self.stack(x, data.adj_t), data.adj_t)
        w = torch.sigmoid(logits / self.architecture.tau)
        if self.architecture.gate == "balanced":
            w = w + WEIGHT_FLOOR
            w = w / data.spread(data.mean(w))
        return w.squeeze(1)
