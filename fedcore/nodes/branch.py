"""The three layers that SIA and ARR have in common; they differ in how a layer aggregates."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.layers import SparseMatrix, dropout
from fedcore.nodes.architecture import LEAKY_SLOPE, Architecture, Inputs


def glorot(rows: int, columns: int) -> nn.Parameter:
    """Return a weight matrix that multiplies from the right, so that its input can be sparse."""
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns)))


class Branch(nn.Module):
    """An input layer of width 2 * hidden, a cyclic layer of that width, and a narrower one.

    With `own_row`, each layer also maps a node's own row by weights of its own, as GraphSAGE does.
    """

    def __init__(self, inputs: Inputs, outputs: int, architecture: Architecture) -> None:
        super().__init__()
        wide = 2 * architecture.hidden
        self.inputs = inputs
        self.widths = (wide, wide, outputs)
        self.cycles = architecture.cycles
        self.dropout = architecture.dropout
        shapes = list(zip((inputs.width, wide, wide), self.widths, strict=True))
        self.weights = nn.ParameterList(glorot(*shape) for shape in shapes)
        self.norms = nn.ModuleList(map(nn.LayerNorm, self.widths))
        rooted = range(inputs.summed, 3) if architecture.own_row else []
        self.roots = nn.ParameterDict({str(layer): glorot(*shapes[layer]) for layer in rooted})

    def aggregate(
        self, layer: int, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None
    ) -> Tensor:
        """Combine each node's row of `x` with those of its neighbors."""
        raise NotImplementedError

    def forward(
        self, x: Tensor | SparseMatrix, edge_index: Tensor, edge_attr: Tensor | None = None
    ) -> Tensor:
        """Return the branch's embedding [nodes, outputs]."""

        def layer(number: int, h: Tensor | SparseMatrix) -> Tensor:
            out = self.aggregate(number, h @ self.weights[number], edge_index, edge_attr)
            return out + h @ self.roots[str(number)] if self.roots else out

        h = x @ self.weights[0] if self.inputs.summed else layer(0, x)
        h = self._activate(self.norms[0](h))
        # Eq. 4 and 7: one layer is applied again and again, with a residual and LayerNorm.
        for _ in range(self.cycles):
            h = self.norms[1](h + layer(1, h))
        return self._activate(self.norms[2](layer(2, self._activate(h))))

    def _activate(self, h: Tensor) -> Tensor:
        return dropout(F.leaky_relu(h, LEAKY_SLOPE), self.dropout, self.training)
