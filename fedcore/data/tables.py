"""Read a CSV, TSV or Parquet file as a `Table` of text. Arrow does the parsing."""

import csv
import io
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from fedcore.arrays import IntArray
from fedcore.data.cells import MOST_EXAMPLES, Table
from fedcore.data.problems import Findings, counted, listed, shown
from fedcore.data.site_file import column_key

SUFFIXES = (".csv", ".tsv", ".parquet")
MAX_FILE_BYTES = 2 * 10**9
MAX_COLUMNS = 20_000
MAX_CELLS = 300_000_000
SEPARATORS = ",;\t|"
# The header is looked for in this many rows and bytes at the top of a file.
HEADER_ROWS = 30
HEADER_BYTES = 2**21
MOST_RAGGED_ROWS = 1000
# Spaces of all kinds, and the invisible characters that exports and web pages leave.
PADDING = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"
READ_ERRORS = (OSError, ValueError, pa.ArrowException)


class Header(NamedTuple):
    """A file's column names, their row (0 if no row holds them), and any separator."""

    names: list[str]
    row: int
    separator: str | None


def check_size(path: Path) -> None:
    """Refuse a file past the limit before any of it is read."""
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise ValueError(f"it has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")


def find_header(path: Path, expected: Collection[str]) -> Header:
    """Return the row with the most `expected` names, so that a title above it does no harm."""
    check_size(path)
    if path.suffix.lower() == ".parquet":
        return Header(pa.parquet.read_schema(path).names, 0, None)
    with path.open("rb") as file:
        top = b"\n".join(file.read(HEADER_BYTES).splitlines()[:HEADER_ROWS]).decode("utf-8-sig")
    if not top.strip():
        raise ValueError("it is empty. Export it again, with a row of column names.")
    candidates = [
        Header(_split_line(line, separator), row, separator)
        for separator in SEPARATORS
        for row, line in enumerate(io.StringIO(top), start=1)
    ]

    def likelihood(header: Header) -> tuple[int, int, int]:
        known = set(map(column_key, set(header.names[:MAX_COLUMNS]))).intersection(expected)
        return len(known), -header.row if known else 0, sum(map(bool, header.names))

    return max(candidates, key=likelihood)


def read_table(path: Path, header: Header, findings: Findings) -> Table:
    """Read the rows below `header`, without blank rows and without nameless empty columns."""
    if len(header.names) > MAX_COLUMNS:
        raise ValueError(
            f"it has {len(header.names):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give wide features as features.csv."
        )
    keys = Counter(column_key(name) for name in header.names if name)
    if twice := [key for key, count in keys.items() if count > 1]:
        raise ValueError(f"two columns are called {listed(twice)}. Rename or delete one.")
    if header.separator is None:
        columns, rows = _read_parquet(path)
    else:
        columns, rows = _read_delimited(path, header, findings)
    named, filled = {}, np.zeros(len(rows), dtype=bool)
    for number, (name, column) in enumerate(zip(header.names, columns, strict=True), start=1):
        text = pc.utf8_trim(column, PADDING)
        lengths = pc.binary_length(text).to_numpy()
        filled |= lengths > 0
        if name or lengths.any():
            named[name or f"Unnamed: {number}"] = text
    table = Table(path.name, pa.table(named), rows, separator=header.separator).keep(filled)
    if header.separator and len(named) > 1:
        _refuse_rows_that_are_not_data(table, len(header.names), findings)
    return table


def explain_failure(path: Path, error: Exception) -> str:
    """Word one of `READ_ERRORS` as a problem."""
    if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
        return f"{path.name} is not UTF-8 text. Save it as CSV with the encoding UTF-8."
    return f"{path.name} cannot be read: {error}"


def _split_line(line: str, separator: str) -> list[str]:
    """Return the line's cells, unless this separator leaves one too long to be a name."""
    try:
        return [name.strip() for name in next(csv.reader([line], delimiter=separator))]
    except csv.Error:
        return []


def _read_delimited(
    path: Path, header: Header, findings: Findings
) -> tuple[list[pa.ChunkedArray], IntArray]:
    skipped: list[int] = []
    ragged: list[pa.csv.InvalidRow] = []

    def skip(row: pa.csv.InvalidRow) -> str:
        skipped.append(row.number)
        if row.text.strip(f" {SEPARATORS}"):
            ragged.append(row)
        return "skip" if len(ragged) < MOST_RAGGED_ROWS else "error"

    names = [str(number) for number in range(len(header.names))]
    first = max(header.row, 1)
    try:
        table = pa.csv.read_csv(
            path,
            # Only on one thread does Arrow know the number of a ragged row.
            pa.csv.ReadOptions(
                use_threads=False, block_size=2**24, skip_rows=first - 1, column_names=names
            ),
            pa.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    finally:
        _refuse_ragged_rows(path, ragged, findings)
    rows = np.arange(first, first + len(table) + len(skipped))
    rows = np.delete(rows, np.array(skipped, dtype=np.int64) - first)
    below = int(header.row > 0)
    return table.slice(below).columns, rows[below:]


def _refuse_ragged_rows(path: Path, rows: list[pa.csv.InvalidRow], findings: Findings) -> None:
    if rows:
        examples = ", ".join(
            f"{shown(row.text)} (row {row.number}) has {row.actual_columns}"
            for row in rows[:MOST_EXAMPLES]
        )
        findings.problem(
            f"{path.name}: each row needs {counted(rows[0].expected_columns, 'cell')}, but "
            f"{examples}. Put quotes around a value that holds the separator, and delete rows "
            "that are not data."
        )


def _read_parquet(path: Path) -> tuple[list[pa.ChunkedArray], IntArray]:
    file = pa.parquet.ParquetFile(path)
    rows = file.metadata.num_rows
    if (cells := rows * file.metadata.num_columns) > MAX_CELLS:
        raise ValueError(f"it has {cells:,} cells, and the limit is {MAX_CELLS:,}.")
    table = file.read()
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_nested(column.type):
            raise ValueError(f"the column {shown(name)} holds lists. Give each value a column.")
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        columns.append(column.cast(pa.string()).fill_null(""))
    return columns, np.arange(1, rows + 1)


def _refuse_rows_that_are_not_data(table: Table, width: int, findings: Findings) -> None:
    columns = [table.column(name) for name in table.text.column_names]
    first, second = columns[:2]
    header_again = first.among([first.header]) & second.among([second.header])
    first.refuse(header_again, "the header is repeated", "Delete the row.", findings)
    last = [column.text[-1].as_py() for column in columns] if len(table) else []
    if "" in last and next(filter(None, last)).casefold() in ("total", "totals", "grand total"):
        findings.problem(f"{table.file}: row {table.rows[-1]} is a row of totals. Delete it.")
    # A quote that is never closed swallows the rows below it.
    whole_row = rf"(?s).*[\r\n](?:[^\r\n]*?[{table.separator}]){{{min(width - 1, 50)}}}.*"
    for column in columns:
        if pc.any(pc.match_substring(column.text, table.separator)).as_py():
            remedy = "Close or delete the quote that opens it."
            column.refuse(column.match(whole_row), "a cell holds whole rows", remedy, findings)
