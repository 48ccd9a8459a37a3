"""Turn NetworkX graphs, and the GraphML files that NetworkX reads, into a site's tables."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa

from fedcore.data.cells import Table
from fedcore.data.files import READ_ERRORS, check_expansion, explain_failure, inner_name, open_bytes
from fedcore.data.problems import Findings, listed
from fedcore.data.site_file import column_key
from fedcore.data.typed import as_table, from_values

_DEFAULTS = ("node_default", "edge_default")
_Row = tuple[tuple[object, ...], Mapping[Any, Any]]  # ids, then attributes


def read_graphml(paths: list[Path], findings: Findings) -> dict[str, Table]:
    """Return the tables of one graph, or of many, each called after its file."""
    from networkx import NetworkXError  # only this form needs NetworkX, which is slow to import
    from networkx.readwrite.graphml import GraphMLReader

    graphs: list[tuple[object, Any]] = []
    for path in paths:
        try:
            check_expansion(path)
            with open_bytes(path) as file, warnings.catch_warnings(action="ignore"):
                found = list(GraphMLReader(force_multigraph=True)(path=file))
            if not found:
                raise ValueError("it holds no graph in GraphML's namespace.")
        except (*READ_ERRORS, NetworkXError, ParseError, LookupError, TypeError) as error:
            findings.problem(explain_failure(path, error))
            continue
        stem = inner_name(path).stem
        graphs += [(stem + f"-{at}" * (len(found) > 1), graph) for at, graph in enumerate(found, 1)]
    findings.raise_problems()
    name = paths[0].name if len(paths) == 1 else "*.graphml"
    return graph_tables(name, graphs, findings, many=len(graphs) > 1)


def graph_tables(
    file: str, graphs: list[tuple[object, Any]], findings: Findings, *, many: bool
) -> dict[str, Table]:
    """Return tables of the named graphs. A node whose `own_mask` is false is another site's."""
    if len({graph.is_directed() for _, graph in graphs}) > 1:
        findings.problem(f"{file}: only some of the graphs are directed. Make them alike.")
    rows: dict[str, list[_Row]] = {"nodes": [], "edges": [], "graphs": []}
    for name, graph in graphs:
        own = {key: value for key, value in graph.graph.items() if key not in _DEFAULTS}
        place = (own.pop("graph_id", name),) if many else ()
        of_nodes, of_edges = (graph.graph.get(key, {}) for key in _DEFAULTS)
        rows["graphs"].append((place, own))
        for node, given in graph.nodes(data=True):
            if (attributes := of_nodes | given).pop("own_mask", True):
                rows["nodes"].append(((*place, node), attributes))
        rows["edges"] += [((*place, *ends), of_edges | on) for *ends, on in graph.edges(data=True)]
    roles = {"nodes": ["node"], "edges": ["source", "target"], "graphs": []}
    if not any(attributes for _, attributes in rows["graphs"]):
        del rows["graphs"]
    elif not many:
        unused = list(rows.pop("graphs")[0][1])
        findings.notice(f"{file}: ignored the graph's attributes {listed(unused, None)}.")
    try:
        tables = {kind: _table(file, ["graph"] * many + roles[kind], rows[kind]) for kind in rows}
    except ValueError as error:
        findings.problem(f"{file} cannot be read: {error}")
    findings.raise_problems()
    return tables | {"edges": replace(tables["edges"], directed=graphs[0][1].is_directed())}


def _table(file: str, roles: list[str], rows: list[_Row]) -> Table:
    columns = [
        (role, pa.array([str(ids[at]) for ids, _ in rows], pa.string()))
        for at, role in enumerate(roles)
    ]
    for key in dict.fromkeys(key for _, attributes in rows for key in attributes):
        name = f"{key}_attribute" if column_key(str(key)) in (*roles, "graph") else str(key)
        columns.append((name, from_values([attributes.get(key) for _, attributes in rows])))
    return as_table(file, columns)
