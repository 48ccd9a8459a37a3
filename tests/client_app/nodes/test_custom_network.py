import pandas as pd
import pytest
from torch import nn
from torch_geometric.nn import GATv2Conv

import trellis
from benchmarks.example_folders import write_banks
from client_app.source import read_source
from fedcore.errors import PolicyError, SettingsError
from fedcore.nodes.architecture import Inputs
from fedcore.nodes.custom import Custom, register
from fedcore.settings import resolve

BARE = {"rounds": 2, "neighbors": "none", "classifier.blend": False, "pages": False}
BARE |= {"classifier.compare-alone": False}


def test_a_pyg_module_is_trained_saved_and_given_the_edges_columns(tmp_path):
    seen = set()

    class Mine(nn.Module):
        def __init__(self, in_channels, out_channels, edge_dim):
            super().__init__()
            self.conv = GATv2Conv(in_channels, out_channels, edge_dim=edge_dim)

        def forward(self, x, edge_index, edge_attr):
            seen.add(len(edge_attr) == edge_index.shape[1])
            return self.conv(x, edge_index, edge_attr)

    write_banks(banks := [tmp_path / "a", tmp_path / "b"], accounts=400)
    result = trellis.run(sites=banks, settings=BARE, network=Mine, out=tmp_path / "run")
    assert seen == {True} and result.history[1]["loss"] < result.history[0]["loss"]
    table = trellis.load_model(result.model_dir("a"), network=Mine).score(banks[0])
    assert table.score.equals(pd.read_csv(result.folder / "sites/a/predictions.csv").score)


def test_a_real_site_loads_only_the_network_that_it_names(banks):
    name = "torch_geometric.nn:GCNConv"
    settings = resolve({"task": "nodes", "classifier.network": name})
    trusting, other = banks(f"network: {name}", "network: torch_geometric.nn:SAGEConv")
    read_source(trusting, settings).require_own_network(settings)
    assert type(Custom(name, Inputs(3), 2).module).__name__ == "GCNConv"
    with pytest.raises(PolicyError, match=f"refuses classifier.network={name}"):
        read_source(other, settings).require_own_network(settings)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("no.such:Net", "Cannot import"),
        ("torch.nn:ReLU", "must take `in_channels`"),
        (register(lambda in_channels, out_channels: nn.LazyLinear(2), "tests:lazy"), "lazy layers"),
    ],
)
def test_a_network_that_cannot_work_is_refused_with_advice(name, advice):
    with pytest.raises(SettingsError, match=advice):
        Custom(name, Inputs(3), 2)
