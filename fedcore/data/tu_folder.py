"""Read a data set in the TU format (Morris et al., 2020) as the tables of a site's folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedcore.data.cells import Table, number_ids
from fedcore.data.problems import Findings
from fedcore.data.site_file import SITE_FILE, SiteFile
from fedcore.data.tables import (
    HEADER_BYTES,
    READ_ERRORS,
    Header,
    check_size,
    explain_failure,
    read_table,
)

EDGES = "_A.txt"


def find_tu_edges(folder: Path) -> Path | None:
    """Return the one NAME_A.txt in the folder, or in its `raw` folder as PyG keeps it."""
    found = [*folder.glob(f"*{EDGES}"), *folder.glob(f"raw/*{EDGES}")]
    return found[0] if len(found) == 1 else None


def read_tu_tables(
    edges_path: Path, site: SiteFile, findings: Findings
) -> tuple[dict[str, Table], SiteFile]:
    """Return the tables, and `site` with the types of their columns. Ids are TU's own numbers."""
    prefix = edges_path.name.removesuffix(EDGES)
    present = {file.name.casefold(): file for file in edges_path.parent.iterdir()}

    def read(part: str, column: str, *, needed: bool = False) -> Table | None:
        name = f"{prefix}_{part}.txt"
        path = present.get(name.casefold(), edges_path.with_name(name))
        return _read_part(path, column, findings) if needed or path.exists() else None

    edges = read("A", "end", needed=True)
    indicator = read("graph_indicator", "graph", needed=True)
    kinds, attributes = read("node_labels", "kind"), read("node_attributes", "attribute")
    classes = read("graph_labels", "class")
    if edges is None or indicator is None:
        raise findings.error()
    nodes = _join_nodes(indicator, [kinds, attributes], prefix, findings)
    tables = {"nodes": nodes, "edges": _place_edges(edges, nodes, findings)}
    if classes is not None:
        tables["graphs"] = _name_graphs(classes, site, findings)
    typed = site.declared_types()

    def untyped(table: Table | None) -> list[str]:
        return [] if table is None else [n for n in table.text.column_names if n not in typed]

    types = {
        "categorical": site.categorical + untyped(kinds),
        "numeric": site.numeric + untyped(attributes),
    }
    return tables, site.model_copy(update=types)


def _read_part(path: Path, column: str, findings: Findings) -> Table | None:
    try:
        check_size(path)
        with path.open(encoding="utf-8-sig") as file:
            cells = file.readline(HEADER_BYTES).strip().split(",")
        names = [f"{column}_{number}" for number in range(1, len(cells) + 1)]
        if len(cells) > 1 and not cells[-1]:
            names[-1] = ""
        return read_table(path, Header(names, 0, ","), findings)
    except READ_ERRORS as error:
        findings.problem(explain_failure(path, error))
        return None


def _numbered(table: Table) -> pa.Array:
    return pa.array(np.arange(1, len(table) + 1)).cast(pa.string())


def _with_roles(table: Table, columns: dict[str, pa.Array], roles: list[str]) -> Table:
    return replace(table, text=pa.table(columns), roles={role: role for role in roles})


def _join_nodes(
    indicator: Table, parts: list[Table | None], prefix: str, findings: Findings
) -> Table:
    columns = {"graph": indicator.text["graph_1"], "node": _numbered(indicator)}
    for part in (part for part in parts if part is not None):
        if len(part) == len(indicator):
            columns |= dict(zip(part.text.column_names, part.text.columns, strict=True))
        else:
            findings.problem(
                f"{part.file} has {len(part):,} rows, but {indicator.file} has "
                f"{len(indicator):,}. Each needs one row for every node."
            )
    nodes = replace(indicator, file=f"{prefix}_node_*.txt")
    return _with_roles(nodes, columns, ["graph", "node"])


def _place_edges(edges: Table, nodes: Table, findings: Findings) -> Table:
    """Give each edge the graph of its source."""
    if edges.text.num_columns != 2:
        findings.problem(f"{edges.file} must hold two nodes a row, with a comma between them.")
        raise findings.error()
    ends = edges.column("end_1")
    source = ends.positions_in(number_ids(nodes["node"])[0])
    ends.refuse(source < 0, "no such node", f"Nodes run from 1 to {len(nodes):,}.", findings)
    edges = edges.keep(source >= 0)
    columns = {
        "graph": nodes["graph"].text.take(source[source >= 0]),
        "source": edges.text["end_1"],
        "target": edges.text["end_2"],
    }
    return _with_roles(edges, columns, list(columns))


def _name_graphs(classes: Table, site: SiteFile, findings: Findings) -> Table:
    """TU's classes are only labels once the site has said which are normal."""
    graphs = {"graph": _numbered(classes)}
    if site.normal:
        return _with_roles(classes, graphs | {"label": classes.text["class_1"]}, ["graph", "label"])
    findings.notice(
        f"{classes.file}: ignored, so all graphs train. To learn from one class alone, name it "
        f"in {SITE_FILE}, as in `normal: {classes.text['class_1'][0] if len(classes) else 0}`."
    )
    return _with_roles(classes, graphs, ["graph"])
