"""The Attentive Relational Refiner: cyclic attention (Eq. 5 to 8)."""

from torch import Tensor, nn

from fedcore.nodes.architecture import Architecture, Inputs
from fedcore.nodes.attention import Attention
from fedcore.nodes.branch import Branch


class Arr(Branch):
    """Maps features [nodes, inputs] to P [nodes, 2 * hidden / heads]."""

    def __init__(self, inputs: Inputs, architecture: Architecture) -> None:
        heads = architecture.heads
        # Each head needs a channel of its own in the last layer too.
        channels = -(-2 * architecture.hidden // heads**2)
        super().__init__(inputs, channels * heads, architecture)
        self.attentions = nn.ModuleList(
            Attention(width, heads, inputs.directed, inputs.edge_dim) for width in self.widths
        )

    def aggregate(
        self, layer: int, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None
    ) -> Tensor:
        """Eq. 5 and 6. The cyclic layer computes its attention anew in each cycle."""
        return self.attentions[layer](x, edge_index, edge_attr)
