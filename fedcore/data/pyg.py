"""Turn PyG objects into the internal forms."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch_geometric.data import Batch, Data, HeteroData

from fedcore.arrays import BoolArray, FloatArray, IntArray, TextArray
from fedcore.data.assembly import default_graph_split, default_node_split
from fedcore.data.edge_tables import settle_edges
from fedcore.data.forms import MAX_CLASSES, Categories, GraphPart, GraphSet, Label, SiteData, Split
from fedcore.data.labels import read_classes, read_node_split
from fedcore.data.problems import Findings, listed
from fedcore.data.pyg_columns import (
    TYPES,
    as_array,
    as_cells,
    flattened,
    read_attributes,
    read_pyg_edges,
    sort_attributes,
)
from fedcore.data.schema import Schema
from fedcore.data.site_file import SiteFile
from fedcore.data.source import OpenFolder

_STRUCTURE = {"x", "y", "edge_index", "num_nodes", "n_id"}
_MASKS = {"train_mask": Split.TRAIN, "val_mask": Split.VAL, "test_mask": Split.TEST}
_MATRICES = ("adj_t", "adj")
_GRAPH_SPLITS = {"train": Split.TRAIN, "test": Split.TEST}


def task_of(objects: object) -> str:
    """One graph is for `nodes`, and many are for `anomaly`."""
    is_one = isinstance(objects, Data | HeteroData) and not isinstance(objects, Batch)
    return "nodes" if is_one else "anomaly"


def from_pyg(
    objects: Any,
    *,
    to_train: bool = False,
    model: Schema | None = None,
    findings: Findings | None = None,
) -> SiteData:
    """Read many graphs as data for `anomaly`, or one `Data` as a site's part for `nodes`.

    Each of many graphs may have `y` (0 normal, 1 anomaly, -1 unknown), `split` ("train" or
    "test") and `graph_id`. One graph may have `y` (negative if unknown), the three usual masks,
    `n_id` (ids that all sites share) and `own_mask` (false for the nodes of other sites).
    Further attributes of nodes and edges are columns. When scoring, the `model` says which count.
    """
    findings, task = findings or Findings("The PyG data"), task_of(objects)
    source = OpenFolder("", task, SiteFile(categorical=TYPES), {}, findings, model)
    graphs = [objects] if task == "nodes" else list(_unbatched(objects))
    if not graphs or not all(isinstance(graph, Data | HeteroData) for graph in graphs):
        findings.problem(
            "It must be one PyG `Data` or `HeteroData` object, a list or dataset of them, "
            "NetworkX graphs, or pandas tables."
        )
        raise findings.error()
    graphs = [flattened(g, findings) if isinstance(g, HeteroData) else g for g in graphs]
    if task == "nodes":
        return _graph_part(graphs[0], source)
    data = _graph_set(graphs, source)
    if to_train and not data.trains.any():
        findings.problem("No graph can be trained on. Add normal graphs with the split 'train'.")
        raise findings.error()
    return data


def _unbatched(objects: Any) -> Iterator[Any]:
    """Yield single graphs from a `Batch`, a collection, or a loader of batches."""
    whole = isinstance(objects, Batch) or not isinstance(objects, Iterable)
    for item in [objects] if whole else objects:
        yield from item.to_data_list() if isinstance(item, Batch) else [item]


def _graph_set(graphs: list[Data], source: OpenFolder) -> GraphSet:
    findings = source.findings
    parts = [_structure(graph, f"Graph {at}", findings) for at, graph in enumerate(graphs)]
    if len(widths := sorted({x.shape[1] for x, _ in parts})) > 1:
        findings.problem(f"x has {listed(widths)} columns in different graphs. Use one width.")
    ids = _ids([_single(graph.get("graph_id", at)) for at, graph in enumerate(graphs)], findings)
    labels = [_single(graph.get("y", Label.UNKNOWN)) for graph in graphs]
    if wrong := [at for at, label in enumerate(labels) if label not in list(Label)]:
        findings.problem(
            f"Graph {wrong[0]} has y = {labels[wrong[0]]}. Use 0 for normal, 1 for an anomaly "
            "and -1 for unknown, or leave y out."
        )
    splits = [graph.get("split") for graph in graphs]
    given = any(split is not None for split in splits)
    if given and (
        wrong := [at for at, split in enumerate(splits) if str(split) not in _GRAPH_SPLITS]
    ):
        findings.problem(f"Graph {wrong[0]} has split = {splits[wrong[0]]!r}. Use train or test.")
    findings.raise_problems()

    known = np.array(labels, dtype=np.int64)
    ptr = np.cumsum([0, *(len(x) for x, _ in parts)])
    ends = np.hstack([edges + start for (_, edges), start in zip(parts, ptr[:-1], strict=True)])
    sizes = {"nodes": np.diff(ptr).tolist(), "edges": [edges.shape[1] for _, edges in parts]}
    found = sort_attributes(source, graphs, sizes, {*_STRUCTURE, "split", "graph_id"})
    graph_of = np.repeat(np.arange(len(graphs)), np.diff(ptr))
    found["nodes"]["x"] = np.vstack([x for x, _ in parts])
    features = read_attributes(source, "nodes", found["nodes"], graph_of)
    edges = read_pyg_edges(source, ends, found["edges"], graph_of[ends[0]])
    findings.raise_problems()
    edge_index, edges = settle_edges(edges, ends, int(ptr[-1]), "edge_index", Findings(""))
    return GraphSet(
        graph_ids=ids,
        node_ids=np.concatenate([np.arange(len(x)) for x, _ in parts]).astype(str).astype(object),
        ptr=ptr,
        edge_index=edge_index,
        features=features,
        split=np.array([_GRAPH_SPLITS[split] for split in splits])
        if given
        else default_graph_split(ids, known, findings),
        labels=known,
        edges=edges,
    )


def _graph_part(graph: Data, source: OpenFolder) -> GraphPart:
    findings = source.findings
    x, ends = _structure(graph, "The graph", findings)

    def per_node(key: str, default: NDArray[Any]) -> NDArray[Any]:
        values = as_array(graph.get(key, default))
        if values.shape in ((len(x),), (len(x), 1)):
            return values.ravel()
        findings.problem(
            f"{key} has shape {list(values.shape)}, but needs one entry for each of {len(x):,} "
            "nodes. To find anomalous graphs, pass a list of graphs."
        )
        return default

    own = per_node("own_mask", np.ones(len(x))).astype(bool)
    ids = _ids(per_node("n_id", np.arange(len(x))).tolist(), findings)
    y = np.nan_to_num(per_node("y", np.full(len(x), -1)), nan=-1)[own]
    masks = {
        key: per_node(key, np.zeros(len(x))).astype(bool)[own] for key in _MASKS if key in graph
    }
    if not own.any() or (not own.all() and "n_id" not in graph):
        findings.problem("own_mask must keep a node, and needs n_id: ids that all sites share.")
    if y.dtype.kind not in "biuf" or (y != y.astype(np.int64)).any():
        findings.problem("y must hold whole numbers, one for each class, and -1 if unknown.")
    if np.any(sum(masks.values(), 0) > 1):
        findings.problem("A node is in two of train_mask, val_mask and test_mask. Keep it in one.")
    findings.raise_problems()

    touching = np.flatnonzero(own[ends].any(axis=0))
    sizes = {"nodes": [len(x)], "edges": [ends.shape[1]]}
    found = sort_attributes(source, [graph], sizes, {*_STRUCTURE, *_MASKS, "own_mask"})
    of_nodes = {key: values[own] for key, values in (found["nodes"] | {"x": x}).items()}
    of_edges = {key: values[touching] for key, values in found["edges"].items()}
    ends = ends[:, touching]
    far = np.setdiff1d(ends, np.flatnonzero(own))
    index = np.empty(len(x), dtype=np.int64)
    index[np.concatenate([np.flatnonzero(own), far])] = np.arange(own.sum() + len(far))
    labels = _classes(y.astype(np.int64), findings)
    # NetworkX graphs bring their labels and splits along under the names that files have.
    if "y" not in graph and np.size(of_nodes.get("label", ())) == len(y):
        labels = read_classes(source, as_cells("label", of_nodes.pop("label")))
    if not masks and np.size(of_nodes.get("split", ())) == len(y):
        split = read_node_split(
            source, as_cells("split", of_nodes.pop("split")), ids[own], labels.codes
        )
    else:
        split = _node_split(ids[own], labels.codes, masks, findings)
    features = read_attributes(source, "nodes", of_nodes, np.zeros(len(y), np.int64))
    edges = read_pyg_edges(source, index[ends], of_edges, np.zeros(len(touching), np.int64))
    findings.raise_problems()
    edge_index, edges = settle_edges(
        edges, index[ends], len(y) + len(far), "edge_index", Findings("")
    )
    return GraphPart(
        node_ids=ids[own],
        node_names=ids[own],
        far_names=ids[far],
        edge_index=edge_index,
        features=features,
        split=split,
        labels=labels,
        edges=edges,
    )


def _structure(graph: Data, name: str, findings: Findings) -> tuple[FloatArray, IntArray]:
    """Return x [nodes, columns] and the edges [2, listed]."""
    if "edge_index" not in graph and (matrices := [key for key in _MATRICES if key in graph]):
        findings.problem(f"{name} has its edges in {matrices[0]}. Give them as edge_index.")
        raise findings.error()
    ends = as_array(graph.get("edge_index", np.empty((2, 0), dtype=np.int64)))
    x = as_array(graph.x) if "x" in graph else np.empty((graph.num_nodes or 0, 0))
    x = x[:, None] if x.ndim == 1 else x
    if x.dtype.kind not in "biuf":
        findings.problem(f"{name} has text in x. Give x numbers, and text an attribute of its own.")
        raise findings.error()
    if x.ndim != 2 or not len(x) or np.isinf(x).any():
        findings.problem(f"{name} needs nodes: finite x of shape [nodes, columns], or num_nodes.")
        raise findings.error()
    if not ends.size:
        return x, np.empty((2, 0), dtype=np.int64)
    if ends.ndim != 2 or len(ends) != 2 or ends.dtype.kind not in "iu":
        findings.problem(f"{name} needs an edge_index of integers with shape [2, edges].")
    elif (outside := ends[(ends < 0) | (ends >= len(x))]).size:
        findings.problem(f"{name} has {len(x):,} nodes, but an edge to node {outside[0]}.")
    return x, ends


def _single(value: Any) -> Any:
    values = as_array(value)
    return values.item() if values.size == 1 else values.tolist()


def _ids(values: list[Any], findings: Findings) -> TextArray:
    ids = np.array(list(map(str, values)), dtype=object)
    distinct, counts = np.unique(ids, return_counts=True)
    if twice := list(distinct[counts > 1]):
        findings.problem(f"The ids {listed(twice)} are used twice. Make them distinct.")
    return ids


def _classes(y: IntArray, findings: Findings) -> Categories:
    present = np.unique(y[y >= 0])
    if len(present) > MAX_CLASSES:
        findings.problem(f"y has {len(present):,} classes, and the limit is {MAX_CLASSES:,}.")
    return Categories(
        np.where(y >= 0, np.searchsorted(present, y), -1), present.astype(str).astype(object)
    )


def _node_split(
    ids: TextArray, classes: IntArray, masks: dict[str, BoolArray], findings: Findings
) -> IntArray:
    if not masks:
        return default_node_split(ids, classes, findings)
    split = np.full(len(ids), Split.NONE)
    for key, mask in masks.items():
        split[mask & (classes >= 0)] = _MASKS[key]
    return split
