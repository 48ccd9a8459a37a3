"""Let a network read its site's training labels, by masked label prediction (Shi et al., 2021).

The labels are the last columns of a dense `x`, one-hot. No node is ever judged while its own label
is shown.
"""

import torch
from torch import Tensor, nn

from fedcore.nodes.classifier import predict
from fedcore.nodes.graph import Graph

SHOWN = 0.6  # the share of the labels that a training step shows


def masked(graph: Graph, targets: Tensor) -> tuple[Graph, Tensor]:
    """Hide some labels at random, and move the other labelled nodes' share of the loss to those."""
    assert isinstance(graph.x, Tensor)
    own, classes = targets.shape
    hidden = torch.rand_like(graph.x[:, :1]) >= SHOWN
    labelled = graph.x[:own, -classes:].sum(dim=1, keepdim=True) > 0
    weights = torch.where(labelled, hidden[:own] / (1 - SHOWN), 1)
    return _without(graph, hidden, classes), targets * weights


def predict_unseen(network: nn.Module, graph: Graph, own: int) -> Tensor:
    """Do what `predict` does, but score the labelled nodes in two turns, each half hidden."""
    assert isinstance(graph.x, Tensor)
    scores = predict(network, graph, own)
    classes, places = scores.shape[1], torch.arange(len(graph.x), device=graph.device)[:, None]
    labelled = graph.x[:, -classes:].sum(dim=1, keepdim=True) > 0
    for half in range(2):
        hidden = labelled & (places % 2 == half)
        unseen = predict(network, _without(graph, hidden, classes), own)
        scores = torch.where(hidden[:own], unseen, scores)
    return scores


def _without(graph: Graph, hidden: Tensor, classes: int) -> Graph:
    assert isinstance(graph.x, Tensor)
    x = graph.x.clone()
    x[:, -classes:] *= ~hidden
    return graph._replace(x=x)
