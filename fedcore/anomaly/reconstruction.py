"""Reconstruction errors, their mean and deviation, and the loss (Eq. 4-6 and 8)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fedcore.anomaly.batches import Batch

STATISTICS = ("feature mean", "feature deviation", "edge mean", "edge deviation")
# Keeps the deviation differentiable where all errors are equal, as in a graph of one node.
VARIANCE_FLOOR = 1e-6


def feature_errors(x: Tensor, x_hat: Tensor) -> Tensor:
    """Eq. 4: one minus the cosine of each row of X and its reconstruction, [nodes]."""
    return 1 - F.cosine_similarity(x, x_hat)


def error_statistics(gated_errors: Tensor, pair_moments: Tensor, data: Batch) -> Tensor:
    """Return the four `STATISTICS` [graphs, 4], from gated feature errors [nodes] and from the
    mean and mean square of the gated pair errors [graphs, 2]."""
    feature_mean = data.mean(gated_errors[:, None])
    feature_variance = data.mean((gated_errors[:, None] - data.spread(feature_mean)).square())
    edge_mean, edge_square = pair_moments.split(1, dim=1)
    edge_variance = (edge_square - edge_mean.square()).relu()
    feature_deviation = (feature_variance + VARIANCE_FLOOR).sqrt()
    edge_deviation = (edge_variance + VARIANCE_FLOOR).sqrt()
    return torch.cat([feature_mean, feature_deviation, edge_mean, edge_deviation], dim=1)


def graph_losses(statistics: Tensor, alpha: float, beta: float) -> Tensor:
    """Eq. 6: each graph's loss, which is also the paper's anomaly score, [graphs]."""
    feature_mean, feature_deviation, edge_mean, edge_deviation = statistics.unbind(1)
    features = feature_mean + beta * feature_deviation
    edges = edge_mean + beta * edge_deviation
    return alpha * features + (1 - alpha) * edges
