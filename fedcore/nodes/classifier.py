"""The two networks that map a `Graph` to class logits [nodes, classes]."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from fedcore.layers import dropout
from fedcore.nodes.architecture import Architecture
from fedcore.nodes.arr import Arr
from fedcore.nodes.branch import Branch, glorot
from fedcore.nodes.graph import Graph
from fedcore.nodes.sia import Sia
from fedcore.recording import Workspace, record
from fedcore.weights import initialized_from


class GflSar(nn.Module):
    """Eq. 9 and 10: Z = Concat(H, P) W + b. The softmax of Eq. 11 is left to the caller."""

    def __init__(self, inputs: int, classes: int, architecture: Architecture) -> None:
        super().__init__()
        wanted = {Sia: architecture.sia, Arr: architecture.arr}
        branches: list[Branch] = [kind(inputs, architecture) for kind in wanted if wanted[kind]]
        self.branches = nn.ModuleList(branches)
        self.head = nn.Linear(sum(branch.widths[-1] for branch in branches), classes)

    def forward(self, graph: Graph) -> Tensor:
        return self.head(torch.cat([branch(graph) for branch in self.branches], dim=1))


class Gcn(nn.Module):
    """A two-layer GCN. On feature sums it is FedGCN."""

    def __init__(self, inputs: int, classes: int, architecture: Architecture) -> None:
        super().__init__()
        self.dropout = architecture.dropout
        self.first = glorot(inputs, architecture.hidden)
        self.first_bias = nn.Parameter(torch.zeros(architecture.hidden))
        self.second = glorot(architecture.hidden, classes)
        self.second_bias = nn.Parameter(torch.zeros(classes))

    def forward(self, graph: Graph) -> Tensor:
        h = graph.x @ self.first
        if not graph.view.summed:
            h = graph.convolution @ h
        h = dropout((h + self.first_bias).relu(), self.dropout, self.training)
        return graph.convolution @ (h @ self.second) + self.second_bias


def build_network(inputs: int, classes: int, architecture: Architecture, seed: int) -> nn.Module:
    """Return the network that every site with this `seed` starts from."""
    with initialized_from(seed):
        kind = GflSar if architecture.network == "gfl-sar" else Gcn
        return kind(inputs, classes, architecture)


@torch.no_grad()
def predict(network: nn.Module, graph: Graph, nodes: int) -> Tensor:
    """Eq. 11: class probabilities for the first `nodes` nodes, which are the site's own."""
    if network.training:
        network.eval()
    return network(graph)[:nodes].softmax(dim=1)


def predictor(network: nn.Module, graph: Graph, nodes: int) -> Callable[[], Tensor]:
    """Return `predict` for a graph that is evaluated in every round."""
    work = partial(predict, network, graph, nodes)
    return record(work, [], Workspace(graph.device)) if graph.device.type == "cuda" else work
