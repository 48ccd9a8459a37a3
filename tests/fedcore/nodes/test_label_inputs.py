import torch
from torch import nn

from fedcore.nodes.graph import Graph
from fedcore.nodes.label_inputs import masked, predict_unseen

LABELS = torch.eye(3)[torch.arange(3000) % 3] * (torch.arange(3000) < 2000)[:, None]
GRAPH = Graph(torch.cat([torch.ones(3000, 1), LABELS], dim=1), torch.zeros(2, 0))


def test_a_node_is_either_shown_or_judged():
    torch.manual_seed(0)
    graph, targets = masked(GRAPH, LABELS / 2000)
    shown, judged = graph.x[:, 1:].any(dim=1), targets.any(dim=1)
    assert (shown ^ judged).tolist() == LABELS.any(dim=1).tolist()
    assert abs(targets.sum() - 1) < 0.1


def test_a_network_that_copies_labels_gains_nothing():
    class Copy(nn.Module):
        def forward(self, x, edge_index, edge_attr):
            return 10 * x[:, 1:]

    assert predict_unseen(Copy(), GRAPH, 2500).allclose(torch.full((2500, 3), 1 / 3))
