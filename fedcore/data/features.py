"""Decide what each further column of nodes or edges is, and read features.csv."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from fedcore.arrays import FloatArray, IntArray, TextArray
from fedcore.data.cells import Cells, Table, first_rows
from fedcore.data.forms import Categories, Features, NamedSparse
from fedcore.data.layout import Layout
from fedcore.data.numbers import looks_numeric, plain_numbers, read_numbers
from fedcore.data.problems import counted, listed
from fedcore.data.roles import MASKS
from fedcore.data.site_file import column_key
from fedcore.data.source import OpenFolder
from fedcore.data.vectors import split_vectors

_ID_HEADER = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid|name)|node|graph|index|idx|row[\W_]?(no|num|number)?|unnamed: \d+"
    r"|__index_level_\d+__)|.*[a-z](ID|Id|Name)"
)
# Fewer values than this cannot show that a column holds names or row numbers.
_FEWEST_TO_JUDGE = 10
_MANY_NAMES = 100
_KEEP_REMEDY = "To use it, list it under `numeric:` or `categorical:` in site.yaml."
_STRAY_REMEDY = (
    "Write plain numbers, dates like 2024-01-31 or blanks, or list the column under "
    "`categorical:` or `ignore:` in site.yaml."
)


def read_features(
    source: OpenFolder, rows: IntArray, graph_of: IntArray, locate: Callable[[Table], IntArray]
) -> Features:
    """Return the features of all nodes.

    Node `i` is row `rows[i]` of nodes.csv, and lies in graph `graph_of[i]`. `locate` gives the
    node of each row of features.csv, or -1.
    """
    table = source.tables.get("nodes", Table("nodes.csv", pa.table({}), rows[:0]))
    features = read_columns(source, "nodes", table, rows, graph_of)
    return replace(features, sparse=_read_sparse(source, len(graph_of), locate))


def read_columns(
    source: OpenFolder,
    file: str,
    table: Table,
    rows: IntArray | None,
    graph_of: IntArray,
    numeric: dict[str, FloatArray] | None = None,
) -> Features:
    """Return the further columns of `nodes` or `edges`, beside any that are already `numeric`.

    Item `i` is row `rows[i]` of the table, or row `i`, and lies in graph `graph_of[i]`.
    """
    features = Features(len(graph_of), dict(numeric or {}))
    layout = source.model and (source.model if file == "nodes" else source.model.edges or Layout())
    columns = _with_vectors_split(source, file, table, layout)
    if layout is not None:
        columns = _as_the_model_has(source, file, table, layout, columns, features)
    for name, (cells, kind) in sorted(columns.items()):
        column = _read_column(source, table, cells, kind, rows, graph_of)
        if isinstance(column, Categories):
            features.categorical[name] = column
        elif column is not None:
            features.numeric[name] = column
        kind = "categorical" if isinstance(column, Categories) else "numeric"
        source.decided.types[file, name] = "ignore" if column is None else kind
    return features


def read_numeric(source: OpenFolder, table: Table | None, cells: Cells, remedy: str) -> FloatArray:
    """Return a column that must hold numbers or dates."""
    style = source.site.decimal, table.separator if table else None
    values = plain_numbers(cells, *style)
    return read_numbers(cells, *style, remedy, source.findings) if values is None else values


def _with_vectors_split(
    source: OpenFolder, file: str, table: Table, layout: Layout | None
) -> dict[str, tuple[Cells, str | None]]:
    """Return each further column by name, with the type that site.yaml gives it."""
    columns: dict[str, tuple[Cells, str | None]] = {}
    for header in table.other_headers():
        cells, kind, name = (
            table.column(header),
            source.site.type_of(file, header),
            column_key(header),
        )
        if layout is None:
            may_split = kind in (None, "numeric") and name not in _reserved_names(source)
        else:
            may_split = name not in layout.columns and f"{name}_0" in layout.columns
        parts = split_vectors(cells, source.findings) if may_split else None
        for part in [cells] if parts is None else parts:
            if (key := column_key(part.header)) in columns:
                source.findings.problem(f"{part.place}: a list gives this name too. Rename one.")
            columns[key] = part, kind if parts is None else "numeric"
    return columns


def _as_the_model_has(
    source: OpenFolder,
    file: str,
    table: Table,
    layout: Layout,
    columns: dict[str, tuple[Cells, str | None]],
    ready: Features,
) -> dict[str, tuple[Cells, str | None]]:
    """When scoring, the model decides which columns count and what they are."""
    assert source.model is not None
    names = columns.keys() | ready.numeric.keys()
    if missing := sorted(source.model.required(file) - names):
        source.findings.problem(
            f"{table.file} lacks the model's columns {listed(missing)}. Add them."
        )
    wanted = layout.columns.keys() - source.model.withheld(file)
    if extra := sorted(names - wanted):
        source.findings.notice(
            f"{table.file}: ignored the columns {listed(extra, None)}, which the model lacks."
        )
    for name in sorted(wanted & columns.keys()) if source.model.held is None else []:
        cells, _ = columns[name]  # such a model does not say whether this site had values
        if layout.columns[name].kind != "blank" and len(cells) and cells.blank.all():
            source.findings.notice(f"{cells.place}: blank throughout, which may skew all scores.")
    for name in ready.numeric.keys() & extra:
        del ready.numeric[name]
    return {name: (columns[name][0], layout.columns[name].kind) for name in wanted & columns.keys()}


def _reserved_names(source: OpenFolder) -> set[str]:
    """Return the names of labels and splits, which are no features in whichever file they are."""
    given = source.site.columns
    renamed = [name for role in given if role in ("label", "split") for name in given[role]]
    return {"label", "split", *map(column_key, renamed)}


def _read_column(
    source: OpenFolder,
    table: Table,
    cells: Cells,
    kind: str | None,
    rows: IntArray | None,
    graph_of: IntArray,
) -> FloatArray | Categories | None:
    def ignore(reason: str) -> None:
        source.findings.notice(f"{cells.place}: ignored, as {reason}")

    name, chosen = column_key(cells.header), slice(None) if rows is None else rows
    if kind == "ignore":
        return None
    if kind == "blank":
        return np.full(len(graph_of), np.nan)
    if name in _reserved_names(source) or (kind is None and name in MASKS):
        where = " Labels and splits of graphs go in graphs.csv." * (source.task == "anomaly")
        ignore(f"it is never a feature under that name.{where}")
        return None
    if kind is None and _ID_HEADER.fullmatch(cells.header):
        ignore(f"it is named like an id. {_KEEP_REMEDY}")
        return None
    if kind is None:
        numbers = _numbers_if_meant(source, table, cells)
        if numbers is not None and _are_row_numbers(numbers[chosen], graph_of):
            ignore(f"it holds row numbers. {_KEEP_REMEDY}")
            return None
        if numbers is not None:
            return numbers[chosen]
        distinct = pc.count_distinct(cells.keep(~cells.blank).text).as_py()
        if _are_names(distinct, int(np.count_nonzero(~cells.blank))):
            ignore(f"its {counted(distinct, 'value')} hardly repeat, like names. {_KEEP_REMEDY}")
            return None
    elif kind != "categorical":
        return read_numeric(source, table, cells, "Write a plain number.")[chosen]
    codes, values = cells.categories()
    mention_lookalikes(source, cells, values)
    return Categories(codes[chosen], values)


def _numbers_if_meant(source: OpenFolder, table: Table, cells: Cells) -> FloatArray | None:
    values = plain_numbers(cells, source.site.decimal, table.separator)
    if values is None and looks_numeric(cells):
        return read_numeric(source, table, cells, _STRAY_REMEDY)
    return values


def mention_lookalikes(source: OpenFolder, cells: Cells, values: TextArray) -> None:
    """CO and Co are two things and Shop and shop are one, which only the owner can tell."""
    spellings = defaultdict(list)
    for value in values:
        spellings[value.casefold().rstrip(".")].append(value)
    if alike := [value for group in spellings.values() if len(group) > 1 for value in group]:
        source.findings.notice(f"{cells.place}: {listed(alike)} look alike, but are kept apart.")


def _are_names(distinct: int, filled: int) -> bool:
    share = 0.5 if distinct > _MANY_NAMES else 0.9
    return distinct >= _FEWEST_TO_JUDGE and distinct > share * filled


def _are_row_numbers(values: FloatArray, graph_of: IntArray) -> bool:
    """Whether the values count up by one, through the whole file or within every graph."""
    if len(values) < _FEWEST_TO_JUDGE or (values != np.round(values)).any():
        return False
    if np.ptp(values) == len(values) - 1 and (np.diff(np.sort(values)) == 1).all():
        return True
    if np.ptp(values) + 1 != np.bincount(graph_of).max() or np.ptp(values) < 2:
        return False
    steps = np.diff(values[np.lexsort((values, graph_of))])
    return bool((steps[np.diff(np.sort(graph_of)) == 0] == 1).all())


def _read_sparse(
    source: OpenFolder, nodes: int, locate: Callable[[Table], IntArray]
) -> NamedSparse | None:
    table, findings = source.tables.get("features"), source.findings
    if source.model is not None and (table is None) == bool(source.model.sparse_buckets):
        if table is None:
            findings.problem("The model needs sparse features. Add features.csv.")
        else:
            findings.notice(f"{table.file}: ignored, as the model has no sparse features.")
        return None
    if table is None:
        return None
    reserved = table["feature"].match("|".join(map(re.escape, _reserved_names(source))))
    table["feature"].mention(reserved, "ignored, as it is never a feature", findings)
    table = table.keep(~reserved)
    values = _sparse_values(source, table)
    node = locate(table)
    codes, names = table["feature"].categories()
    mention_lookalikes(source, table["feature"], names)
    known = node >= 0
    cells, values, keys = (
        table["feature"].keep(known),
        values[known],
        (node * len(names) + codes)[known],
    )
    first, repeated = first_rows(keys)
    earlier = values[first[np.searchsorted(keys[first], keys[repeated])]]
    differs = repeated.copy()
    differs[repeated] = values[repeated] != earlier
    cells.refuse(differs, "one node has two values", "Keep one row, or add them up.", findings)
    cells.mention(repeated, "counted once, though repeated for a node", findings)
    place = np.divmod(keys[first], max(len(names), 1))
    return NamedSparse(csr_array((values[first], place), shape=(nodes, len(names))), names)


def _sparse_values(source: OpenFolder, table: Table) -> FloatArray:
    if "value" not in table:
        return np.ones(len(table))
    cells = table["value"]
    cells.refuse(cells.blank, "blank", "Write a number, or delete the row.", source.findings)
    return np.nan_to_num(read_numeric(source, table, cells, "Write a plain number."))
