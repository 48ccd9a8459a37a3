"""The networks that map `x`, `edge_index` and `edge_attr` to class logits [nodes, classes]."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from fedcore.layers import SparseMatrix, dropout
from fedcore.nodes.architecture import Architecture, Inputs
from fedcore.nodes.arr import Arr
from fedcore.nodes.branch import Branch, glorot
from fedcore.nodes.custom import Custom
from fedcore.nodes.graph import Graph
from fedcore.nodes.operators import operators_of
from fedcore.nodes.sia import Sia
from fedcore.recording import Workspace, record
from fedcore.weights import initialized_from


class GflSar(nn.Module):
    """Eq. 9 and 10: Z = Concat(H, P) W + b. The softmax of Eq. 11 is left to the caller."""

    def __init__(self, inputs: Inputs, classes: int, architecture: Architecture) -> None:
        super().__init__()
        wanted = {Sia: architecture.sia, Arr: architecture.arr}
        branches: list[Branch] = [kind(inputs, architecture) for kind in wanted if wanted[kind]]
        self.branches = nn.ModuleList(branches)
        self.head = nn.Linear(sum(branch.widths[-1] for branch in branches), classes)

    def forward(
        self, x: Tensor | SparseMatrix, edge_index: Tensor, edge_attr: Tensor | None = None
    ) -> Tensor:
        embeddings = [branch(x, edge_index, edge_attr) for branch in self.branches]
        return self.head(torch.cat(embeddings, dim=1))


class Gcn(nn.Module):
    """A two-layer GCN. On feature sums it is FedGCN."""

    def __init__(self, inputs: Inputs, classes: int, architecture: Architecture) -> None:
        super().__init__()
        self.dropout = architecture.dropout
        self.summed = inputs.summed
        self.first = glorot(inputs.width, architecture.hidden)
        self.first_bias = nn.Parameter(torch.zeros(architecture.hidden))
        self.second = glorot(architecture.hidden, classes)
        self.second_bias = nn.Parameter(torch.zeros(classes))

    def forward(
        self, x: Tensor | SparseMatrix, edge_index: Tensor, edge_attr: Tensor | None = None
    ) -> Tensor:
        h = x @ self.first
        convolution = operators_of(edge_index, len(h)).convolution
        if not self.summed:
            h = convolution @ h
        h = dropout((h + self.first_bias).relu(), self.dropout, self.training)
        return convolution @ (h @ self.second) + self.second_bias


def build_network(inputs: Inputs, classes: int, architecture: Architecture, seed: int) -> nn.Module:
    """Return the network that every site with this `seed` starts from."""
    with initialized_from(seed):
        if kind := {"gfl-sar": GflSar, "gcn": Gcn}.get(architecture.network):
            return kind(inputs, classes, architecture)
        return Custom(architecture.network, inputs, classes)


@torch.no_grad()
def predict(network: nn.Module, graph: Graph, nodes: int) -> Tensor:
    """Eq. 11: class probabilities for the first `nodes` nodes, which are the site's own."""
    if network.training:
        network.eval()
    return network(*graph)[:nodes].softmax(dim=1)


def predictor(network: nn.Module, graph: Graph, nodes: int) -> Callable[[], Tensor]:
    """Return `predict` for a graph that is evaluated in every round."""
    work = partial(predict, network, graph, nodes)
    return record(work, [], Workspace(graph.device)) if is_recorded(network, graph) else work


def is_recorded(network: nn.Module, graph: Graph) -> bool:
    """A user's module may do what a CUDA graph cannot replay."""
    return graph.device.type == "cuda" and not isinstance(network, Custom)
