"""Turn PyG objects into the internal forms."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, bfloat16
from torch_geometric.data import Batch, Data

from fedcore.arrays import BoolArray, FloatArray, IntArray, TextArray
from fedcore.data.assembly import default_graph_split, default_node_split, simple_edges
from fedcore.data.forms import (
    Categories,
    Edges,
    Features,
    GraphPart,
    GraphSet,
    Label,
    SiteData,
    Split,
)
from fedcore.data.problems import Findings, listed

_MASKS = {"train_mask": Split.TRAIN, "val_mask": Split.VAL, "test_mask": Split.TEST}
_MATRICES = ("adj_t", "adj")
_GRAPH_SPLITS = {"train": Split.TRAIN, "test": Split.TEST}


def task_of(objects: object) -> str:
    """One graph is for `nodes`, and many are for `anomaly`."""
    return "nodes" if isinstance(objects, Data) and not isinstance(objects, Batch) else "anomaly"


def from_pyg(objects: Data | Iterable[Data], *, to_train: bool = False) -> SiteData:
    """Read many graphs as data for `anomaly`, or one `Data` as a site's part for `nodes`.

    Each of many graphs may have `y` (0 normal, 1 anomaly, -1 unknown), `split` ("train" or
    "test") and `graph_id`. One graph may have `y` (negative if unknown), the three usual masks,
    `n_id` (ids that all sites share) and `own_mask` (false for the nodes of other sites).
    """
    findings = Findings("The PyG data")
    if task_of(objects) == "nodes":
        return _graph_part(objects, findings)
    graphs = list(_unbatched(objects))
    if not graphs or not all(isinstance(graph, Data) for graph in graphs):
        findings.problem(
            "It must be one torch_geometric Data object, or a list or dataset of them."
        )
        raise findings.error()
    data = _graph_set(graphs, findings)
    if to_train and not data.trains.any():
        findings.problem("No graph can be trained on. Add normal graphs with the split 'train'.")
        raise findings.error()
    return data


def _unbatched(objects: Any) -> Iterator[Any]:
    """Yield single graphs from a `Batch`, a collection, or a loader of batches."""
    whole = isinstance(objects, Batch) or not isinstance(objects, Iterable)
    for item in [objects] if whole else objects:
        yield from item.to_data_list() if isinstance(item, Batch) else [item]


def _graph_set(graphs: list[Data], findings: Findings) -> GraphSet:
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
    return GraphSet(
        graph_ids=ids,
        node_ids=np.concatenate([np.arange(len(x)) for x, _ in parts]).astype(str).astype(object),
        ptr=ptr,
        edge_index=simple_edges(ends, int(ptr[-1]), "edge_index", findings),
        features=_features(np.vstack([x for x, _ in parts])),
        split=np.array([_GRAPH_SPLITS[split] for split in splits])
        if given
        else default_graph_split(ids, known, findings),
        labels=known,
        edges=_edges(graphs, ends, np.arange(ends.shape[1]), findings),
    )


def _graph_part(graph: Data, findings: Findings) -> GraphPart:
    x, ends = _structure(graph, "The graph", findings)

    def per_node(key: str, default: NDArray[Any]) -> NDArray[Any]:
        values = _array(graph.get(key, default))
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
    ends = ends[:, touching]
    far = np.setdiff1d(ends, np.flatnonzero(own))
    index = np.empty(len(x), dtype=np.int64)
    index[np.concatenate([np.flatnonzero(own), far])] = np.arange(own.sum() + len(far))
    labels = _classes(y.astype(np.int64))
    return GraphPart(
        node_ids=ids[own],
        node_names=ids[own],
        far_names=ids[far],
        edge_index=simple_edges(index[ends], int(own.sum()) + len(far), "edge_index", findings),
        features=_features(x[own]),
        split=_node_split(ids[own], labels.codes, masks, findings),
        labels=labels,
        edges=_edges([graph], index[ends], touching, findings),
    )


def _edges(graphs: list[Data], ends: IntArray, rows: IntArray, findings: Findings) -> Edges | None:
    """Edges are undirected if each is also there in reverse, with the same attributes."""
    columns: dict[str, FloatArray] = {}
    for key in ("edge_attr", "edge_weight", "time"):
        if all(key in graph and len(graph[key]) == graph.num_edges for graph in graphs):
            values = np.concatenate([_array(graph[key]) for graph in graphs])[rows].astype(float)
            wide = (
                {f"{key}{at}": column for at, column in enumerate(values.T)}
                if values.ndim > 1
                else None
            )
            columns |= wide or {key: values}
    time = columns.pop("time", None)
    edges = Edges(ends, True, time, Features(len(rows), columns)).sorted()
    back = edges.reversed().sorted()
    if not all(
        np.array_equal(a, b, equal_nan=True)
        for a, b in zip(*map(_arrays, (edges, back)), strict=True)
    ):
        return edges
    once = replace(edges.take(np.flatnonzero(edges.index[0] <= edges.index[1])), directed=False)
    return once if columns or time is not None else None


def _arrays(edges: Edges) -> list[NDArray[Any]]:
    return [
        edges.index,
        *edges.features.numeric.values(),
        *([] if edges.time is None else [edges.time]),
    ]


def _structure(graph: Data, name: str, findings: Findings) -> tuple[FloatArray, IntArray]:
    """Return x [nodes, columns] and the edges [2, listed]."""
    if "edge_index" not in graph and (matrices := [key for key in _MATRICES if key in graph]):
        findings.problem(f"{name} has its edges in {matrices[0]}. Give them as edge_index.")
        raise findings.error()
    ends = _array(graph.get("edge_index", np.empty((2, 0), dtype=np.int64)))
    x = _array(graph.x) if "x" in graph else np.empty((graph.num_nodes or 0, 0))
    x = x[:, None] if x.ndim == 1 else x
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


def _array(value: Any) -> NDArray[Any]:
    if not isinstance(value, Tensor):
        return np.array(value)
    widened = value.float() if value.dtype == bfloat16 else value  # NumPy has no such type
    return widened.detach().cpu().to_dense().numpy()


def _single(value: Any) -> Any:
    values = _array(value)
    return values.item() if values.size == 1 else values.tolist()


def _ids(values: list[Any], findings: Findings) -> TextArray:
    ids = np.array(list(map(str, values)), dtype=object)
    distinct, counts = np.unique(ids, return_counts=True)
    if twice := list(distinct[counts > 1]):
        findings.problem(f"The ids {listed(twice)} are used twice. Make them distinct.")
    return ids


def _features(x: FloatArray) -> Features:
    columns = np.ascontiguousarray(x.T, dtype=np.result_type(x.dtype, np.float32))
    return Features(len(x), numeric={f"x{at}": column for at, column in enumerate(columns)})


def _classes(y: IntArray) -> Categories:
    present = np.unique(y[y >= 0])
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
