"""Multi-head graph attention (Eq. 5 and 6) as one sparse product for all heads."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.nodes.architecture import LEAKY_SLOPE
from fedcore.nodes.operators import Neighborhoods, operators_of

# Within this range float32 holds every exponential, so the softmax needs no maximum per node.
LARGEST_LOGIT = 40


class Attention(nn.Module):
    """The attention of one GAT layer, applied to features that its weight matrix has mapped.

    alpha_ij = softmax_j LeakyReLU(a_source . x_j + a_target . x_i + a_edge . e_ji), for each head.
    """

    def __init__(self, width: int, heads: int, directed: bool = False, edge_dim: int = 0) -> None:
        super().__init__()
        self.directed = directed
        self.vectors = nn.Parameter(torch.empty(2, heads, width // heads))
        for vectors in self.vectors.data:
            nn.init.xavier_uniform_(vectors)
        self.edge_vectors = nn.Parameter(torch.zeros(edge_dim, heads)) if edge_dim else None

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None = None) -> Tensor:
        """Map `x` [nodes, width] to the heads' weighted means, concatenated."""
        graph = operators_of(edge_index, len(x)).neighborhoods(self.vectors.shape[1], self.directed)
        of_edges = None
        if self.edge_vectors is not None and edge_attr is not None:
            with_loops = F.pad(edge_attr @ self.edge_vectors, (0, 0, 0, len(x)))
            of_edges = with_loops.view(-1).index_select(0, graph.listed)
        return _Attend.apply(x, self.vectors, of_edges, graph, torch.is_grad_enabled())


class _Attend(torch.autograd.Function):
    """With the gradient written out, nothing of size [edges, width] is ever made."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        vectors: Tensor,
        of_edges: Tensor | None,
        graph: Neighborhoods,
        training: bool,
    ) -> Tensor:
        _, heads, channels = vectors.shape
        x = x.detach()
        # [2 * heads, width]: each head's two vectors, with zeros in the other heads' channels.
        blocks = vectors.transpose(1, 2).diag_embed(dim1=1, dim2=2).reshape(2 * heads, -1)
        as_source, as_target = (x @ blocks.T).view(-1, 2, heads).transpose(0, 1).reshape(2, -1)
        logits = as_source.index_select(0, graph.source) + as_target.index_select(0, graph.target)
        if of_edges is not None:
            logits += of_edges
        alpha = F.leaky_relu(logits, LEAKY_SLOPE).clamp_(-LARGEST_LOGIT, LARGEST_LOGIT).exp_()
        alpha /= graph.add_up(alpha, graph.target).index_select(0, graph.target)
        with torch.set_grad_enabled(training):
            weights = alpha.detach().requires_grad_(training)
            means = graph.rows._replace(values=weights).times(x.view(-1, channels))
        ctx.kept = x, blocks, logits, weights, means, graph
        return means.detach().view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None, None]:
        x, blocks, logits, weights, means, graph = ctx.kept
        del ctx.kept
        heads, alpha = len(blocks) // 2, weights.detach()
        rows = gradient.contiguous().view_as(means)
        # For each edge, the target's gradient times the source's features.
        by_alpha = torch.autograd.grad(means, weights, rows)[0].mul_(alpha)
        by_alpha -= alpha * graph.add_up(by_alpha, graph.target).index_select(0, graph.target)
        by_logit = by_alpha.mul_(logits.gt_(0).clamp_(min=LEAKY_SLOPE))
        ends = [graph.add_up(by_logit, end).view(-1, heads) for end in (graph.source, graph.target)]
        by_ends = torch.cat(ends, dim=1)
        transposed = graph.columns._replace(values=alpha.index_select(0, graph.by_source))
        by_x = transposed.times(rows).view_as(x).addmm_(by_ends, blocks)
        by_vectors = (by_ends.T @ x).view(2, heads, heads, -1).diagonal(dim1=1, dim2=2).mT
        return by_x, by_vectors, by_logit if ctx.needs_input_grad[2] else None, None, None
