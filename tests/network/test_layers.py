import numpy as np
import pytest
import torch
from scipy.sparse import random_array

from fedcore import weights
from fedcore.errors import StorageError
from fedcore.layers import SparseMatrix, dropout


@pytest.mark.parametrize("density", [0, 0.2])
def test_sparse_product_and_gradient_match_dense_ones(density):
    matrix = random_array((9, 6), density=density, format="csr", dtype=np.float32, rng=100)
    dense = torch.tensor(matrix.toarray())
    x = torch.arange(18.0).view(3, 6).T.requires_grad_()
    product = SparseMatrix(matrix, torch.device("cpu")) @ x
    product.sum().backward()
    torch.testing.assert_close(product, dense @ x)
    torch.testing.assert_close(x.grad, dense.T @ torch.ones(9, 3))


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean(rate):
    torch.manual_seed(100)
    x = torch.ones(40_001, 8)
    dropped = dropout(x, rate, training=True)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 8, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)
    assert dropout(x, rate, training=False) is x


def test_state_is_a_copy_and_round_trips_with_its_integer_scalars():
    norm, other = torch.nn.BatchNorm1d(3), torch.nn.BatchNorm1d(3)
    norm(torch.arange(12.0).view(4, 3))
    state = weights.module_state(norm, "norm.")
    norm(torch.ones(4, 3))
    weights.load_module_state(other, state | {"unrelated": np.zeros(1)}, "norm.")
    torch.testing.assert_close(other.num_batches_tracked, torch.tensor(1))
    np.testing.assert_equal(weights.module_state(other, "norm."), state)
    with pytest.raises(StorageError, match="do not fit"):
        weights.load_module_state(torch.nn.BatchNorm1d(4), state, "norm.")


def test_seeded_initialisation_leaves_the_generator_alone():
    before = torch.get_rng_state()
    with weights.initialized_from(100):
        torch.nn.Linear(3, 3)
    assert torch.equal(torch.get_rng_state(), before)
