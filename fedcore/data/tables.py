"""Read a file of text or Parquet as a `Table` of text. Arrow does the parsing."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedcore.arrays import IntArray
from fedcore.data.cells import MOST_EXAMPLES, PADDING, Table, trimmed
from fedcore.data.files import check_expansion, format_of, open_bytes
from fedcore.data.parquet import parquet_names, read_parquet
from fedcore.data.problems import Findings, counted, shown
from fedcore.data.site_file import column_key
from fedcore.data.typed import MAX_COLUMNS, as_table, check_names

SEPARATORS = ",;\t|"
SPACES = " "  # as a separator, any run of spaces and tabs
COMMENT = ("#", "%")
# The header is looked for in this many rows and bytes at the top of a file.
HEADER_ROWS = 100
HEADER_BYTES = 2**21
MOST_RAGGED_ROWS = 1000
_SAYS_DIRECTED = re.compile(r"[#%]\s*(directed graph|asym)\b", re.IGNORECASE)  # SNAP and KONECT


class Header(NamedTuple):
    """A file's column names, their row, and any separator."""

    names: list[str]
    row: int
    separator: str | None
    written: bool = True  # if not, the names are ours, and `row` is the first row of data
    directed: bool | None = None  # what a comment above it says


class _Ragged(NamedTuple):
    text: str
    number: int
    actual_columns: int


def find_header(path: Path, expected: Collection[str]) -> Header:
    """Return the row with the most `expected` names, so that a title above it does no harm."""
    if format_of(path) == ".parquet":
        return Header(parquet_names(path), 0, None)
    lines = top_lines(path)
    width = len(next(line for line in reversed(lines) if line.strip()).split())
    candidates = [
        Header(names, row, separator)
        for separator in SEPARATORS + SPACES
        for row, line in enumerate(lines, start=1)
        for text in dict.fromkeys([line, line.lstrip("#% ")])  # NumPy writes it as a comment
        for names in [_split_line(text, separator)]
        # A title or a comment has spaces too.
        if separator != SPACES or len(names) == width > 1
    ]

    def likelihood(header: Header) -> tuple[int, bool, int, int]:
        known = len(set(map(column_key, set(header.names[:MAX_COLUMNS]))).intersection(expected))
        if header.separator == SPACES and known < 2:
            known = -1
        filled = sum(map(bool, header.names))
        return known, header.separator != SPACES, -header.row if known else 0, filled

    return _with_direction(max(candidates, key=likelihood), lines)


def made_up_header(path: Path, first_names: list[str]) -> Header:
    """Return a header for a file that has none, and whose data starts below any comments."""
    lines = top_lines(path)
    data = (row for row, line in enumerate(lines) if line.strip() and line[0] not in COMMENT)
    line = lines[row := next(data, 0)]
    separator = next((mark for mark in "\t;|," if mark in line), SPACES)
    names = [
        f"column_{number}" if cell else ""
        for number, cell in enumerate(_split_line(line, separator), start=1)
    ]
    names[: len(first_names)] = first_names[: len(names)]
    return _with_direction(Header(names, row + 1, separator, written=False), lines)


def top_lines(path: Path) -> list[str]:
    """Return the first lines of a file that is not empty."""
    with open_bytes(path) as file:
        top = b"\n".join(file.read(HEADER_BYTES).splitlines()[:HEADER_ROWS]).decode("utf-8-sig")
    if not top.strip():
        raise ValueError("it is empty. Export it again, with a row of column names.")
    return list(io.StringIO(top))


def read_table(path: Path, header: Header, findings: Findings, *, comments: bool = False) -> Table:
    """Read the rows of data, without blank rows and without nameless empty columns."""
    check_names(header.names)
    if header.separator is None:
        typed = read_parquet(path)
        return as_table(path.name, zip(typed.column_names, typed.columns, strict=True))
    check_expansion(path, len(header.names))
    read = _read_spaced if header.separator == SPACES else _read_delimited
    ragged: list[_Ragged] = []
    remarks: list[int] | None = [] if comments else None
    try:
        columns, rows = read(path, header, ragged, remarks)
    finally:
        _refuse_ragged_rows(path, ragged, len(header.names), findings)
    named = ((name, columns.pop(0)) for name in header.names)  # each is freed once it is trimmed
    table = trimmed(path.name, named, rows, separator=header.separator, directed=header.directed)
    if remarks:
        findings.notice(
            f"{path.name}: ignored {counted(len(remarks), 'comment')}, from row {min(remarks)} on."
        )
    if header.separator == SPACES:
        return replace(table, separator="\t")
    if table.text.num_columns > 1:
        _refuse_rows_that_are_not_data(table, len(header.names), findings)
    return table


