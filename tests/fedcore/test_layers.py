import numpy as np
import pytest
import torch
from scipy.sparse import random_array
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from fedcore.layers import SparseMatrix, normalized_adjacency

CPU = torch.device("cpu")


def weighted_and_directed(nodes=12):
    matrix = random_array((nodes, nodes), density=0.3, rng=0, dtype=np.float32).tolil()
    matrix.setdiag(0)
    return matrix.tocsr()


@pytest.mark.parametrize("mirrored", [False, True])
def test_gradients_are_right_whether_or_not_a_matrix_is_as_symmetric_as_claimed(mirrored):
    matrix = weighted_and_directed()
    matrix = (matrix + matrix.T).tocsr() if mirrored else matrix
    x, upstream = torch.randn(12, 3, requires_grad=True), torch.randn(12, 3)
    sparse = SparseMatrix(matrix, CPU, symmetric=True)
    (sparse @ x).backward(upstream)
    np.testing.assert_allclose(x.grad, matrix.T @ upstream.numpy(), atol=1e-5)
    assert (sparse.columns is sparse.rows) == mirrored


def test_normalisation_keeps_weights_and_direction_as_pyg_does():
    matrix = weighted_and_directed()
    entries = matrix.tocoo()
    edge_index = torch.tensor(np.stack([entries.col, entries.row])).long()
    (source, target), weights = gcn_norm(edge_index, torch.tensor(entries.data), 12)
    expected = torch.zeros(12, 12).index_put_((target, source), weights)
    np.testing.assert_allclose(normalized_adjacency(matrix).toarray(), expected, atol=1e-6)
