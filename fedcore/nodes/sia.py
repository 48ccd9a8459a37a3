"""The Structural Insight Amplifier: cyclic convolution (Eq. 1 to 4)."""

from torch import Tensor

from fedcore.nodes.architecture import Architecture, Inputs
from fedcore.nodes.branch import Branch
from fedcore.nodes.operators import operators_of


class Sia(Branch):
    """Maps features [nodes, inputs] to H [nodes, hidden]."""

    def __init__(self, inputs: Inputs, architecture: Architecture) -> None:
        hidden = architecture.hidden
        super().__init__(inputs, hidden + (hidden % 2 if inputs.directed else 0), architecture)

    def aggregate(
        self, layer: int, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None
    ) -> Tensor:
        """Eq. 2. On a directed graph half of the channels go along the edges, and half against."""
        operators = operators_of(edge_index, len(x))
        if not self.inputs.directed:
            return operators.convolution @ x
        return (operators.two_way_convolution @ x.view(2 * len(x), -1)).view_as(x)
