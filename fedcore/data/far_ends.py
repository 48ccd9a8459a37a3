"""Tell a site's own nodes from those of other sites, and refuse ids that only look like those."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.arrays import BoolArray, IntArray
from fedcore.data.cells import Cells, Table, number_ids, plain
from fedcore.data.forms import UNIT_SEPARATOR
from fedcore.data.lookup import encode, positions
from fedcore.data.problems import counted, listed, shown
from fedcore.data.roles import ENDS
from fedcore.data.source import OpenFolder
from fedcore.data.spellings import class_key


def _without(pattern: str, rest: str, ids: pa.Array) -> pa.Array:
    found = pc.match_substring_regex(ids, pattern)
    changed = pc.replace_substring_regex(ids.filter(found), pattern, rest)
    return pc.replace_with_mask(ids, found, changed)


# How exports change an id, each with the way to undo it.
_CHANGES: dict[str, Callable[[pa.Array], pa.Array]] = {
    "a decimal point": partial(_without, r"(\d)[.,]0+$", r"\1"),
    "leading zeros": partial(_without, r"^(\D*)0+(\d)", r"\1\2"),
    "another letter case": pc.utf8_lower,
}
_ROUNDED = r"^\d(\.\d+)?[eE]\+\d+$"


def names_sites(edges: Table) -> bool:
    """Whether the edges say which site owns each end."""
    return any(f"{end}_site" in edges for end in ENDS)


def is_here(source: OpenFolder, end: str) -> BoolArray:
    """Return for which edges the `source` or `target` is not said to be at another site."""
    if f"{end}_site" not in source.edges:
        return np.ones(len(source.edges), dtype=bool)
    return source.edges[f"{end}_site"].among(["", plain(source.name)])


def complete_nodes(source: OpenFolder) -> None:
    """Where the edges say whose each end is, or are all there is, they list the site's nodes."""
    _spell_sites_one_way(source)
    edges, nodes, findings = source.edges, source.tables.get("nodes"), source.findings
    labels, transactions = source.tables.get("labels"), source.structure == "transactions"
    if nodes is not None and not (
        transactions and names_sites(edges) and not nodes.other_headers()
    ):
        return
    if not (names_sites(edges) or transactions or labels is not None):
        findings.problem(
            "There is no nodes.csv. To classify nodes, list the site's own nodes and their "
            "labels there. To find anomalous graphs, add the column 'graph' to the edges."
        )
        raise findings.error()
    mentions = [edges[end].keep(is_here(source, end)) for end in ENDS]
    if nodes is None:
        empty = pa.table({"node": pa.array([], pa.string())})
        nodes = Table(edges.file, empty, np.arange(0), {"node": "node"})
    ids, targets = (encode(cells.text)[0] for cells in mentions)
    _refuse_lookalikes(source, mentions, targets := _absent(targets, ids), ids)
    ids = pa.concat_arrays([ids, targets])
    if source.site.ids != "exact" and pc.all(pc.match_substring_regex(ids, r"^\d+\.0$")).as_py():
        fault = "every id has a decimal point, which other sites' would lack"
        mentions[0].refuse(~mentions[0].blank, fault, "Export ids as text.", findings)
    if labels is not None:
        unlinked = _absent(pc.unique(labels["node"].text), ids)
        _refuse_lookalikes(source, [labels["node"]], unlinked, ids)
        ids = pa.concat_arrays([ids, unlinked])
    with_rows = nodes["node"].text.combine_chunks()
    _refuse_lookalikes(source, mentions, ids := _absent(ids, with_rows), with_rows)
    added = {name: pa.repeat("", len(ids)) for name in nodes.text.column_names}
    text = pa.concat_tables([nodes.text, pa.table(added | {nodes.roles["node"]: ids})])
    rows = np.pad(nodes.rows, (0, len(ids)))
    source.tables["nodes"] = replace(nodes, text=text, rows=rows)
    if not names_sites(edges):
        findings.notice(
            f"All {counted(len(ids), 'node')} in {edges.file} are taken to be this site's. If some "
            "are not, add 'source_site' and 'target_site', or list its own in nodes.csv."
        )
    elif not len(rows) and len(edges):
        sites = {site for end in ENDS for site in edges[f"{end}_site"].categories().values}
        findings.problem(
            f"{edges.file} names the sites {listed(sorted(sites))}, and this one is called "
            f"{shown(source.name)}. Give its name in site.yaml, as in `name: north`."
        )
        raise findings.error()


