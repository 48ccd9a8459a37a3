from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import trellis


def _run(out, data=None, **keys):
    keys = {"seed": 100, "rounds": 3, "pages": False, "device": "cpu"} | keys
    result = trellis.run(sites=data, settings=keys, out=out)
    text = dict.fromkeys(["graph", "node_1", "node_2", "node_3"], str)
    tables = {
        path.parent.name: pd.read_csv(path, dtype=text, keep_default_na=False).set_index("graph")
        for path in sorted(out.glob("sites/*/scores.csv"))
    }
    return SimpleNamespace(result=result, metrics=result.metrics, tables=tables)


@pytest.fixture
def run(tmp_path_factory):
    """Run a few rounds, and return the result with each site's scores."""
    return lambda *data, **keys: _run(tmp_path_factory.mktemp("run"), *data, **keys)


@pytest.fixture(scope="package")
def example(tmp_path_factory):
    return _run(
        tmp_path_factory.mktemp("example"), **{"dataset": "example", "rounds": 10, "sites": 4}
    )


@pytest.fixture
def trees():
    """Make PyG trees with three kinds of node and one number."""

    def trees(count, seed, **attributes):
        random = np.random.default_rng(seed)
        made = []
        for size in random.integers(8, 16, count):
            children = np.arange(1, size)
            edges = torch.tensor(np.stack([children, random.integers(children)]))
            x = np.column_stack([np.eye(3)[random.integers(3, size=size)], random.random(size)])
            made.append(Data(x=torch.tensor(x).float(), edge_index=edges, **attributes))
        return made

    return trees
