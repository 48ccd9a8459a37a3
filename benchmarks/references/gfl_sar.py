"""GFL-SAR as one would first write it: stock GCNConv and GATConv, and dense features.

It starts from the weights of one of our networks, so tests can compare the two.
"""

from copy import deepcopy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv

from fedcore.nodes.architecture import Schedule
from fedcore.nodes.arr import Arr
from fedcore.nodes.branch import Branch
from fedcore.nodes.classifier import GflSar
from fedcore.nodes.graph import View


class ReferenceBranch(nn.Module):
    def __init__(self, ours: Branch, summed: bool) -> None:
        super().__init__()
        self.cycles, self.dropout, self.summed = ours.cycles, ours.dropout, summed
        self.layers = nn.ModuleList(_stock_layer(ours, index) for index in range(3))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in ours.widths)
        self.norms.load_state_dict(ours.norms.state_dict())
        self.roots = deepcopy(ours.roots)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        h = self.layers[0].lin(x) if self.summed else self.layer(0, x, edge_index)
        h = self.activate(self.norms[0](h))
        for _ in range(self.cycles):
            h = self.norms[1](h + self.layer(1, h, edge_index))
        return self.activate(self.norms[2](self.layer(2, self.activate(h), edge_index)))

    def layer(self, number: int, h: Tensor, edge_index: Tensor) -> Tensor:
        out = self.layers[number](h, edge_index)
        return out + h @ self.roots[str(number)] if self.roots else out

    def activate(self, h: Tensor) -> Tensor:
        return F.dropout(F.leaky_relu(h, 0.2), self.dropout, self.training)


class ReferenceGflSar(nn.Module):
    def __init__(self, ours: GflSar, summed: bool) -> None:
        super().__init__()
        self.branches = nn.ModuleList(ReferenceBranch(branch, summed) for branch in ours.branches)
        self.head = nn.Linear(ours.head.in_features, ours.head.out_features)
        self.head.load_state_dict(ours.head.state_dict())

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.head(torch.cat([branch(x, edge_index) for branch in self.branches], dim=1))


class ReferenceSite:
    """A site whose first nodes have `labels`, of which those at `trains` are learned from."""

    def __init__(
        self,
        ours: GflSar,
        view: View,
        labels: np.ndarray,
        trains: np.ndarray,
        schedule: Schedule,
        device: torch.device,
    ) -> None:
        self.network = ReferenceGflSar(ours, view.summed).to(device)
        self.x = torch.tensor(view.x.toarray(), dtype=torch.float32, device=device)
        self.edge_index = torch.tensor(np.stack(view.adjacency.nonzero()), device=device).long()
        self.own = len(labels)
        self.trains = torch.tensor(trains, device=device)
        self.labels = torch.tensor(labels[trains], device=device)
        self.schedule = schedule

    def predict(self) -> Tensor:
        self.network.eval()
        with torch.no_grad():
            return self.network(self.x, self.edge_index)[: self.own].softmax(dim=1)

    def train(self) -> Tensor:
        schedule, losses = self.schedule, []
        kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[schedule.optimizer]
        optimizer = kind(
            self.network.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay
        )
        self.network.train()
        for _ in range(schedule.local_steps):
            optimizer.zero_grad()
            loss = F.cross_entropy(self.network(self.x, self.edge_index)[self.trains], self.labels)
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean()


@torch.no_grad()
def _stock_layer(ours: Branch, index: int) -> GCNConv | GATConv:
    inputs, outputs = ours.weights[index].shape
    if isinstance(ours, Arr):
        source, target = ours.attentions[index].vectors
        layer = GATConv(inputs, source.shape[1], heads=len(source), bias=False)
        layer.att_src.copy_(source)
        layer.att_dst.copy_(target)
    else:
        layer = GCNConv(inputs, outputs, cached=True, bias=False)
    layer.lin.weight.copy_(ours.weights[index].T)
    return layer
