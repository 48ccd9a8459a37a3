"""Multi-head graph attention (Eq. 5 and 6) as one sparse product for all heads."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array, eye_array, kron
from torch import Tensor, nn

from fedcore.layers import SparseRows
from fedcore.nodes.architecture import LEAKY_SLOPE

# Within this range float32 holds every exponential, so the softmax needs no maximum per node.
LARGEST_LOGIT = 50


class Neighborhoods:
    """One copy of A + I for each head. Head `m` of node `i` is row `i * heads + m`."""

    def __init__(self, adjacency: csr_array, heads: int, device: torch.device) -> None:
        looped = adjacency + eye_array(adjacency.shape[0], dtype=np.float32)
        copies = csr_array(kron(looped, eye_array(heads, dtype=np.float32), format="csr"))
        copies.sort_indices()
        self.rows = SparseRows.of(copies, device)
        self.source = self.rows.indices.long()
        self.target = torch.as_tensor(copies.tocoo().row, dtype=torch.int64, device=device)
        # The graph is symmetric, so its transpose is itself with each edge's value swapped for
        # that of the opposite edge.
        copies.data = np.arange(copies.nnz)
        self.opposite = torch.as_tensor(copies.T.tocsr().data, device=device)

    def weighted_mean(self, weights: Tensor, x: Tensor) -> Tensor:
        """Average `x` [rows, d] over each row's neighbors, with `weights` [edges]."""
        totals = weights.new_zeros(len(x)).index_add_(0, self.target, weights)
        # PyTorch's own gradient is fast for the weights and slow for `x`, which gets ours.
        product = self.rows._replace(values=weights).times(x.detach())
        return _GradientForRows.apply(product, x, weights.detach(), self) / totals[:, None]


class Attention(nn.Module):
    """The attention of one GAT layer, applied to features that its weight matrix has mapped.

    alpha_ij = softmax_j LeakyReLU(a_source . x_j + a_target . x_i), for each head.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.empty(2, heads, width // heads))
        for vectors in self.vectors.data:
            nn.init.xavier_uniform_(vectors)

    def forward(self, x: Tensor, graph: Neighborhoods) -> Tensor:
        """Map `x` [nodes, width] to the heads' weighted means, concatenated."""
        _, heads, channels = self.vectors.shape
        as_source, as_target = (x.view(1, -1, heads, channels) * self.vectors[:, None]).sum(-1)
        logits = as_source.view(-1).index_select(0, graph.source)
        logits = logits + as_target.view(-1).index_select(0, graph.target)
        weights = F.leaky_relu(logits, LEAKY_SLOPE).clamp(-LARGEST_LOGIT, LARGEST_LOGIT).exp()
        return graph.weighted_mean(weights, x.view(-1, channels)).view_as(x)


class _GradientForRows(torch.autograd.Function):
    """Pass on a `product` of `weights` and a detached `x`, and give `x` its gradient."""

    @staticmethod
    def forward(
        ctx: Any, product: Tensor, x: Tensor, weights: Tensor, graph: Neighborhoods
    ) -> Tensor:
        ctx.weights, ctx.graph = weights, graph
        return product.view_as(product)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        graph = ctx.graph
        transpose = graph.rows._replace(values=ctx.weights.index_select(0, graph.opposite))
        return gradient, transpose.times(gradient), None, None
