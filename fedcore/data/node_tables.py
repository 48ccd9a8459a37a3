"""Build a `GraphPart`, for `task=nodes`, from a folder's tables."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.arrays import BoolArray, IntArray
from fedcore.data.assembly import simple_edges
from fedcore.data.cells import Cells, Table, as_objects, first_rows, number_ids, plain
from fedcore.data.features import read_features
from fedcore.data.forms import Categories, Features, GraphPart
from fedcore.data.labels import read_classes, read_node_split
from fedcore.data.problems import shown
from fedcore.data.source import OpenFolder

ENDS = ("source", "target")
# Joins a site's name and an id where ids are unique only within a site.
UNIT_SEPARATOR = "\x1f"
_FEWEST_TO_MIRROR = 50


def build_graph_part(source: OpenFolder) -> GraphPart:
    """Check the tables against each other, and raise every problem found."""
    nodes, edges, findings = source.tables["nodes"], source.tables["edges"], source.findings
    if not len(nodes):
        findings.problem(f"{nodes.file} has no rows below its header. List the site's nodes.")
        raise findings.error()
    ids, node_of_row = number_ids(nodes["node"])
    rows, repeated = first_rows(node_of_row)
    nodes["node"].refuse(repeated, "listed twice", "Give each node one row.", findings)

    def locate(table: Table) -> IntArray:
        found = table["node"].positions_in(ids)
        remedy = f"Add it to {nodes.file}, or delete the row."
        table["node"].refuse(found < 0, "no such node", remedy, findings)
        return found

    features = read_features(source, rows, np.zeros(len(ids), dtype=np.int64), locate)
    node_ids = as_objects(ids)
    codes, classes = read_classes(source, nodes)
    split = read_node_split(source, nodes, node_ids[node_of_row], codes)
    ends, far_names = _read_edges(source, ids)
    positive = source.site.positive and plain(source.site.positive)
    if len(classes) == 1 and source.model is None and "label" in nodes and not positive:
        _question_single_class(source, nodes["label"], codes >= 0, alone=not len(far_names))
    findings.raise_problems()
    _mention_mirrors(source, features, codes[rows])
    return GraphPart(
        node_ids=node_ids,
        node_names=source.name + UNIT_SEPARATOR + node_ids if names_sites(edges) else node_ids,
        far_names=as_objects(far_names),
        edge_index=simple_edges(ends, len(ids) + len(far_names), edges.file, findings),
        features=features,
        split=split[rows],
        labels=Categories(codes[rows], classes),
        positive=positive,
    )


def names_sites(edges: Table) -> bool:
    """Whether the edges say which site owns each end."""
    return any(f"{end}_site" in edges for end in ENDS)


def locate_own_ends(source: OpenFolder, end: str, ids: pa.Array) -> IntArray:
    """Return the index in `ids` of each edge's `source` or `target`, or -1 for a far end."""
    edges = source.tables["edges"]
    found = edges[end].positions_in(ids)
    if not names_sites(edges):
        return found
    here = np.ones(len(edges), dtype=bool)
    if f"{end}_site" in edges:
        here = edges[f"{end}_site"].among(["", source.name])
    remedy = f"Add it to {source.tables['nodes'].file}, or name its site in '{end}_site'."
    edges[end].refuse(here & (found < 0), "no such node at this site", remedy, source.findings)
    return np.where(here, found, -1)


def _read_edges(source: OpenFolder, ids: pa.Array) -> tuple[IntArray, pa.Array]:
    """Return the edges that touch the site, and the names of their far ends."""
    edges, findings = source.tables["edges"], source.findings
    ends = np.stack([locate_own_ends(source, end, ids) for end in ENDS])
    touches = (ends[0] >= 0) | (ends[1] >= 0)
    if touches.any():
        what = "ignored, as neither end of the edge is one of this site's nodes"
        edges["source"].mention(~touches, what, findings)
    else:
        remedy = f"Write ids exactly as in {source.tables['nodes'].file}"
        naming = f", and this site's name as {shown(source.name)}, or give `name:` in site.yaml."
        remedy += naming if names_sites(edges) else "."
        edges["source"].refuse(~touches, "no edge touches this site's nodes", remedy, findings)
    is_far = (ends < 0) & touches
    far = [_names(edges, end).keep(chosen) for end, chosen in zip(ENDS, is_far, strict=True)]
    far_names, far_ends = number_ids(*far)
    ends[is_far] = len(ids) + far_ends
    for cells in far:
        _refuse_ids_turned_decimal(source, cells, ids)
    return ends[:, touches], far_names


def _names(edges: Table, end: str) -> Cells:
    cells = edges[end]
    if f"{end}_site" not in edges:
        return cells
    sites = edges[f"{end}_site"].text
    return replace(cells, text=pc.binary_join_element_wise(sites, cells.text, UNIT_SEPARATOR))


def _refuse_ids_turned_decimal(source: OpenFolder, far: Cells, ids: pa.Array) -> None:
    """A table library that met a blank writes 7 as 7.0, which would pass for another site's."""
    far = far.keep(pc.ends_with(far.text, ".0").to_numpy())
    whole = replace(far, text=pc.utf8_slice_codeunits(far.text, 0, -2))
    if len(far) and not pc.any(pc.match_substring(ids, ".")).as_py():
        fault = "one of this site's ids, but with a decimal point"
        far.refuse(whole.positions_in(ids) >= 0, fault, "Export ids as text.", source.findings)


def _question_single_class(
    source: OpenFolder, cells: Cells, labelled: BoolArray, *, alone: bool
) -> None:
    """A site may lack a class. But a graph that no other site touches is likely all there is."""
    if alone:
        remedy = (
            "Label nodes of a second class. If other sites hold it, list all classes under "
            "`classes:` in site.yaml. If only the positives are labelled, name them as `positive:`."
        )
        cells.refuse(labelled, "only one class", remedy, source.findings)
    else:
        cells.mention(labelled, "only one class, so other sites must hold another", source.findings)


def _mention_mirrors(source: OpenFolder, features: Features, classes: IntArray) -> None:
    """Point out a column that is the label under another name."""
    known = classes[classes >= 0]
    present, first = np.unique(known, return_index=True)
    if len(known) < _FEWEST_TO_MIRROR or len(present) < 2:
        return
    example = first[np.searchsorted(present, known)]
    codes = {name: column.codes for name, column in features.categorical.items()}
    for name, column in (features.numeric | codes).items():
        values = column[classes >= 0]
        if len(set(values[first])) == len(first) and (values == values[example]).all():
            source.findings.notice(
                f"The column {shown(name)} mirrors the label exactly. If it is derived from the "
                "label, list it under `ignore:` in site.yaml."
            )
