"""Collect each node's or graph's label and split, from its own table and from labels.csv."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.arrays import IntArray
from fedcore.data.cells import Cells, Table
from fedcore.data.roles import MASKS
from fedcore.data.source import OpenFolder
from fedcore.data.spellings import MISSING, UNKNOWN_WORDS

_TRUE, _FALSE = r"true|yes|1(\.0)?", r"false|no|0(\.0)?"


class Marks(NamedTuple):
    """One cell for each node or graph, or None where no file has such a column."""

    items: int
    label: Cells | None
    split: Cells | None


def gather_marks(source: OpenFolder, table: Table | None, rows: IntArray, ids: pa.Array) -> Marks:
    """Item `i` has the id `ids[i]`, and is row `rows[i]` of `table`."""
    found = [] if table is None else [(_columns(source, table), rows)]
    if (labels := source.tables.get("labels")) is not None:
        columns = _columns(source, labels)
        found.append((columns, _rows_in_labels(source, labels, columns, ids)))
    label, split = (
        _merged(source, [columns[role].take(at) for columns, at in found if role in columns])
        for role in ("label", "split")
    )
    return Marks(len(ids), label, split)


def _columns(source: OpenFolder, table: Table) -> dict[str, Cells]:
    columns = {role: table[role] for role in ("label", "split") if role in table}
    masks = {word: table[role] for role, word in MASKS.items() if role in table}
    if masks and "split" not in columns:
        columns["split"] = _split_of_masks(source, masks)
    else:
        for cells in masks.values():
            source.findings.notice(f"{cells.place}: ignored, as there is a column for the split.")
    return columns


def _split_of_masks(source: OpenFolder, masks: dict[str, Cells]) -> Cells:
    first = next(iter(masks.values()))
    words = np.full(len(first), "", dtype=object)
    for word, cells in masks.items():
        chosen = cells.match(_TRUE)
        wrong = ~chosen & ~cells.match(_FALSE) & ~cells.among(MISSING)
        cells.refuse(wrong, "neither true nor false", "Correct it.", source.findings)
        cells.refuse(chosen & (words != ""), "true in two masks", "Keep one.", source.findings)
        words[chosen] = word
    header = ", ".join(cells.header for cells in masks.values())
    source.findings.notice(f"{first.file}: the split is read from {header}.")
    return replace(first, header=header, text=pa.chunked_array([words], pa.string()))


def _rows_in_labels(
    source: OpenFolder, table: Table, columns: dict[str, Cells], ids: pa.Array
) -> IntArray:
    """Return each item's row in labels.csv, or -1."""
    item = "graph" if source.task == "anomaly" else "node"
    keys, findings = table[item], source.findings
    if not columns:
        findings.problem(
            f"{table.file} has no column 'label'. Rename a column, or name it in site.yaml, as in "
            "`columns: {label: YOUR_NAME}`."
        )
    strangers = keys.positions_in(ids) < 0
    if source.model is None:
        keys.refuse(strangers, f"no such {item}", "Correct the id, or delete the row.", findings)
    listed = keys.text.combine_chunks()
    first = keys.positions_in(listed)
    for cells in columns.values():
        differs = pc.not_equal(cells.text, cells.text.take(first)).to_numpy()
        keys.refuse(differs, f"listed twice, with another {cells.header}", "Keep one.", findings)
    return pc.index_in(ids, listed).fill_null(-1).to_numpy()


def _merged(source: OpenFolder, columns: list[Cells]) -> Cells | None:
    """labels.csv fills in what the other table leaves open, and must not contradict it."""
    if len(columns) < 2:
        return next(iter(columns), None)
    own, added = columns
    is_open, adds_nothing = (c.among(MISSING) | c.match(UNKNOWN_WORDS) for c in columns)
    is_open |= own.among(["-1"]) & ~adds_nothing
    (own_codes, own_values), (codes, values) = own.categories(), added.categories()
    differs = np.append(own_values, "")[own_codes] != np.append(values, "")[codes]
    fault = f"not what {own.file} says"
    added.refuse(differs & ~is_open & ~adds_nothing, fault, "Keep one of the two.", source.findings)
    return Cells(
        f"{own.file} and {added.file}",
        own.header,
        pc.if_else(is_open, added.text, own.text),
        np.where(is_open, added.rows, own.rows),
    )
