"""Build a `GraphSet`, for `task=anomaly`, from a folder's tables."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.arrays import IntArray
from fedcore.data.assembly import simple_edges
from fedcore.data.cells import Table, as_objects, first_rows, number_ids
from fedcore.data.features import read_features
from fedcore.data.forms import GraphSet, Label
from fedcore.data.labels import read_graph_labels, read_graph_split, settle_graph_split
from fedcore.data.source import OpenFolder


class _Nodes:
    """All nodes in their canonical order: by graph id, then by node id."""

    def __init__(self, source: OpenFolder) -> None:
        self._findings = source.findings
        tables = source.tables
        if "nodes" in tables:
            mentions = [(tables["nodes"], "node")]
        else:
            mentions = [(tables["edges"], "source"), (tables["edges"], "target")]
            mentions += [(tables["features"], "node")] if "features" in tables else []
        self.file = mentions[0][0].file
        self.graph_ids, graphs = number_ids(*(table["graph"] for table, _ in mentions))
        self._names, names = number_ids(*(table[role] for table, role in mentions))
        if not len(self._names):
            source.findings.problem(f"{self.file} has no rows below its header. Add graphs.")
            raise source.findings.error()
        keys = self._keys(graphs, names)
        self.rows, repeated = first_rows(keys)
        if "nodes" in tables:
            remedy = "Give each node of a graph one row."
            tables["nodes"]["node"].refuse(repeated, "listed twice", remedy, source.findings)
        self._sorted_keys = pa.array(keys[self.rows])
        self.graph_of, name_of = np.divmod(keys[self.rows], len(self._names))
        self.ids = as_objects(self._names)[name_of]

    def locate(self, table: Table, *roles: str) -> IntArray:
        """Return [roles, rows]: the node that each cell names, or -1 after recording a problem."""
        graphs = table["graph"].positions_in(self.graph_ids)
        no_graph, remedy = graphs < 0, f"Add it to {self.file}, or correct the row."
        table["graph"].refuse(no_graph, "no such graph", remedy, self._findings)
        found = np.empty((len(roles), len(table)), np.int64)
        for role, nodes in zip(roles, found, strict=True):
            keys = self._keys(graphs, table[role].positions_in(self._names))
            nodes[:] = pc.index_in(keys, self._sorted_keys).fill_null(-1).to_numpy()
            lost = (nodes < 0) & ~no_graph
            table[role].refuse(lost, "its graph has no such node", remedy, self._findings)
        return found

    def _keys(self, graphs: IntArray, names: IntArray) -> IntArray:
        return np.where((graphs < 0) | (names < 0), -1, graphs * len(self._names) + names)


def build_graph_set(source: OpenFolder) -> GraphSet:
    """Check the tables against each other, and raise every problem found."""
    nodes = _Nodes(source)
    edges = source.tables["edges"]
    ends = nodes.locate(edges, "source", "target")
    features = read_features(
        source, nodes.rows, nodes.graph_of, lambda table: nodes.locate(table, "node")[0]
    )
    graph_ids = as_objects(nodes.graph_ids)
    labels, given = _read_graphs(source, nodes)
    split = settle_graph_split(source, graph_ids, labels, given)
    source.findings.raise_problems()
    return GraphSet(
        graph_ids=graph_ids,
        node_ids=nodes.ids,
        ptr=np.searchsorted(nodes.graph_of, np.arange(len(graph_ids) + 1)),
        edge_index=simple_edges(ends, len(nodes.ids), edges.file, source.findings),
        features=features,
        split=split,
        labels=labels,
    )


def _read_graphs(source: OpenFolder, nodes: _Nodes) -> tuple[IntArray, IntArray | None]:
    """Return each graph's label, and its split if graphs.csv gives one."""
    unknown = np.full(len(nodes.graph_ids), Label.UNKNOWN), None
    table, findings = source.tables.get("graphs"), source.findings
    if table is None:
        if source.model is None and (source.site.normal or "label" in source.site.columns):
            findings.problem("site.yaml speaks of labels, which belong in graphs.csv. Add it.")
        return unknown
    labels, split = read_graph_labels(source, table), read_graph_split(source, table)
    cells = table["graph"]
    graph = cells.positions_in(nodes.graph_ids)
    rows, repeated = first_rows(graph)
    remedy = "List its nodes in nodes.csv, or delete the row."
    cells.refuse(graph < 0, f"no such graph in {nodes.file}", remedy, findings)
    cells.refuse(repeated & (graph >= 0), "listed twice", "Give each graph one row.", findings)
    rows = rows[graph[rows] >= 0]
    if len(rows) < len(nodes.graph_ids):
        used = source.tables["nodes" if "nodes" in source.tables else "edges"]["graph"]
        _, again = first_rows(used.positions_in(nodes.graph_ids))
        absent = (used.positions_in(number_ids(cells)[0]) < 0) & ~again
        if not absent.any():
            findings.problem(f"{table.file} lacks graphs that have features. Add them.")
        used.refuse(absent, f"not in {table.file}", "Give each graph a row there.", findings)
        return unknown
    return labels[rows], None if split is None else split[rows]
