"""Build a `GraphSet`, for `task=anomaly`, from a folder's tables."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.arrays import IntArray
from fedcore.data.cells import Table, as_objects, first_rows, number_ids
from fedcore.data.edge_tables import read_edges, settle_edges
from fedcore.data.events import read_steps, spell_events_one_way
from fedcore.data.features import read_features
from fedcore.data.forms import Features, GraphSet
from fedcore.data.labels import read_graph_marks, settle_graph_split
from fedcore.data.marks import Marks, gather_marks
from fedcore.data.roles import ENDS
from fedcore.data.source import OpenFolder


class _Nodes:
    """All nodes in their canonical order: by graph id, then by node id."""

    def __init__(self, source: OpenFolder) -> None:
        self._findings = source.findings
        tables = source.tables
        if "nodes" in tables:
            mentions = [(tables["nodes"], "node")]
        elif "events" in tables:
            mentions = [(tables["events"], "event")]
        else:
            mentions = [(source.edges, end) for end in ENDS]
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
    if is_log := source.structure == "events":
        spell_events_one_way(source)
    nodes, table = _Nodes(source), source.edges
    if is_log:
        kinds = table["event"].take(nodes.rows).categories()
        features = Features(len(nodes.ids), categorical={"event": kinds})
        (node,) = nodes.locate(table, "event")
        ends, edges = read_steps(source, node, nodes.graph_of[node])
        if source.model is not None and "event" not in source.model.columns:
            source.findings.problem("The model was not trained on events. Score data of its form.")
    else:
        ends = nodes.locate(table, *ENDS)
        features = read_features(
            source, nodes.rows, nodes.graph_of, lambda table: nodes.locate(table, "node")[0]
        )
        edges = read_edges(source, table, ends, nodes.graph_of[ends[0]])
    graph_ids = as_objects(nodes.graph_ids)
    labels, given = read_graph_marks(source, _gather(source, nodes))
    split = settle_graph_split(source, graph_ids, labels, given)
    source.findings.raise_problems()
    edge_index, edges = settle_edges(
        edges, ends, len(nodes.ids), table.file, source.findings, in_order=is_log
    )
    return GraphSet(
        graph_ids=graph_ids,
        node_ids=nodes.ids,
        ptr=np.searchsorted(nodes.graph_of, np.arange(len(graph_ids) + 1)),
        edge_index=edge_index,
        features=features,
        split=split,
        labels=labels,
        edges=edges,
    )


def _gather(source: OpenFolder, nodes: _Nodes) -> Marks:
    """Check that graphs.csv lists each graph once, and return its marks and those of labels.csv."""
    table, findings = source.tables.get("graphs"), source.findings
    if table is None:
        return gather_marks(source, None, np.arange(0), nodes.graph_ids)
    cells = table["graph"]
    graph = cells.positions_in(nodes.graph_ids)
    rows, repeated = first_rows(graph)
    remedy = "List its nodes in nodes.csv, or delete the row."
    cells.refuse(graph < 0, f"no such graph in {nodes.file}", remedy, findings)
    cells.refuse(repeated & (graph >= 0), "listed twice", "Give each graph one row.", findings)
    rows = rows[graph[rows] >= 0]
    if len(rows) < len(nodes.graph_ids):
        used = source.tables.get("nodes", source.edges)["graph"]
        _, again = first_rows(used.positions_in(nodes.graph_ids))
        absent = (used.positions_in(number_ids(cells)[0]) < 0) & ~again
        if not absent.any():
            findings.problem(f"{table.file} lacks graphs that have features. Add them.")
        used.refuse(absent, f"not in {table.file}", "Give each graph a row there.", findings)
    row_of = np.full(len(nodes.graph_ids), -1)
    row_of[graph[rows]] = rows
    return gather_marks(source, table, row_of, nodes.graph_ids)
