import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.network import Network
from fedcore.data.forms import Encoded
from fedcore.settings.network import NetworkSettings

# A triangle with a repeated edge and a self loop, and a lone node.
PTR = np.array([0, 3, 4])
SIMPLE = np.array([[0, 0, 1, 1, 2, 2], [1, 2, 0, 2, 0, 1]])
GIVEN = np.array([[0, 0, 1, 2, 2], [1, 1, 2, 0, 2]])


def guesses(numbers, edge_numbers, chosen=(0, 1)):
    edges = GIVEN, Encoded(csr_array(np.eye(5, 2, dtype=np.float32)), np.float32(edge_numbers))
    features = Encoded(csr_array(np.eye(4, dtype=np.float32)), np.float32(numbers))
    graphs = Graphs(PTR, SIMPLE, features, NetworkSettings().architecture(), edges=edges)
    masked = Network(graphs.architecture, graphs.widths, seed=0, common_schema=True).masked
    generator = torch.Generator().manual_seed(0)
    for weight in masked.parameters():
        weight.data += 0.1 * torch.randn(weight.shape, generator=generator)
    found = masked(graphs.batch(np.array(chosen), torch.device("cpu")))
    return [part.detach().numpy()[..., :2] for part in found]


@pytest.mark.parametrize(("table", "row"), [(0, 0), (0, 2), (1, 0), (1, 4)])
def test_a_number_has_a_say_in_other_guesses_but_not_in_its_own(table, row):
    random = np.random.default_rng(0)
    numbers = [random.normal(size=(4, 2)), random.normal(size=(5, 2))]
    before = guesses(*numbers)[table]
    numbers[table][row, 0] += 3
    after = guesses(*numbers)[table]
    np.testing.assert_allclose(after[row, 0], before[row, 0], atol=1e-6)
    assert abs(after[row, 1, 0] - before[row, 1, 0]) > 1e-3


def test_guesses_do_not_depend_on_the_batch():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(4, 2)), random.normal(size=(5, 2))
    (nodes, edges), (swapped, same) = guesses(*numbers), guesses(*numbers, chosen=(1, 0))
    np.testing.assert_allclose(swapped, nodes[[3, 0, 1, 2]], atol=1e-6)
    np.testing.assert_allclose(same, edges, atol=1e-6)
    np.testing.assert_allclose(guesses(*numbers, chosen=(1,))[0], nodes[3:], atol=1e-6)
