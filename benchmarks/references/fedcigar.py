"""FedCIGAR's equations written down plainly: stock PyG layers, and errors graph by graph.

It is what the tests compare the tuned network with, and what the benchmarks time it beside.
"""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array, diags_array, eye_array
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv
from torch_geometric.utils import unbatch, unbatch_edge_index

from fedcore.anomaly.architecture import Architecture, Schedule
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.gate import WEIGHT_FLOOR
from fedcore.anomaly.reconstruction import VARIANCE_FLOOR
from fedcore.arrays import FloatArray, IntArray


def walk_encoding(adjacency: csr_array, steps: int) -> FloatArray:
    """Return the diagonals of one graph's first `steps` sparse powers of D^-1 (A + I)."""
    looped = adjacency + eye_array(adjacency.shape[0], dtype=np.float32)
    walk = (diags_array(1 / looped.sum(axis=1)) @ looped).tocsr()
    power, diagonals = walk, [walk.diagonal()]
    for _ in range(steps - 1):
        power = walk @ power  # twice as fast as the other way round
        diagonals.append(power.diagonal())
    return np.stack(diagonals, axis=1)


def data_list(graphs: Graphs, indices: IntArray) -> list[Data]:
    """Return these graphs as PyG objects, with the features and walks that `graphs` holds."""
    bins, found = graphs.architecture.degree_bins, []
    for index in indices:
        nodes = slice(graphs.ptr[index], graphs.ptr[index + 1])
        edge_index = torch.tensor(np.stack(graphs.adjacency[nodes, nodes].nonzero())).long()
        x = torch.tensor(graphs.x[nodes].toarray())
        degrees = torch.bincount(edge_index[0], minlength=len(x)).clamp(max=bins - 1)
        s = torch.cat([F.one_hot(degrees, bins), torch.tensor(graphs.walks[nodes])], dim=1)
        found.append(Data(x=x, edge_index=edge_index, s=s))
    return found