def read_lines(path: Path) -> tuple[pa.ChunkedArray, IntArray]:
    """Return the lines that are not blank, trimmed, and their numbers."""
    with open_bytes(path) as file:
        lines = pa.csv.read_csv(
            file,
            pa.csv.ReadOptions(use_threads=False, block_size=2**24, column_names=["line"]),
            pa.csv.ParseOptions(delimiter="\x1f", quote_char=False, ignore_empty_lines=False),
            pa.csv.ConvertOptions(column_types={"line": pa.string()}),
        )["line"]
    lines = pc.utf8_trim(lines, PADDING)
    filled = pc.not_equal(lines, "").to_numpy()
    return lines.filter(filled), np.flatnonzero(filled) + 1


def _with_direction(header: Header, lines: list[str]) -> Header:
    says = any(map(_SAYS_DIRECTED.match, lines[: header.row]))
    return header._replace(directed=says or None)


def _split_line(line: str, separator: str) -> list[str]:
    """Return the line's cells, unless this separator leaves one too long to be a name."""
    if separator == SPACES:
        return [name.strip('"') for name in line.split()]
    try:
        return [name.strip() for name in next(csv.reader([line], delimiter=separator))]
    except csv.Error:
        return []


def _read_spaced(
    path: Path, header: Header, ragged: list[_Ragged], remarks: list[int] | None
) -> tuple[list[pa.ChunkedArray], IntArray]:
    lines, rows = read_lines(path)
    kept = rows >= header.row + header.written
    if remarks is not None:
        is_remark = kept & pc.match_substring_regex(lines, "^[#%]").to_numpy()
        remarks += rows[is_remark].tolist()
        kept &= ~is_remark
    cells = pc.utf8_split_whitespace(lines)
    widths = pc.list_value_length(cells).to_numpy()
    fits = widths == len(header.names)
    for at in np.flatnonzero(kept & ~fits)[:MOST_EXAMPLES]:
        ragged.append(_Ragged(lines[at].as_py(), rows[at], widths[at]))
    cells = cells.filter(kept & fits)
    columns = [pc.utf8_trim(pc.list_element(cells, at), '"') for at in range(len(header.names))]
    return columns, rows[kept & fits]


def _read_delimited(
    path: Path, header: Header, ragged: list[_Ragged], remarks: list[int] | None
) -> tuple[list[pa.ChunkedArray], IntArray]:
    skipped: list[int] = []

    def skip(row: pa.csv.InvalidRow) -> str:
        skipped.append(row.number)
        if remarks is not None and row.text.startswith(COMMENT):
            remarks.append(row.number)
        elif row.text.strip(f" {SEPARATORS}"):
            ragged.append(_Ragged(row.text, row.number, row.actual_columns))
        return "skip" if len(ragged) < MOST_RAGGED_ROWS else "error"

    names = [str(number) for number in range(len(header.names))]
    with open_bytes(path) as file:
        table = pa.csv.read_csv(
            file,
            # Only on one thread does Arrow know the number of a ragged row.
            pa.csv.ReadOptions(
                use_threads=False, block_size=2**24, skip_rows=header.row - 1, column_names=names
            ),
            pa.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    rows = np.arange(header.row, header.row + len(table) + len(skipped))
    rows = np.delete(rows, np.array(skipped, dtype=np.int64) - header.row)
    table, rows = table.slice(header.written), rows[header.written :]
    # A comment may have as many cells as a row. Without the space, it is an id such as #tag.
    if remarks is not None and (is_remark := pc.starts_with(table[0], "# ").to_numpy()).any():
        remarks += rows[is_remark].tolist()
        table, rows = table.filter(~is_remark), rows[~is_remark]
    return table.columns, rows


def _refuse_ragged_rows(path: Path, rows: list[_Ragged], width: int, findings: Findings) -> None:
    if rows:
        examples = ", ".join(
            f"{shown(row.text)} (row {row.number}) has {row.actual_columns}"
            for row in rows[:MOST_EXAMPLES]
        )
        findings.problem(
            f"{path.name}: each row needs {counted(width, 'cell')}, but {examples}. Put quotes "
            "around a value that holds the separator, and delete rows that are not data."
        )


def _may_hold(text: pa.ChunkedArray, letters: bytes) -> bool:
    """Search the bytes of whole chunks, which is far faster than searching each cell."""
    contents = (chunk.buffers()[2].to_pybytes() for chunk in text.chunks if len(chunk))
    return any(letter in content for content in contents for letter in letters)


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
        if _may_hold(column.text, b"\r\n"):
            remedy = "Close or delete the quote that opens it."
            column.refuse(column.match(whole_row), "a cell holds whole rows", remedy, findings)
