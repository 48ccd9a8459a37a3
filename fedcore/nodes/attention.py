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
LARGEST_LOGIT = 40


class Neighborhoods:
    """One copy of A + I for each head. Head `m` of node `i` is row `i * heads + m`."""

    def __init__(self, adjacency: csr_array, heads: int, device: torch.device) -> None:
        looped = adjacency + eye_array(adjacency.shape[0], dtype=np.float32)
        copies = csr_array(kron(looped, eye_array(heads, dtype=np.float32), format="csr"))
        copies.sort_indices()
        self.rows = SparseRows.of(copies, device)
        self.source = self.rows.indices
        self.target = torch.as_tensor(copies.tocoo().row, dtype=torch.int32, device=device)
        # The graph is symmetric, so its transpose is itself with each edge's value swapped for
        # that of the opposite edge.
        copies.data = np.arange(copies.nnz, dtype=np.int32)
        self.opposite = torch.as_tensor(copies.T.tocsr().data, device=device)

    def times(self, values: Tensor, x: Tensor) -> Tensor:
        """Return the product of `x` [rows, d] with the matrix that has these `values` [edges]."""
        return self.rows._replace(values=values).times(x)

    def add_up(self, values: Tensor, ends: Tensor) -> Tensor:
        """Return each row's sum of `values` [edges], by the edges' `source` or `target`."""
        return values.new_zeros(len(self.rows.indptr) - 1).index_add_(0, ends, values)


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
        return _Attend.apply(x, self.vectors, graph)


class _Attend(torch.autograd.Function):
    """With the gradient written out, nothing of size [edges, width] is ever made."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, vectors: Tensor, graph: Neighborhoods) -> Tensor:
        _, heads, channels = vectors.shape
        x = x.detach()
        # [2 * heads, width]: each head's two vectors, with zeros in the other heads' channels.
        blocks = vectors.transpose(1, 2).diag_embed(dim1=1, dim2=2).reshape(2 * heads, -1)
        as_source, as_target = (x @ blocks.T).view(-1, 2, heads).transpose(0, 1).reshape(2, -1)
        logits = as_source.index_select(0, graph.source) + as_target.index_select(0, graph.target)
        alpha = F.leaky_relu(logits, LEAKY_SLOPE).clamp_(-LARGEST_LOGIT, LARGEST_LOGIT).exp_()
        alpha /= graph.add_up(alpha, graph.target).index_select(0, graph.target)
        ctx.kept = x, blocks, logits, alpha, graph
        return graph.times(alpha, x.view(-1, channels)).view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, blocks, logits, alpha, graph = ctx.kept
        del ctx.kept
        heads = len(blocks) // 2
        rows = gradient.contiguous().view(len(x) * heads, -1)
        # For each edge, the target's gradient times the source's features.
        by_alpha = torch.ops.aten._embedding_bag_per_sample_weights_backward(
            rows, x.view_as(rows), graph.source, graph.rows.indptr, graph.target, 0
        ).mul_(alpha)
        by_alpha -= alpha * graph.add_up(by_alpha, graph.target).index_select(0, graph.target)
        by_logit = torch.ops.aten.leaky_relu_backward(by_alpha, logits, LEAKY_SLOPE, False)
        ends = [graph.add_up(by_logit, end).view(-1, heads) for end in (graph.source, graph.target)]
        by_ends = torch.cat(ends, dim=1)
        by_x = graph.times(alpha.index_select(0, graph.opposite), rows).view_as(x)
        by_blocks = (by_ends.T @ x).view(2, heads, heads, -1)
        return by_x.addmm_(by_ends, blocks), by_blocks.diagonal(dim1=1, dim2=2).mT, None
