"""Decide what each further column of nodes.csv is, and read features.csv."""

import re
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import FloatArray, IntArray, TextArray
from fedcore.data.cells import Cells, Table, first_rows
from fedcore.data.forms import Categories, Features, NamedSparse
from fedcore.data.numbers import looks_numeric, plain_numbers, read_numbers
from fedcore.data.problems import counted, listed
from fedcore.data.site_file import column_key
from fedcore.data.source import OpenFolder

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
    features = Features(len(graph_of), sparse=_read_sparse(source, len(graph_of), locate))
    table = source.tables.get("nodes")
    headers = {} if table is None else {column_key(name): name for name in table.other_headers()}
    kinds = _kinds(source, headers)
    for name in sorted(headers):
        cells = source.tables["nodes"].column(headers[name])
        column = _read_column(source, cells, kinds.get(name), rows, graph_of)
        if isinstance(column, Categories):
            features.categorical[name] = column
        elif column is not None:
            features.numeric[name] = column
    return features


def _reserved_names(source: OpenFolder) -> set[str]:
    """Return the names of labels and splits, which are no features in whichever file they are."""
    given = source.site.columns
    return {
        "label",
        "split",
        *(column_key(given[role]) for role in given if role in ("label", "split")),
    }


def _kinds(source: OpenFolder, headers: dict[str, str]) -> dict[str, str]:
    """Return the kinds that need no guess: from the model when scoring, else from site.yaml."""
    if source.model is None:
        return source.site.declared_types()
    columns = source.model.columns
    if missing := sorted(columns.keys() - headers.keys()):
        source.findings.problem(f"nodes.csv lacks the model's columns {listed(missing)}. Add them.")
    if extra := sorted(headers.keys() - columns.keys()):
        source.findings.notice(f"Ignored the columns {listed(extra)}, which the model lacks.")
    kinds = {
        name: "unused" if kind.kind == "blank" else kind.kind for name, kind in columns.items()
    }
    return dict.fromkeys(extra, "ignore") | kinds


def _read_column(
    source: OpenFolder, cells: Cells, kind: str | None, rows: IntArray, graph_of: IntArray
) -> FloatArray | Categories | None:
    def ignore(reason: str) -> None:
        source.findings.notice(f"{cells.place}: ignored, as {reason}")

    if kind == "ignore":
        return None
    if kind == "unused":
        return np.full(len(rows), np.nan)
    if column_key(cells.header) in _reserved_names(source):
        where = " Labels and splits of graphs go in graphs.csv." * (source.task == "anomaly")
        ignore(f"it is never a feature under that name.{where}")
        return None
    if kind is None and _ID_HEADER.fullmatch(cells.header):
        ignore(f"it is named like an id. {_KEEP_REMEDY}")
        return None
    numbers = None if kind == "categorical" else _numbers(source, "nodes", cells, forced=bool(kind))
    if numbers is not None:
        if kind is None and _are_row_numbers(numbers[rows], graph_of):
            ignore(f"it holds row numbers. {_KEEP_REMEDY}")
            return None
        return numbers[rows]
    codes, values = cells.categories()
    if kind is None and _are_names(len(values), int(np.count_nonzero(codes >= 0))):
        ignore(f"its {counted(len(values), 'value')} hardly repeat, like names. {_KEEP_REMEDY}")
        return None
    _mention_lookalikes(source, cells, values)
    return Categories(codes[rows], values)


def _numbers(source: OpenFolder, file: str, cells: Cells, *, forced: bool) -> FloatArray | None:
    style = source.site.decimal, source.tables[file].separator
    if (values := plain_numbers(cells, *style)) is not None:
        return values
    if not forced and not looks_numeric(cells):
        return None
    remedy = "Write a plain number." if forced else _STRAY_REMEDY
    return read_numbers(cells, *style, remedy, source.findings)


def _mention_lookalikes(source: OpenFolder, cells: Cells, values: TextArray) -> None:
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
    return bool((steps[np.diff(graph_of) == 0] == 1).all())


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
    _mention_lookalikes(source, table["feature"], names)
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
    return np.nan_to_num(np.asarray(_numbers(source, "features", cells, forced=True)))
