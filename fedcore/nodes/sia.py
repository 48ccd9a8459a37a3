"""The Structural Insight Amplifier: cyclic convolution (Eq. 1 to 4)."""

from torch import Tensor

from fedcore.nodes.architecture import Architecture
from fedcore.nodes.branch import Branch
from fedcore.nodes.graph import Graph


class Sia(Branch):
    """Maps features [nodes, inputs] to H [nodes, hidden]."""

    def __init__(self, inputs: int, architecture: Architecture) -> None:
        super().__init__(inputs, architecture.hidden, architecture)

    def aggregate(self, layer: int, x: Tensor, graph: Graph) -> Tensor:
        """Eq. 2: the normalised adjacency times `x`."""
        return graph.convolution @ x
