"""Read the attributes of PyG graphs as columns of their nodes and edges."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, bfloat16
from torch_geometric.data import Data, HeteroData

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.cells import Cells
from fedcore.data.edge_tables import is_plain
from fedcore.data.features import read_columns, read_numeric
from fedcore.data.forms import Edges, Features
from fedcore.data.problems import Findings, listed
from fedcore.data.source import OpenFolder
from fedcore.data.typed import as_table, from_values

TYPES = ["node_type", "edge_type"]
_TIMES = ("time", "edge_time")
_ALWAYS_NUMBERS = ("edge_attr", "edge_weight")
# What a type of node has where only other types have the attribute.
_ABSENT = {"y": -1, "train_mask": False, "val_mask": False, "test_mask": False, "own_mask": True}

Attributes = dict[str, NDArray[Any]]


def as_array(value: Any) -> NDArray[Any]:
    """Return a tensor or a list in NumPy. Lists of unequal lengths stay objects."""
    if isinstance(value, Tensor):
        widened = value.float() if value.dtype == bfloat16 else value  # NumPy has no such type
        return widened.detach().cpu().to_dense().numpy()
    try:
        return np.array(value)
    except ValueError:
        return np.fromiter(value, object)


def sort_attributes(
    source: OpenFolder, graphs: list[Data], sizes: dict[str, list[int]], read: set[str]
) -> dict[str, Attributes]:
    """Return the attributes of `nodes` and of `edges` that are not `read`, and name the rest."""
    found: dict[str, Attributes] = {"nodes": {}, "edges": {}}
    unused = []
    for key in sorted({key for graph in graphs for key in graph.keys()} - read):  # noqa: SIM118
        values = [as_array(graph[key]) if key in graph else np.empty(0) for graph in graphs]
        lengths = [len(value) if value.ndim else -1 for value in values]
        filled = [value for value in values if value.size]
        fits = [level for level in sizes if lengths == sizes[level]]
        if not fits or len({value.shape[1:] for value in filled}) > 1 or key.endswith("_mask"):
            unused.append(key)
        elif filled:
            # With as many edges as nodes, only the name can tell.
            known = source.model and source.model.columns.keys() & {key, f"{key}_0"}
            of_edges = not known and ("edge" in key or key in ("weight", "amount", "time"))
            found[fits[-1] if of_edges else fits[0]][key] = np.concatenate(filled)
    if unused:
        source.findings.notice(
            f"Ignored the attributes {listed(unused, None)}, which are masks or lack a value for "
            "each node or each edge."
        )
    for level, attributes in found.items():
        if attributes and source.model is None:
            source.findings.notice(f"Attributes of {level}: {listed(list(attributes), None)}.")
    return found


def as_cells(key: str, values: NDArray[Any]) -> Cells:
    """Return one value a row as text."""
    # A row of blanks alone would be dropped.
    columns = [("row", from_values(np.arange(len(values)))), (key, from_values(values.ravel()))]
    return as_table("PyG", columns).column(key)


def read_attributes(
    source: OpenFolder, level: str, attributes: Attributes, graph_of: IntArray
) -> Features:
    """Matrices are numbers, and anything else is typed as a file's column would be."""
    numeric: dict[str, FloatArray] = {}
    columns = {}
    for key, values in attributes.items():
        if values.dtype.kind in "biuf" and (values.ndim > 1 or key in ("x", *_ALWAYS_NUMBERS)):
            if np.isinf(values).any():
                source.findings.problem(f"{key} must be finite. Use NaN for a blank.")
            numeric |= _numeric_columns(key, values)
        else:
            columns[key] = from_values(values if values.ndim == 1 else values.tolist())
    table = as_table("PyG", [("row", from_values(np.arange(len(graph_of)))), *columns.items()])
    if table.unreadable:
        source.findings.notice(f"Ignored the attributes {listed(table.unreadable, None)}.")
    table = replace(table, text=table.text.drop_columns("row"))
    return read_columns(source, level, table, None, graph_of, numeric)


