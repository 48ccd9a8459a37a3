"""Read a data set in the TU format (Morris et al., 2020) as the tables of a site's folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedcore.data.cells import Table, number_ids
from fedcore.data.files import READ_ERRORS, explain_failure
from fedcore.data.problems import Findings
from fedcore.data.site_file import SITE_FILE, SiteFile
from fedcore.data.tables import Header, read_table, top_lines

EDGES = "_A.txt"
_PARTS = ("A", "graph_indicator", "graph_labels")
_PARTS_WITH_COLUMNS = ("node_labels", "node_attributes", "edge_labels", "edge_attributes")


def find_tu_edges(folder: Path) -> Path | None:
    """Return the one NAME_A.txt in the folder, or in its `raw` folder as PyG keeps it."""
    found = [*folder.glob(f"*{EDGES}"), *folder.glob(f"raw/*{EDGES}")]
    return found[0] if len(found) == 1 else None


def tu_files(edges_path: Path) -> dict[str, Path]:
    """Return the file of each part that is read, whether or not it exists."""
    prefix = edges_path.name.removesuffix(EDGES)
    present = {file.name.casefold(): file for file in edges_path.parent.iterdir()}
    names = {part: f"{prefix}_{part}.txt" for part in (*_PARTS, *_PARTS_WITH_COLUMNS)}
    return {
        part: present.get(name.casefold(), edges_path.with_name(name))
        for part, name in names.items()
    }


def read_tu_tables(
    edges_path: Path, site: SiteFile, findings: Findings
) -> tuple[dict[str, Table], SiteFile]:
    """Return the tables, and `site` with the types of their columns. Ids are TU's own numbers."""
    prefix, files = edges_path.name.removesuffix(EDGES), tu_files(edges_path)

    def read(part: str, column: str, *, needed: bool = False) -> Table | None:
        return _read_part(files[part], column, findings) if needed or files[part].exists() else None

    edges = read("A", "end", needed=True)
    indicator = read("graph_indicator", "graph", needed=True)
    kinds, attributes = read("node_labels", "kind"), read("node_attributes", "attribute")
    bonds, measures = read("edge_labels", "edge_kind"), read("edge_attributes", "edge_attribute")
    classes = read("graph_labels", "class")
    if edges is None or indicator is None:
        raise findings.error()
    nodes = _join_nodes(indicator, [kinds, attributes], prefix, findings)
    tables = {"nodes": nodes, "edges": _place_edges(edges, [bonds, measures], nodes, findings)}
    if classes is not None:
        tables["graphs"] = _name_graphs(classes, site, findings)
    typed = site.declared_types

    def untyped(table: Table | None) -> list[str]:
        return [] if table is None else [n for n in table.text.column_names if n not in typed]

    types = {
        "categorical": site.categorical + untyped(kinds) + untyped(bonds),
        "numeric": site.numeric + untyped(attributes) + untyped(measures),
    }
    return tables, site.model_copy(update=types)


def _read_part(path: Path, column: str, findings: Findings) -> Table | None:
    try:
        cells = top_lines(path)[0].strip().split(",")
        names = [f"{column}_{number}" for number in range(1, len(cells) + 1)]
        if len(cells) > 1 and not cells[-1]:
            names[-1] = ""
        return read_table(path, Header(names, 1, ",", written=False), findings)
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
    columns |= _side_by_side(indicator, parts, "node", findings)
    nodes = replace(indicator, file=f"{prefix}_node_*.txt")
    return _with_roles(nodes, columns, ["graph", "node"])


def _side_by_side(
    first: Table, parts: list[Table | None], item: str, findings: Findings
) -> dict[str, pa.ChunkedArray]:
    """Return the columns of the parts, which must be as long as `first`."""
    columns: dict[str, pa.ChunkedArray] = {}
    for part in (part for part in parts if part is not None):
        if len(part) == len(first):
            columns |= dict(zip(part.text.column_names, part.text.columns, strict=True))
        else:
            findings.problem(
                f"{part.file} has {len(part):,} rows, but {first.file} has {len(first):,}. Each "
                f"needs one row for every {item}."
            )
    return columns


def _place_edges(
    edges: Table, parts: list[Table | None], nodes: Table, findings: Findings
) -> Table:
    """Give each edge the graph of its source."""
    if edges.text.num_columns != 2:
        findings.problem(f"{edges.file} must hold two nodes a row, with a comma between them.")
        raise findings.error()
    ends = edges.column("end_1")
    source = ends.positions_in(number_ids(nodes["node"])[0])
    ends.refuse(source < 0, "no such node", f"Nodes run from 1 to {len(nodes):,}.", findings)
    further = _side_by_side(edges, parts, "edge", findings)
    edges = edges.keep(source >= 0)
    columns = {
        "graph": nodes["graph"].text.take(source[source >= 0]),
        "source": edges.text["end_1"],
        "target": edges.text["end_2"],
    }
    further = {name: text.filter(source >= 0) for name, text in further.items()}
    return _with_roles(edges, columns | further, list(columns))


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
