"""Read the direction, time and columns of edges, for either task."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data.advice import likely_header
from fedcore.data.assembly import simple_edges
from fedcore.data.cells import Table
from fedcore.data.features import read_columns, read_numeric
from fedcore.data.forms import Edges
from fedcore.data.problems import Findings, counted, listed, shown
from fedcore.data.site_file import SITE_FILE, column_key
from fedcore.data.source import OpenFolder

TIME_REMEDY = (
    "Write times like 2024-01-31 09:30:00 or as plain numbers, or list the column under `ignore:` "
    f"in {SITE_FILE}."
)


def read_edges(
    source: OpenFolder, table: Table, ends: IntArray, graph_of: IntArray
) -> Edges | None:
    """Return the rows of `table` as edges, in their order, or None if they are a plain list.

    Row `i` has the ends `ends[:, i]`, and lies in graph `graph_of[i]`.
    """
    table, two_way = _take_gephi_types(source, table)
    if source.model is not None and source.model.edges is None:
        if unused := table.other_headers() + [table.roles.get("time")] * ("time" in table):
            source.findings.notice(
                f"{table.file}: ignored the columns {listed(unused, None)}, which the model lacks."
            )
        return None
    time = read_time(source, table)
    features = read_columns(source, "edges", table, None, graph_of)
    directed, source.decided.direction = direction(source, table)
    edges = Edges(ends, directed, time, features)
    if directed and two_way is not None:
        return edges.both_ways(two_way)
    return None if is_plain(edges) else edges


def is_plain(edges: Edges) -> bool:
    columns = edges.features.numeric or edges.features.categorical
    return not (edges.directed or edges.time is not None or columns)


def settle_edges(
    edges: Edges | None,
    ends: IntArray,
    nodes: int,
    file: str,
    findings: Findings,
    *,
    in_order: bool = False,
) -> tuple[IntArray, Edges | None]:
    """Return the simple undirected graph of `ends`, and `edges` in their canonical order."""
    pa.default_memory_pool().release_unused()  # NumPy cannot use what Arrow keeps
    if edges is None:
        return simple_edges(ends, nodes, file, findings), None
    if edges.directed:
        edges = edges if in_order else edges.sorted()
    else:
        edges = edges.undirected()
        if repeats := ends.shape[1] - edges.features.nodes:
            findings.notice(
                f"{file}: merged {counted(repeats, 'row')} that repeat an edge and its columns, in "
                f"either direction. To keep them, write `directed: true` in {SITE_FILE}."
            )
    return simple_edges(edges.index, nodes, file, Findings("")), edges


def read_time(source: OpenFolder, table: Table) -> FloatArray | None:
    """Return each row's time, if the table has times and any model uses them."""
    layout = source.model and source.model.edges
    if "time" not in table:
        name = likely_header("time", table.other_headers())
        if name and source.model is None and not source.site.type_of("edges", name):
            source.findings.notice(
                f"{table.file} has no column 'time'. If {shown(name)} is the time, say so in "
                f"{SITE_FILE}: `columns: {{time: {name}}}`."
            )
        return None
    if source.model is not None and not (layout and layout.timed):
        source.findings.notice(f"{table['time'].place}: ignored, as the model knows no time.")
        return None
    return read_numeric(source, table, table["time"], TIME_REMEDY)


def direction(source: OpenFolder, table: Table) -> tuple[bool, str]:
    """Return whether the edges are directed, and why."""
    if (model := source.model) is not None:
        return model.directs_edges, "they were so in training"
    if source.site.directed is not None:
        return source.site.directed, f"{SITE_FILE} says so"
    if table.directed is not None:
        return table.directed, f"{table.file} says so"
    if source.structure != "edges":
        return True, f"they are {source.structure}"
    if "time" in table:
        return True, "they have a time"
    return False, "nothing gives them a direction"


def _take_gephi_types(source: OpenFolder, table: Table) -> tuple[Table, BoolArray | None]:
    """Gephi gives each edge's direction as its `Type`. Return which edges run both ways."""
    header = next((name for name in table.other_headers() if column_key(name) == "type"), None)
    if header is None or source.structure == "events" or source.site.type_of("edges", header):
        return table, None
    cells = table.column(header)
    known = cells.match("directed|undirected|mutual")
    if 2 * known.sum() <= len(known):
        return table, None
    remedy = f"Correct it, or list the column under `categorical:` in {SITE_FILE}."
    cells.refuse(~known, "neither Directed nor Undirected", remedy, source.findings)
    two_way = ~cells.match("directed")
    roles = table.roles | {"direction": header}
    table = replace(table, roles=roles, directed=not two_way.all())
    return table, two_way if np.any(two_way) else None