class Stack(nn.Module):
    def __init__(self, inputs: int, depth: int, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.layers = nn.ModuleList()
        for width in [inputs] + [architecture.hidden] * (depth - 1):
            norm = nn.BatchNorm1d if architecture.batch_norm else nn.Identity
            convolution = GCNConv(width, architecture.hidden)
            layer = {"convolution": convolution, "norm": norm(architecture.hidden)}
            self.layers.append(nn.ModuleDict(layer))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer.convolution(x, edge_index)
            x = x.sigmoid() if self.architecture.activation == "sigmoid" else x.tanh()
            x = layer.norm(F.dropout(x, self.architecture.dropout, self.training))
        return x


class Reference(nn.Module):
    """The network of Eq. 2-8. Its parameters have the tuned network's names: see `own_name`."""

    def __init__(self, architecture: Architecture, feature_width: int) -> None:
        super().__init__()
        self.architecture = a = architecture
        fused = a.hidden * (2 if a.structure else 1)
        self.autoencoder = nn.ModuleDict(
            {
                "feature_encoder": Stack(a.hidden, a.encoder_layers, a),
                "fusion": nn.Sequential(
                    nn.Linear(fused, a.hidden), nn.ReLU(), nn.Linear(a.hidden, a.hidden)
                ),
                "feature_decoder": Stack(a.hidden, a.decoder_layers, a),
                "structure_decoder": Stack(a.hidden, a.decoder_layers, a),
            }
        )
        if a.structure:
            self.autoencoder["structure_encoder"] = Stack(a.structure_width, a.encoder_layers, a)
        self.adapter = nn.ModuleDict(
            {
                "input": nn.Linear(feature_width, a.hidden, bias=False),
                "output": nn.Linear(a.hidden, feature_width),
            }
        )
        if a.gate != "none":
            inputs = feature_width + (a.structure_width if a.structure else 0)
            stack, head = Stack(inputs, a.gate_layers - 1, a), GCNConv(a.hidden, 1)
            self.gate = nn.ModuleDict({"stack": stack, "head": head})

    @staticmethod
    def own_name(name: str) -> str:
        """Return what the tuned network's parameter `name` is called here."""
        name = name.replace("convolution.weight", "convolution.lin.weight")
        return name.replace("head.weight", "head.lin.weight")

    def copy_weights(self, network: nn.Module) -> None:
        state = network.state_dict()
        self.load_state_dict({self.own_name(name): value for name, value in state.items()})

    def forward(self, batch: Batch) -> Tensor:
        """Return each graph's loss, [graphs]."""
        a, parts, edge_index = self.architecture, self.autoencoder, batch.edge_index
        # Eq. 2
        channels = [parts.feature_encoder(self.adapter.input(batch.x), edge_index)]
        if a.structure:
            channels.append(parts.structure_encoder(batch.s, edge_index))
        z = parts.fusion(torch.cat(channels, dim=1))
        # Eq. 3
        x_hat = self.adapter.output(parts.feature_decoder(z, edge_index))
        h = parts.structure_decoder(z, edge_index)
        # Eq. 7
        w = torch.ones_like(z[:, 0])
        if a.gate != "none":
            inputs = torch.cat([batch.x, batch.s], dim=1) if a.structure else batch.x
            logits = self.gate.head(self.gate.stack(inputs, edge_index), edge_index)
            w = torch.sigmoid(logits[:, 0] / a.tau)

        by_graph = [unbatch(values, batch.batch) for values in (batch.x, x_hat, h, w)]
        edges = unbatch_edge_index(edge_index, batch.batch, batch.num_graphs)
        return torch.stack([self.loss(*graph) for graph in zip(*by_graph, edges, strict=True)])

    def loss(self, x: Tensor, x_hat: Tensor, h: Tensor, w: Tensor, edge_index: Tensor) -> Tensor:
        """Return the loss of one graph."""
        a, n = self.architecture, len(x)
        target = x.new_zeros(n, n).fill_diagonal_(1)
        target[edge_index[0], edge_index[1]] = 1
        logits = h @ h.T
        if a.density_prior:
            logits = logits + torch.log(target.sum() / (n * n - target.sum() + 1))
        if a.gate == "balanced":
            w = (w + WEIGHT_FLOOR) / (w + WEIGHT_FLOOR).mean()
        # Eq. 4, 5 and 8
        l_x = (1 - F.cosine_similarity(x, x_hat)) * w
        l_a = F.binary_cross_entropy_with_logits(logits, target, reduction="none") * w.outer(w)
        # Eq. 6
        features, edges = (
            errors.mean() + a.beta * torch.sqrt(errors.var(correction=0) + VARIANCE_FLOOR)
            for errors in (l_x, l_a)
        )
        return a.alpha * features + (1 - a.alpha) * edges


class ReferenceSite:
    """A site's round as PyG's examples would write it."""

    def __init__(
        self,
        graphs: Graphs,
        train: IntArray,
        test: IntArray,
        schedule: Schedule,
        device: torch.device,
    ) -> None:
        self.network = Reference(graphs.architecture, graphs.widths.x).to(device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), schedule.learning_rate)
        self.training = DataLoader(data_list(graphs, train), schedule.batch_graphs, shuffle=True)
        self.testing = DataLoader(data_list(graphs, test), schedule.batch_graphs)
        self.epochs = schedule.epochs
        self.device = device

    def round(self) -> list[float]:
        """Score the test graphs, then train. Return the scores."""
        self.network.eval()
        with torch.no_grad():
            scores = [self.network(batch.to(self.device)) for batch in self.testing]
        self.network.train()
        for _ in range(self.epochs):
            for batch in self.training:
                self.optimizer.zero_grad()
                self.network(batch.to(self.device)).mean().backward()
                self.optimizer.step()
        return torch.cat(scores).tolist()
