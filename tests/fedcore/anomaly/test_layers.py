import numpy as np
import pytest
import torch
from scipy.sparse import eye_array, random_array

from fedcore import weights
from fedcore.adam import Adam
from fedcore.anomaly.convolution import Layer
from fedcore.errors import StorageError
from fedcore.layers import SparseMatrix, dropout
from fedcore.settings import resolve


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


def test_a_sigmoid_layer_drops_values_with_their_gradients_and_keeps_the_mean():
    torch.manual_seed(100)
    settings = resolve({"network": {"activation": "sigmoid", "dropout": 0.25, "hidden": 4}})
    layer = Layer(4, settings.network.architecture())
    x, alone = torch.randn(20_000, 4), SparseMatrix(eye_array(20_000).tocsr(), torch.device("cpu"))
    found, bias = layer(x, alone), layer.convolution.bias
    expected = layer.convolution(x, alone).sigmoid() * (found != 0)
    gradients = [torch.autograd.grad(y.square().mean(), bias) for y in (found, expected)]
    torch.testing.assert_close([found, gradients[0]], [expected, gradients[1]])
    assert (found == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert layer.eval()(x, alone).mean().item() == pytest.approx(found.mean().item(), rel=0.01)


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


def test_adam_is_that_of_pytorch():
    torch.manual_seed(100)
    theirs = [torch.randn(shape, requires_grad=True) for shape in [(3, 5), (1,), (7,)]]
    ours = [weight.detach().clone() for weight in theirs]
    stock, adam = torch.optim.Adam(theirs, 0.1, weight_decay=0.01), Adam(ours, 0.1, 0.01)
    for _ in range(5):
        for weight in theirs:
            weight.grad = torch.randn_like(weight)
        adam.step([weight.grad for weight in theirs])
        stock.step()
    torch.testing.assert_close(ours, theirs)


def test_seeded_initialisation_leaves_the_generator_alone():
    before = torch.get_rng_state()
    with weights.initialized_from(100):
        torch.nn.Linear(3, 3)
    assert torch.equal(torch.get_rng_state(), before)
