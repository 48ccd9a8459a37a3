"""Tables of text, in which every cell knows the file and row that it came from."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.arrays import BoolArray, IntArray, TextArray
from fedcore.data.forms import Categories
from fedcore.data.lookup import encode, positions
from fedcore.data.problems import Findings, shown

MOST_EXAMPLES = 3
# Spaces of all kinds, and the invisible characters that exports and web pages leave.
PADDING = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"
# Exactly three zeros may be a thousand.
_ZERO_FRACTION = re.compile(r"(-?[0-9]+)[.,](?!000$)0+")
_EXPONENT_FORM = re.compile(r"-?[0-9](\.[0-9]+)?[eE]\+0[0-9]")


@dataclass(frozen=True)
class Cells:
    """One column, trimmed, with "" for a blank."""

    file: str
    header: str
    text: pa.ChunkedArray
    rows: IntArray  # each cell's row number, as a spreadsheet shows it

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def place(self) -> str:
        """The start of a message about this column."""
        return f"{self.file}, column {shown(self.header)}"

    @property
    def blank(self) -> BoolArray:
        """Which cells are empty."""
        return pc.equal(self.text, "").to_numpy()

    def among(self, values: Iterable[str]) -> BoolArray:
        """Return which cells are one of `values`."""
        return pc.is_in(self.text, pa.array(values, pa.string())).to_numpy()

    def match(self, pattern: str) -> BoolArray:
        """Return which cells match `pattern` as a whole, in any letter case."""
        return pc.match_substring_regex(self.text, f"(?i)^(?:{pattern})$").to_numpy()

    def positions_in(self, ids: pa.Array) -> IntArray:
        """Return each cell's index in `ids`, or -1."""
        return positions(self.text, ids)

    def keep(self, kept: BoolArray) -> Self:
        """Return only some of the cells."""
        if kept.all():
            return self
        return replace(self, text=self.text.filter(kept), rows=self.rows[kept])

    def take(self, places: IntArray) -> Self:
        """Return the cells at these places, and a blank for -1."""
        text = self.text.take(pa.array(places, mask=places < 0)).fill_null("")
        return replace(self, text=text, rows=np.append(self.rows, 0)[places])

    def categories(self) -> Categories:
        """Return the cells as sorted categories, under their `plain` spelling."""
        typed = pc.unique(self.text)
        spelled = [plain(value) for value in typed.to_pylist()]
        values = sorted(set(spelled) - {""})
        code_of = {value: code for code, value in enumerate(values)}
        codes = np.array([code_of.get(value, -1) for value in spelled], dtype=np.int64)
        return Categories(codes[self.positions_in(typed)], np.array(values, dtype=object))

    def respelled(self) -> Self:
        """Return the cells under their `plain` spelling."""
        typed = pc.unique(self.text)
        spelled = pa.array(map(plain, typed.to_pylist()), pa.string())
        if spelled.equals(typed):
            return self
        return replace(self, text=pa.chunked_array([spelled.take(self.positions_in(typed))]))

    def examples(self, chosen: BoolArray) -> str:
        """Quote the first few chosen cells with their rows."""
        found = np.flatnonzero(chosen)
        first = found[np.argsort(self.rows[found], kind="stable")[:MOST_EXAMPLES]]
        quoted = [f"{shown(self.text[at])} (row {self.rows[at]})" for at in first]
        rest = len(found) - len(quoted)
        return ", ".join(quoted) + (f" and {rest:,} more" if rest else "")

    def refuse(self, wrong: BoolArray, fault: str, remedy: str, findings: Findings) -> None:
        """Record a problem if any cell is `wrong`."""
        if wrong.any():
            findings.problem(f"{self.place}: {fault}: {self.examples(wrong)}. {remedy}")

    def mention(self, chosen: BoolArray, what: str, findings: Findings) -> None:
        """Record a notice if any cell is `chosen`."""
        if chosen.any():
            findings.notice(f"{self.place}: {what}: {self.examples(chosen)}.")


@dataclass(frozen=True)
class Table:
    """One file. Columns with a role, such as `node`, are looked up by it."""

    file: str
    text: pa.Table
    rows: IntArray
    roles: dict[str, str] = field(default_factory=dict)  # the header that plays each role
    separator: str | None = ","  # None where the values had types
    directed: bool | None = None  # what the file's format says of its edges
    unreadable: list[str] = field(default_factory=list)  # columns that cannot be written as text
    # For each column of floats, the size below which it holds every whole number.
    exact_below: dict[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __getitem__(self, role: str) -> Cells:
        return self.column(self.roles[role])

    def column(self, header: str) -> Cells:
        """Return the column under `header`."""
        return Cells(self.file, header, self.text[header], self.rows)

    def with_column(self, header: str, text: pa.ChunkedArray) -> Self:
        """Return the table with this column added or replaced."""
        columns = dict(zip(self.text.column_names, self.text.columns, strict=True))
        return replace(self, text=pa.table(columns | {header: text}))

    def other_headers(self) -> list[str]:
        """Return the headers that play no role."""
        return [header for header in self.text.column_names if header not in self.roles.values()]

    def keep(self, kept: BoolArray) -> Self:
        """Return only some of the rows."""
        if kept.all():
            return self
        return replace(self, text=self.text.filter(kept), rows=self.rows[kept])


def trimmed(
    file: str, columns: Iterable[tuple[str, pa.ChunkedArray]], rows: IntArray, **more: Any
) -> Table:
    """Return a table without padding, blank rows, or empty columns that have no name."""
    named, filled = {}, np.zeros(len(rows), dtype=bool)
    for number, (name, column) in enumerate(columns, start=1):
        text = pc.utf8_trim(column, PADDING)
        has_text = pc.not_equal(text, "").to_numpy()
        filled |= has_text
        if name or has_text.any():
            named[name or f"Unnamed: {number}"] = text
    return Table(file, pa.table(named), rows, **more).keep(filled)


def plain(value: str) -> str:
    """Spell a category one way: accents composed, and 3.0 or 3e+00 as 3."""
    value = unicodedata.normalize("NFKC", value)
    if _EXPONENT_FORM.fullmatch(value):
        value = str(float(value))
    whole = _ZERO_FRACTION.fullmatch(value)
    return whole[1] if whole else value


def number_ids(*columns: Cells) -> tuple[pa.Array, IntArray]:
    """Return the distinct ids, and each cell's index in them, column after column.

    Shorter ids come first, so that whole numbers sort as numbers.
    """
    chunks = [chunk for column in columns for chunk in column.text.chunks]
    ids, codes = encode(pa.chunked_array(chunks, pa.string()))
    keys = pa.table({"length": pc.binary_length(ids), "id": ids})
    order = pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]).to_numpy()
    rank = np.empty(len(ids), np.int64)
    rank[order] = np.arange(len(ids))
    return ids.take(order), rank[codes]


def as_objects(text: pa.Array) -> TextArray:
    """Return Arrow text as Python strings."""
    return text.to_numpy(zero_copy_only=False)


def first_rows(keys: IntArray) -> tuple[IntArray, BoolArray]:
    """Return the first row of each key in ascending order of keys, and which rows repeat one."""
    _, first = np.unique(keys, return_index=True)
    repeated = np.ones(len(keys), dtype=bool)
    repeated[first] = False
    return first, repeated
