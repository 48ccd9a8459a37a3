"""Small folders, and a plain view of what was read from them."""

import itertools

import numpy as np
import pytest

from fedcore.data.folder import read_folder
from fedcore.data.forms import GraphSet
from fedcore.errors import DataError


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Write a new folder. A file without a suffix is a CSV file, and `site` is site.yaml."""
    root, numbers = tmp_path_factory.mktemp("folders"), itertools.count()

    def folder(files=(), name="bank", **tables):
        path = root / str(next(numbers)) / name
        path.mkdir(parents=True)
        for file, content in (dict(files) | tables).items():
            full = "site.yaml" if file == "site" else file if "." in file else f"{file}.csv"
            (path / full).write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return folder


@pytest.fixture(scope="session")
def read(folder):
    return lambda *files, **tables: read_folder(folder(*files, **tables))


@pytest.fixture(scope="session")
def refusal(read):
    """Return the text of the error that a folder is refused with."""

    def refusal(*files, **tables):
        with pytest.raises(DataError) as caught:
            read(*files, **tables)
        return str(caught.value)

    return refusal


@pytest.fixture(scope="session")
def contents():
    """Return everything in the internal form as lists, in the order in which it is stored."""

    def contents(data):
        features = data.features
        if isinstance(data, GraphSet):
            graphs = np.repeat(data.graph_ids, np.diff(data.ptr))
            names = list(zip(graphs, data.node_ids, strict=True))
            labels = data.labels.tolist()
        else:
            names = [*data.node_names, *data.far_names]
            labels = spelled(data.labels)
        sparse = features.sparse.matrix.todok().items() if features.sparse else []
        found = {
            "nodes": names[: features.nodes],
            "edges": [(names[source], names[target]) for source, target in data.edge_index.T],
            "features": columns(features),
            "sparse": {(names[i], features.sparse.names[j]): value for (i, j), value in sparse},
            "labels": labels,
            "split": data.split.tolist(),
        }
        if edges := data.edges:
            found["rows"] = {
                "ends": [(names[source], names[target]) for source, target in edges.index.T],
                "directed": edges.directed,
                **({} if edges.time is None else {"time": numbers(edges.time)}),
                **columns(edges.features),
            }
        return found

    return contents


def columns(features):
    numeric = {name: numbers(values) for name, values in features.numeric.items()}
    return numeric | {name: spelled(column) for name, column in features.categorical.items()}


def numbers(values):
    return [None if np.isnan(value) else value for value in values.tolist()]


def spelled(column):
    return [None if code < 0 else column.values[code] for code in column.codes]
