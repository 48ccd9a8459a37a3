"""Write an embedded example as one folder of tables for each site, to try a real federation on.

python benchmarks/example_folders.py anomaly data/a data/b data/c
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from fedcore.data.forms import Features, Label, Split
from fedcore.data.graphs_example import generate_site
from fedcore.data.nodes_example import generate_graph
from fedcore.data.partition import random_split
from fedcore.data.transactions_example import generate_transactions

SPLITS = {split.value: split.name.lower() for split in Split}
LABELS = {label.value: label.name.lower() for label in Label}
Tables = dict[str, dict[str, object]]


def write_example(task: str, folders: list[Path], seed: int = 0) -> None:
    """Graphs are called `ledger-N` and nodes `account-N`."""
    if task == "transactions":
        write_banks(folders, seed)
        return
    for index, folder in enumerate(folders):
        folder.mkdir(parents=True)
        (folder / "site.yaml").write_text("allow: [scores]\n")
        tables = _graphs(index, seed) if task == "anomaly" else _nodes(index, len(folders), seed)
        for name, columns in tables.items():
            pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)


def write_banks(folders: list[Path], seed: int = 0, accounts: int = 4000) -> None:
    """Write the transactions example, for `task=nodes`."""
    graph = generate_transactions(seed, accounts)
    assert graph.columns and graph.edges
    ids, owner = _ids("account", accounts), np.arange(accounts) % len(folders)
    nodes = pd.DataFrame({"node": ids, **_columns(graph.columns)})
    nodes["label"] = np.array(graph.classes)[graph.labels]
    nodes["split"] = [SPLITS[split] for split in random_split(accounts, seed, graph.shares)]
    source, target = ids[graph.edges.index]
    edges = {"source": source, "target": target, "time": graph.edges.time}
    transfers = pd.DataFrame(edges | _columns(graph.edges.features))
    for index, folder in enumerate(folders):
        folder.mkdir(parents=True)
        (folder / "site.yaml").write_text("allow: [scores]\n")
        nodes[owner == index].to_csv(folder / "nodes.csv", index=False)
        listed = (owner[graph.edges.index] == index).any(axis=0)
        transfers[listed].to_csv(folder / "transactions.csv", index=False)


def _columns(features: Features) -> dict[str, np.ndarray]:
    named = {name: column.values[column.codes] for name, column in features.categorical.items()}
    return features.numeric | named


def _graphs(index: int, seed: int) -> Tables:
    site = generate_site(index, seed).graphs
    graphs, nodes = _ids("ledger", len(site.graph_ids)), _ids("account", len(site.node_ids))
    graph_of = np.repeat(graphs, np.diff(site.ptr))
    source, target = site.edge_index[:, site.edge_index[0] < site.edge_index[1]]
    return {
        "graphs": {
            "graph": graphs,
            "split": [SPLITS[split] for split in site.split],
            "label": [LABELS[label] for label in site.labels],
        },
        "nodes": {"graph": graph_of, "node": nodes, **_columns(site.features)},
        "edges": {"graph": graph_of[source], "source": nodes[source], "target": nodes[target]},
    }


def _nodes(index: int, sites: int, seed: int) -> Tables:
    graph = generate_graph(seed)
    count = len(graph.labels)
    nodes = _ids("account", count)
    own = np.random.default_rng(seed).integers(sites, size=count) == index
    source, target = graph.adjacency.nonzero()
    listed = (source < target) & (own[source] | own[target])
    writer, word = graph.indicators[own].nonzero()
    return {
        "nodes": {
            "node": nodes[own],
            "label": [f"topic-{label}" for label in graph.labels[own]],
            "split": [SPLITS[split] for split in random_split(count, seed)[own]],
        },
        "edges": {"source": nodes[source[listed]], "target": nodes[target[listed]]},
        "features": {"node": nodes[own][writer], "feature": [f"word-{index}" for index in word]},
    }


def _ids(kind: str, count: int) -> np.ndarray:
    return np.array([f"{kind}-{number}" for number in range(count)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["anomaly", "nodes", "transactions"])
    parser.add_argument("folders", type=Path, nargs="+")
    write_example(**vars(parser.parse_args()))
