"""Runs of three scientific workflows (Flow-Bench), and the logs of Hadoop blocks (HDFS)."""

import json
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pyarrow import concat_tables, csv, float64, string

from fedcore.anomaly.blocks import offsets
from fedcore.arrays import IntArray, TextArray
from fedcore.data.forms import Categories, Edges, Features, GraphSet, Label, Split
from fedcore.data.partition import simple_adjacency
from fedcore.errors import DataError, SettingsError
from fedcore.seeds import derive_seed

WORKFLOWS = ("eht_imaging", "eht_smili", "pycbc_inference")
HDFS = "hdfs"
NAMES = (*WORKFLOWS, HDFS)
SITES = 4
TRAINING_SHARE = 0.7
JOB_COLUMNS = (
    "wms_delay",
    "queue_delay",
    "runtime",
    "post_script_delay",
    "stage_in_delay",
    "stage_out_delay",
    "stage_in_bytes",
    "stage_out_bytes",
    "kickstart_executables_cpu_time",
)
# Three in four of the published blocks are anomalous, and few of a real log's are.
ANOMALY_STRIDE = 20


class Whole(NamedTuple):
    """A whole data set, with the kind of fault in each graph and node, or else blank."""

    graphs: GraphSet
    faults: TextArray
    node_faults: TextArray


def load_site(
    name: str, index: int, sites: int, *, seed: int, root: Path, labelled_anomalies: int = 0
) -> GraphSet:
    """Deal graphs out at random. A site trains on most of its normal ones, and on some anomalies
    that are all of one kind, which differs by site. All its other graphs are the test."""
    graphs, faults, _ = load_whole(name, root)
    own = np.random.default_rng(derive_seed(seed, "split", name)).permutation(len(faults))
    own = own[index::sites]
    normal, kinds = own[faults[own] == ""], np.unique(faults[faults != ""])
    if not len(normal):
        raise SettingsError(f"{name} has too few normal graphs for {sites} sites.")
    known = own[faults[own] == kinds[index % len(kinds)]][:labelled_anomalies]
    chosen = graphs.take(own := np.sort(own))
    trains = np.r_[normal[: int(np.ceil(round(TRAINING_SHARE * len(normal), 6)))], known]
    chosen.split[np.isin(own, trains)] = Split.TRAIN
    return chosen


@lru_cache(maxsize=len(NAMES))
def load_whole(name: str, root: Path) -> Whole:
    """Read one of `NAMES`, as its makers published it."""
    folder = root / "HDFS" if name == HDFS else root / "FlowBench" / name
    try:
        return _read_blocks(folder) if name == HDFS else _read_workflow(folder)
    except OSError as error:
        files = (
            "hdfs_train and hdfs_test_abnormal from "
            "github.com/ait-aecid/anomaly-detection-log-datasets"
            if name == HDFS
            else "the runs' CSV files, and the workflow's graph as dag.json, from "
            "github.com/PoSeiDon-Workflows/FlowBench"
        )
        raise DataError(f"Cannot load {name}: {error}\nPut {files} into {folder}.") from error


def _read_workflow(folder: Path) -> Whole:
    children = json.loads((folder / "dag.json").read_text())
    paths = sorted(folder.glob("*.csv"))
    types = dict.fromkeys(JOB_COLUMNS, float64()) | {"": string(), "anomaly_type": string()}
    options = csv.ConvertOptions(column_types=types, include_columns=list(types))
    runs = [csv.read_csv(path, convert_options=options).sort_by("") for path in paths]
    if not runs:
        raise FileNotFoundError("there is no run")
    table, jobs = concat_tables(runs).to_pandas(), pd.Index(runs[0][""].to_pylist())
    pairs = [(parent, child) for parent in children for child in children[parent]]
    ends = np.stack([jobs.get_indexer(pd.Index(side)) for side in zip(*pairs, strict=True)])
    index = np.hstack([ends + run * len(jobs) for run in range(len(runs))])
    features = Features(
        len(table),
        {name: table[name].to_numpy() for name in JOB_COLUMNS},
        {"job": Categories(np.tile(np.arange(len(jobs)), len(runs)), jobs.to_numpy(object))},
    )
    node_faults = table["anomaly_type"].replace("None", "").to_numpy(object)
    faults = node_faults.reshape(len(runs), -1).max(axis=1)
    edges = Edges(index, True, None, Features(index.shape[1])).sorted()
    ids = np.array([path.stem for path in paths], object)
    graphs = _graph_set(ids, np.full(len(runs), len(jobs)), features, edges, faults)
    return Whole(graphs, faults, node_faults)


def _read_blocks(folder: Path) -> Whole:
    normal = (folder / "hdfs_train").read_text().splitlines()
    anomalous = (folder / "hdfs_test_abnormal").read_text().splitlines()[::ANOMALY_STRIDE]
    ids, lines = zip(*(line.split(",") for line in normal + anomalous), strict=True)
    traces = [line.split() for line in lines]
    trace = np.repeat(np.arange(len(traces)), list(map(len, traces)))
    events, event = np.unique(np.concatenate(traces), return_inverse=True)
    nodes, node = np.unique(trace * len(events) + event, return_inverse=True)
    index = np.stack([node[:-1], node[1:]])[:, trace[1:] == trace[:-1]]
    owner, kind = np.divmod(nodes, len(events))
    features = Features(len(nodes), categorical={"event": Categories(kind, events.astype(object))})
    faults = np.repeat(np.array(["", "anomaly"], object), [len(normal), len(anomalous)])
    edges = Edges(index, True, None, Features(index.shape[1]))
    graphs = _graph_set(np.array(ids, object), np.bincount(owner), features, edges, faults)
    return Whole(graphs, faults, faults[owner])


def _graph_set(
    ids: TextArray, sizes: IntArray, features: Features, edges: Edges, faults: TextArray
) -> GraphSet:
    """Nodes are named by their one category."""
    ((codes, names),) = features.categorical.values()
    adjacency = simple_adjacency(edges.index, features.nodes)
    adjacency.sort_indices()
    return GraphSet(
        graph_ids=ids,
        node_ids=names[codes],
        ptr=offsets(sizes),
        edge_index=np.stack(adjacency.tocoo().coords, dtype=np.int64),
        features=features,
        split=np.full(len(ids), Split.TEST),
        labels=np.where(faults == "", Label.NORMAL, Label.ANOMALY),
        edges=edges,
    )