def read_pyg_edges(
    source: OpenFolder, ends: IntArray, attributes: Attributes, graph_of: IntArray
) -> Edges | None:
    """Edges are undirected if each is also there in reverse, with the same attributes."""
    model = source.model
    if model is not None and model.edges is None:
        if attributes:
            names = listed(list(attributes), None)
            source.findings.notice(f"Ignored the attributes {names}, which the model lacks.")
        return None
    time = None
    key = next((key for key in _TIMES if key in attributes), None)
    if key and attributes[key].size == len(graph_of):
        cells = as_cells(key, attributes.pop(key))
        time = read_numeric(source, None, cells, "Give numbers, or dates like 2024-01-31.")
    edges = Edges(ends, True, time, read_attributes(source, "edges", attributes, graph_of))
    directed = model.directs_edges if model else not edges.is_symmetric()
    if directed and model is None:
        source.findings.notice("Edges are directed, as not all are there both ways.")
    edges = replace(edges, directed=directed)
    return None if is_plain(edges) else edges


def flattened(graph: HeteroData, findings: Findings) -> Data:
    """Return one graph with types as categories. A type's matrices are blank at other types."""
    counts = [store.num_nodes or 0 for store in graph.node_stores]
    starts = dict(zip(graph.node_types, np.cumsum([0, *counts]), strict=False))
    sizes = dict(zip(graph.node_types, counts, strict=True))
    ends = []
    for kind, store in graph.edge_items():
        index = as_array(store.get("edge_index", []))
        fits = index.ndim == 2 and len(index) == 2 and {kind[0], kind[2]} <= sizes.keys()
        if not fits or ((index < 0) | (index >= [[sizes[kind[0]]], [sizes[kind[2]]]])).any():
            findings.problem(f"The edges {kind} need an edge_index [2, edges] within their nodes.")
            raise findings.error()
        ends.append(index + np.array([[starts[kind[0]]], [starts[kind[2]]]]))
    if any("own_mask" in store and "n_id" not in store for store in graph.node_stores):
        findings.problem("own_mask needs n_id: ids that all sites share.")
    ids = [
        f"{kind}:{name}"
        for kind, store in graph.node_items()
        for name in as_array(store.get("n_id", range(sizes[kind])))
    ]
    relations = [":".join(kind) for kind in graph.edge_types]
    edge_counts = [len(index.T) for index in ends]
    of_edges = _joined(relations, graph.edge_stores, edge_counts, findings)
    return Data(
        **graph.stores[0],
        **dict(_joined(graph.node_types, graph.node_stores, counts, findings)),
        **{key if key.startswith("edge_") else f"edge_{key}": value for key, value in of_edges},
        num_nodes=sum(counts),
        n_id=ids,
        edge_index=np.hstack([np.empty((2, 0), np.int64), *ends]),
        node_type=np.repeat(graph.node_types, counts),
        edge_type=np.repeat(relations, edge_counts),
    )


def _joined(
    kinds: list[str], stores: list[Any], counts: list[int], findings: Findings
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield each attribute over all types. A matrix means something else for each type."""
    parts: dict[str, dict[int, NDArray[Any]]] = {}
    for at, (kind, store) in enumerate(zip(kinds, stores, strict=True)):
        for key in sorted(set(store.keys()) - {"edge_index", "n_id", "num_nodes"}):
            values = as_array(store[key])
            if not values.ndim or len(values) != counts[at]:
                findings.notice(f"Ignored {key!r} of {kind!r}, which lacks a value for each row.")
                continue
            if key == "x" and values.dtype.kind not in "biuf":
                findings.problem(f"x of {kind!r} must hold numbers.")
            is_matrix = key not in _ABSENT and (values.ndim > 1 or key == "x")
            name, shape = (f"{key}_{kind}", (len(values), -1)) if is_matrix else (key, (-1,))
            parts.setdefault(name, {})[at] = values.reshape(shape) if len(values) else values
    for name, given in parts.items():
        first = next(iter(given.values()))
        absent = _ABSENT.get(name, np.nan if first.dtype.kind in "biuf" else "")
        blanks = [np.full((count, *first.shape[1:]), absent) for count in counts]
        yield name, np.concatenate([given.get(at, blank) for at, blank in enumerate(blanks)])


def _numeric_columns(key: str, values: NDArray[Any]) -> dict[str, FloatArray]:
    kind = np.result_type(values.dtype, np.float32)
    if values.ndim == 1:
        return {key: values.astype(kind)}
    columns = np.ascontiguousarray(values.reshape(len(values), np.prod(values.shape[1:])).T, kind)
    stem = key if key in ("x", "edge_attr") else f"{key}_"
    return {f"{stem}{at}": column for at, column in enumerate(columns)}
