"""The gated error of every node pair (Eq. 5 and 8), without ever holding a graph's n^2 of them."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fedcore.anomaly.batches import Batch
from fedcore.anomaly.tiling import Tile

NO_ERROR_LOGIT = -1e4  # its error and its slope are both exactly 0


def pair_moments(h: Tensor, w: Tensor, data: Batch) -> tuple[Tensor, Tensor]:
    """Return the moments of L_ij w_i w_j, where L is the cross-entropy of A-hat on A + I.

    A-hat is sigmoid(h h^T + the batch's prior), for h [nodes, d] and w [nodes]. The result is
    each graph's mean and mean square [graphs, 2], and each node's mean of L_ij w_j over j
    [nodes], which carries no gradient.
    """
    moments, node_errors = _TiledMoments.apply(h, w, data, torch.is_grad_enabled())
    if data.tiling.listed.numel():
        source, target = data.tiling.listed
        logits = torch.linalg.vecdot(h.index_select(0, source), h.index_select(0, target))
        errors = F.softplus(-logits - data.prior[source]) * w.index_select(0, target)
        terms = torch.stack([errors, errors.square()], dim=1)
        rows = h.new_zeros(len(h), 2).index_add(0, source, terms)
        rows = rows / data.spread(data.sizes)[:, None]
        moments = moments + data.mean(rows * torch.stack([w, w.square()], dim=1))
        node_errors = node_errors + rows[:, 0].detach()
    return moments, node_errors


class _TiledMoments(torch.autograd.Function):
    """Reduces each tile to its rows' sums and their slopes at once, so that none is kept."""

    @staticmethod
    def forward(
        ctx: Any, h: Tensor, w: Tensor, data: Batch, with_slopes: bool
    ) -> tuple[Tensor, Tensor]:
        tiling = data.tiling
        powers = torch.stack([w, w.square()], dim=1)
        # Padding has the weight 0, and so adds nothing.
        by_node = F.pad(torch.cat([h, powers, data.prior[:, None]], dim=1), (0, 0, 0, 1))
        by_slot = by_node.index_select(0, tiling.slot_node)
        rows = torch.cat([_row_sums(tile, by_slot, with_slopes) for tile in tiling.tiles])
        rows = rows.index_select(0, tiling.node_slot)
        rows *= data.spread(tiling.scale / data.sizes)[:, None]
        ctx.data = data
        ctx.save_for_backward(rows, powers)
        node_errors = rows[:, 0].clone()
        ctx.mark_non_differentiable(node_errors)
        return data.mean(rows[:, :2] * powers), node_errors

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor, Tensor, None, None]:
        rows, powers = ctx.saved_tensors
        w = powers[:, :1]
        # L is symmetric, so a node's column adds as much as its row; a square doubles it again.
        of_mean, of_square = ctx.data.spread(gradient / ctx.data.sizes[:, None]).split(1, dim=1)
        of_mean, of_square = 2 * of_mean, 4 * of_square * w
        slopes, square_slopes = rows[:, 2:].chunk(2, dim=1)
        h_gradient = torch.addcmul(of_mean * w * slopes, of_square * w, square_slopes)
        w_gradient = of_mean * rows[:, :1] + of_square * rows[:, 1:2]
        return h_gradient, w_gradient.squeeze(1), None, None


def _row_sums(tile: Tile, by_slot: Tensor, with_slopes: bool) -> Tensor:
    """Return, for each row i, the sums over j of L w_j and L^2 w_j^2, and if asked those of
    L' w_j h_j and L L' w_j^2 h_j, where L' is the slope of L in the logit."""
    stack = by_slot[tile.slots].unflatten(0, (-1, tile.size))
    h, w, w_squared, prior = stack.tensor_split([-3, -2, -1], dim=2)
    logits = torch.bmm(h[:, tile.rows], h.mT).add_(prior[:, :1])
    # The cross-entropy is softplus(logit) for an unlinked pair and softplus(-logit) otherwise.
    logits.view(-1).scatter_(0, tile.linked, -1, reduce="multiply")
    logits.view(-1).index_fill_(0, tile.listed, NO_ERROR_LOGIT)
    errors = F.softplus(logits)
    gated = errors * w.mT.contiguous()
    sums = [gated.sum(2, keepdim=True), gated.square_().sum(2, keepdim=True)]
    if with_slopes:
        slopes = logits.sigmoid_()
        slopes.view(-1).scatter_(0, tile.linked, -1, reduce="multiply")
        sums += [torch.bmm(slopes, w * h), torch.bmm(errors.mul_(slopes), w_squared * h)]
    return torch.cat(sums, dim=2).flatten(0, 1)
