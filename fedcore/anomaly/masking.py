"""The masked decoder: it guesses each number of a node or an edge from all that surrounds it.

An autoencoder sees what it must rebuild, and so can pass a wrong number straight through. Here
every number is masked from its own guess. That is exact and takes one pass, because a node hears
only its neighbors' inputs, and none of what they have heard.

Like the gate, it never leaves its site: the noise that shared weights need would blunt it.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.anomaly.architecture import Architecture
from fedcore.anomaly.batches import Batch, Links, Widths

# Errors follow Student's t with this many degrees of freedom, so that outliers teach little.
FREEDOM = 4
SPREAD_FLOOR = 0.02


class Guesses(NamedTuple):
    """[rows, columns, 3]: each number's expected value, its spread, and its z-score."""

    nodes: Tensor
    edges: Tensor


class Head(nn.Module):
    """Guesses `columns` numbers from a `context`, and each also from the others."""

    def __init__(self, context: int, columns: int, hidden: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(context, hidden), nn.Tanh(), nn.Linear(hidden, 2 * columns)
        )
        self.direct = nn.Parameter(torch.zeros(context, columns))
        self.across = nn.Parameter(torch.zeros(columns, columns))

    def forward(self, context: Tensor, values: Tensor) -> Tensor:
        mean, spread = self.mlp(context).chunk(2, dim=1)
        mean = mean + context @ self.direct + values @ (self.across.triu(1) + self.across.tril(-1))
        spread = F.softplus(2 * spread) + SPREAD_FLOOR
        return torch.stack([mean, spread, (values - mean) / spread], dim=2)


class MaskedDecoder(nn.Module):
    """A node's numbers from its categories, its structure, and its incoming and outgoing edges and
    neighbors. An edge's numbers from its categories and its two ends."""

    def __init__(self, widths: Widths, architecture: Architecture) -> None:
        super().__init__()
        hidden, numbers = architecture.hidden, widths.numbers
        self.categories = widths.x - numbers
        self.embed = nn.Linear(self.categories + architecture.structure_width, hidden)
        self.message = nn.Parameter(torch.randn(numbers, hidden) / max(numbers, 1) ** 0.5 / 2)
        self.nodes = self.edges = self.edge_embed = None
        if numbers:
            heard = 2 * (hidden + numbers + widths.edge_numbers)
            self.nodes = Head(hidden + heard, numbers, hidden)
        if widths.edge_numbers:
            self.edges = Head(3 * hidden + 2 * numbers, widths.edge_numbers, hidden)
        if widths.edge_numbers and widths.edge_categories:
            self.edge_embed = nn.Parameter(torch.randn(widths.edge_categories, hidden) / 2)

    def forward(self, data: Batch) -> Guesses:
        links = _links(data)
        categories, numbers = data.x.tensor_split([self.categories], dim=1)
        kind = self.embed(torch.cat([categories, data.s], dim=1))
        messages = torch.cat([(kind + numbers @ self.message).tanh(), numbers], dim=1)
        nodes, edges = (rows.new_zeros(len(rows), 0, 3) for rows in (numbers, links.edge_attr))
        if self.nodes is not None:
            heard = torch.cat([links.neighbors @ messages, links.incident], dim=1)
            nodes = self.nodes(torch.cat([kind.tanh(), heard.view(len(kind), -1)], dim=1), numbers)
        if self.edges is not None:
            ends = [messages.index_select(0, end) for end in links.edge_index]
            own = kind.new_zeros(len(links.edge_attr), kind.shape[1])
            if self.edge_embed is not None:
                own = links.edge_type @ self.edge_embed
            edges = self.edges(torch.cat([own, *ends], dim=1), links.edge_attr)
        return Guesses(nodes, edges)

    def loss(self, data: Batch) -> Tensor:
        """Return each graph's mean negative log-likelihood [graphs], above the least possible."""
        return _by_graph(data, *map(_surprise, self(data)))

    def judge(self, data: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the root mean square of each graph's z-scores [graphs], and the guesses."""
        nodes, edges = self(data)
        return _by_graph(data, nodes[..., 2].square(), edges[..., 2].square()).sqrt(), nodes, edges


def _surprise(guesses: Tensor) -> Tensor:
    _, spread, z = guesses.unbind(2)
    return (spread / SPREAD_FLOOR).log() + (FREEDOM + 1) / 2 * torch.log1p(z.square() / FREEDOM)


def _by_graph(data: Batch, *terms: Tensor) -> Tensor:
    """Add the mean of the nodes' terms [nodes, columns] to that of the edges', by graph."""
    nodes, edges = (part.sum(dim=1, keepdim=True) / max(part.shape[1], 1) for part in terms)
    return (data.mean(nodes) + _links(data).edge_averaging @ edges).squeeze(1)


def _links(data: Batch) -> Links:
    if data.links is None:
        raise ValueError("This batch was made without masking.")
    return data.links
