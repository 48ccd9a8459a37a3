"""The three layers that SIA and ARR have in common; they differ in how a layer aggregates."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.layers import dropout
from fedcore.nodes.architecture import LEAKY_SLOPE, Architecture
from fedcore.nodes.graph import Graph


def glorot(rows: int, columns: int) -> nn.Parameter:
    """Return a weight matrix that multiplies from the right, so that its input can be sparse."""
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns)))


class Branch(nn.Module):
    """An input layer of width 2 * hidden, a cyclic layer of that width, and a narrower one."""

    def __init__(self, inputs: int, outputs: int, architecture: Architecture) -> None:
        super().__init__()
        wide = 2 * architecture.hidden
        self.widths = (wide, wide, outputs)
        self.cycles = architecture.cycles
        self.dropout = architecture.dropout
        self.weights = nn.ParameterList(map(glorot, (inputs, wide, wide), self.widths))
        self.norms = nn.ModuleList(map(nn.LayerNorm, self.widths))

    def aggregate(self, layer: int, x: Tensor, graph: Graph) -> Tensor:
        """Combine each node's row of `x` with those of its neighbors."""
        raise NotImplementedError

    def forward(self, graph: Graph) -> Tensor:
        """Return the branch's embedding [nodes, outputs]."""
        first, cyclic, last = self.weights
        h = graph.x @ first
        if not graph.view.summed:
            h = self.aggregate(0, h, graph)
        h = self._activate(self.norms[0](h))
        # Eq. 4 and 7: one layer is applied again and again, with a residual and LayerNorm.
        for _ in range(self.cycles):
            h = self.norms[1](h + self.aggregate(1, h @ cyclic, graph))
        h = self._activate(h)
        return self._activate(self.norms[2](self.aggregate(2, h @ last, graph)))

    def _activate(self, h: Tensor) -> Tensor:
        return dropout(F.leaky_relu(h, LEAKY_SLOPE), self.dropout, self.training)