def locate_own_ends(source: OpenFolder, end: str, ids: pa.Array) -> IntArray:
    """Return the index in `ids` of each edge's `source` or `target`, or -1 for a far end."""
    edges = source.edges
    found = edges[end].positions_in(ids)
    if not names_sites(edges):
        return found
    here = is_here(source, end)
    remedy = f"Add it to {source.tables['nodes'].file}, or name its site in '{end}_site'."
    edges[end].refuse(here & (found < 0), "no such node at this site", remedy, source.findings)
    return np.where(here, found, -1)


def locate_ends(source: OpenFolder, ids: pa.Array) -> tuple[IntArray, BoolArray, pa.Array]:
    """Return the ends of the edges that touch the site, which those are, and the far names."""
    edges, findings = source.edges, source.findings
    ends = np.empty((len(ENDS), len(edges)), np.int64)
    for end, found in zip(ENDS, ends, strict=True):
        found[:] = locate_own_ends(source, end, ids)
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
    if not names_sites(edges):
        strays = [chunk for end in ENDS for chunk in edges[end].keep(~touches).text.chunks]
        strangers = pa.concat_arrays([far_names, *strays])
        _refuse_lookalikes(source, [edges[end] for end in ENDS], strangers, ids)
    return ends if touches.all() else ends[:, touches], touches, far_names


def have_lookalikes(ids: pa.Array) -> bool:
    """Whether some of these ids could be refused by a site that holds only the others."""
    keys = reduce(lambda text, undo: undo(text), _CHANGES.values(), ids)
    rounded = pc.any(pc.match_substring_regex(ids, _ROUNDED)).as_py()
    return bool(rounded) or len(pc.unique(keys)) < len(ids)


def _spell_sites_one_way(source: OpenFolder) -> None:
    """Spell names of sites as categories are, and refuse two that differ only in their writing."""
    spellings = {class_key(plain(source.name)): plain(source.name)}
    for role in (f"{end}_site" for end in ENDS if f"{end}_site" in source.edges):
        cells = source.edges[role].respelled()
        source.tables[source.structure] = source.edges.with_column(cells.header, cells.text)
        names = sorted(pc.unique(cells.text).to_pylist())
        second = [name for name in names if spellings.setdefault(class_key(name), name) != name]
        if second:
            fault = f"another spelling of the site {shown(spellings[class_key(second[0])])}"
            cells.refuse(cells.among(second), fault, "Spell each one way.", source.findings)


def _absent(ids: pa.Array, known: pa.Array) -> pa.Array:
    return ids.filter(positions(pa.chunked_array([ids]), known) < 0)


def _names(edges: Table, end: str) -> Cells:
    cells = edges[end]
    if f"{end}_site" not in edges:
        return cells
    sites = edges[f"{end}_site"].text
    return replace(cells, text=pc.binary_join_element_wise(sites, cells.text, UNIT_SEPARATOR))


def _refuse_lookalikes(
    source: OpenFolder, columns: list[Cells], strangers: pa.Array, ids: pa.Array
) -> None:
    """Refuse the `strangers` in these columns that are among `ids` but for how they are written."""
    if not len(strangers) or not len(ids) or source.site.ids == "exact":
        return
    if not pc.any(pc.match_substring_regex(ids, _ROUNDED)).as_py():
        rounded = strangers.filter(pc.match_substring_regex(strangers, _ROUNDED))
        for cells in columns if len(rounded) else []:
            fault = "an id that was turned into a number with an exponent"
            cells.refuse(
                cells.positions_in(rounded) >= 0, fault, "Export ids as text.", source.findings
            )
    theirs, ours = strangers, ids
    for change, undo in _CHANGES.items():
        their_keys, our_keys = undo(theirs), undo(ours)
        if their_keys.equals(theirs) and our_keys.equals(ours):
            continue
        # A site whose own ids differ in just this way means the difference.
        if len(pc.unique(our_keys)) < len(ours):
            continue
        theirs, ours = their_keys, our_keys
        twins = pc.index_in(theirs, ours).fill_null(-1).to_numpy()
        if (twins >= 0).any():
            _refuse_twins(
                source, columns, strangers.filter(twins >= 0), ids.take(twins[twins >= 0]), change
            )
            return


def _refuse_twins(
    source: OpenFolder, columns: list[Cells], strangers: pa.Array, twins: pa.Array, change: str
) -> None:
    for cells in columns:
        found = cells.positions_in(strangers)
        if (alike := found >= 0).any():
            stranger, twin = strangers[found[alike][0]], twins[found[alike][0]]
            remedy = (
                f"{shown(stranger)} is not taken for {shown(twin)}. Export ids as text, the same "
                "in every file. If they are different nodes, write `ids: exact` in site.yaml."
            )
            fault = f"one of this site's ids, but for {change}"
            cells.refuse(alike, fault, remedy, source.findings)
