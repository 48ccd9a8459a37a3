import networkx as nx
import numpy as np
import pytest
import torch
from scipy.sparse import block_diag, csr_array

from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.blocks import offsets
from fedcore.anomaly.network import Network
from fedcore.anomaly.trainer import Trainer
from fedcore.data.forms import Encoded
from fedcore.settings import resolve
from fedcore.settings.network import NetworkSettings


@pytest.fixture(scope="session")
def assorted():
    """Every degenerate graph, and ordinary ones of unlike sizes."""
    degenerate = [nx.empty_graph(1), nx.empty_graph(5), nx.path_graph(2), nx.complete_graph(6)]
    regular = [nx.cycle_graph(7), nx.star_graph(40), nx.empty_graph(1)]
    return degenerate + regular + [nx.gnm_random_graph(n, 2 * n, seed=n) for n in (9, 20, 21, 90)]


@pytest.fixture(scope="session")
def make_trainer():
    """Build a trainer for NetworkX graphs with random features, under `network.*` keys."""

    def make(shapes, keys=None, *, preset=None, labels=4, numeric=2, common_schema=True, **options):
        keys = {f"network.{key}": value for key, value in (keys or {}).items()}
        settings = resolve(
            {"preset": preset, "network.hidden": 12, "network.masking": False} | keys
        ).network
        adjacency = block_diag([nx.to_scipy_sparse_array(shape) for shape in shapes], format="csr")
        nodes, random = adjacency.shape[0], np.random.default_rng(100)
        one_hot = np.eye(labels + 1, labels, dtype=np.float32)  # the last row is a blank
        features = Encoded(
            csr_array(one_hot[random.integers(labels + 1, size=nodes)]),
            random.standard_normal((nodes, numeric), np.float32),
        )
        ptr, edge_index = offsets([len(shape) for shape in shapes]), np.stack(adjacency.nonzero())
        graphs = Graphs(ptr, edge_index, features, settings.architecture())
        network = Network(graphs.architecture, graphs.widths, seed=100, common_schema=common_schema)
        torch.manual_seed(100)
        return Trainer(network, graphs, settings.schedule(), torch.device("cpu"), **options)

    return make


@pytest.fixture(scope="session")
def trainer_of():
    """Build the default trainer of a site, on its discrete features."""

    def make(site, *, common_schema=True):
        settings, features = resolve({}).network, site.features
        discrete = features.indicators
        if features.categorical:
            codes, values = features.categorical["role"]
            discrete = csr_array(np.eye(len(values), dtype=np.float32)[codes])
        elif discrete is None:
            discrete = csr_array((features.nodes, 0), dtype=np.float32)
        encoded = Encoded(discrete, np.empty((features.nodes, 0), np.float32))
        graphs = Graphs(site.ptr, site.edge_index, encoded, settings.architecture())
        network = Network(graphs.architecture, graphs.widths, seed=100, common_schema=common_schema)
        return Trainer(network, graphs, settings.schedule(), torch.device("cpu"))

    return make


@pytest.fixture
def encode():
    """Turn NetworkX graphs, with optional node labels and numbers, into what the views read."""

    def encode(graphs, labels=None, numbers=None):
        ptr = offsets(np.array([len(graph) for graph in graphs]))
        adjacency = nx.to_scipy_sparse_array(nx.disjoint_union_all(graphs))
        none = np.zeros((ptr[-1], 0), np.float32)
        discrete = csr_array(none if labels is None else np.eye(4, dtype=np.float32)[labels])
        features = Encoded(discrete, none if numbers is None else np.float32(numbers))
        edges = np.stack(adjacency.nonzero())
        return Graphs(ptr, edges, features, NetworkSettings().architecture()), features

    return encode
