"""Read a column of numbers as people write them, and refuse what could mean two things."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.arrays import BoolArray, FloatArray
from fedcore.data.cells import Cells
from fedcore.data.problems import Findings
from fedcore.data.spellings import MISSING

_TRUTH = "true|false"
_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:.*)?"
# A number with whatever people type around one: a sign, brackets, a currency or a unit.
_DECORATED = (
    r"(?:[A-Z]{3}\s)?[\p{Sc}\p{Pd}\p{Sm}(\s]*[.,]?\p{Nd}[\p{Nd}.,'/:\pZ]*(?:e[+-]?\d+)?"
    r"(?:[%)\p{Sc}\p{Pd}]|\pZ.{1,12}|[a-z°]{1,3})?|\d+-\w+-\d+"
)
_TIMES = [pa.timestamp("ns"), pa.timestamp("ns", "UTC")]
_PROBED = 100
_DECIMAL_REMEDY = (
    "Say which mark is the decimal one in site.yaml: `decimal: '.'` or `decimal: ','`."
)


def looks_numeric(cells: Cells) -> bool:
    """Whether half of the cells, or of their distinct values, are meant as numbers.

    One stray word thus makes a problem in a column of numbers, never a categorical column.
    """
    counts = pc.value_counts(cells.keep(~cells.among(MISSING)).text)
    distinct = replace(cells, text=pa.chunked_array([counts.field("values")]))
    numeric = distinct.match(f"{_DECORATED}|{_TRUTH}|{_ISO_DATE}")
    times = counts.field("counts").to_numpy()
    return bool(2 * numeric.sum() >= len(numeric) or 2 * times[numeric].sum() >= times.sum())


def plain_numbers(cells: Cells, decimal: str | None, separator: str | None) -> FloatArray | None:
    """Return the column if every cell is blank, a number beyond doubt or a date: the fast path."""
    blank = cells.blank
    text = pc.if_else(blank, None, cells.text) if blank.any() else cells.text
    first = text.drop_null()[:_PROBED]
    if pc.any(pc.match_substring_regex(first, r"^\d{4}/\d\d/\d\d")).as_py():
        text, first = (pc.replace_substring(each, "/", "-") for each in (text, first))
    may_have_points = decimal == "." or (decimal is None and separator != ";")
    for kind in ([pa.float64()] if may_have_points else []) + _TIMES:
        with suppress(pa.ArrowInvalid):
            first.cast(kind)  # a cast that fails still goes through every cell
            values = text.cast(kind)
            if kind in _TIMES:
                microseconds = pc.divide(values.cast(pa.int64()), 1000)
                values = pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
            return None if np.isinf(numbers := values.to_numpy()).any() else numbers
    return None


def read_numbers(
    cells: Cells, decimal: str | None, separator: str | None, remedy: str, findings: Findings
) -> FloatArray:
    """Return numbers, with blanks as NaN, true and false as 1 and 0, and ISO dates as seconds."""
    missing = cells.among(MISSING)
    cells.mention(missing & ~cells.blank, "read as blank", findings)
    if 2 * cells.match(_ISO_DATE).sum() > (~missing).sum():
        values = np.array([_seconds(text) for text in cells.text.to_pylist()])
        cells.refuse(np.isnan(values) & ~missing, "not a date like 2024-01-31", remedy, findings)
        return values
    signed = replace(cells, text=pc.replace_substring(cells.text, "\N{MINUS SIGN}", "-"))
    mark = decimal or _decimal_mark(signed, separator, findings)
    grouped = signed.match(_grouped(mark))
    readable = signed.match(_plain(mark)) | (grouped if decimal else False)
    digits = pc.replace_substring_regex(signed.text, rf"[^0-9eE{mark}+-]", "")
    values = _to_floats(pc.replace_substring(digits, mark, "."), ~readable)
    values = np.where(cells.match(_TRUTH), cells.match("true"), values)
    wrong = ~np.isfinite(values) & ~missing
    cells.refuse(wrong & grouped, "thousands are marked", _DECIMAL_REMEDY, findings)
    cells.refuse(wrong & ~grouped, "not a number", remedy, findings)
    return values


def _plain(mark: str) -> str:
    return rf"[+-]?(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:e[+-]?\d+)?"


def _grouped(mark: str) -> str:
    """Match a number such as 1,234.5 or 1 234,5."""
    other = "," if mark == "." else "."
    return rf"[+-]?[1-9]\d{{0,2}}(?:[{other}'\pZ]\d{{3}})+(?:[{mark}]\d+)?"


def _decimal_mark(cells: Cells, separator: str | None, findings: Findings) -> str:
    """Return the mark that most numbers use, unless all of them could be marking thousands."""
    uses = {mark: cells.match(rf"[+-]?[\d.,'\pZ]*[{mark}]\d+(?:e[+-]?\d+)?") for mark in ".,"}
    mark = "," if uses[","].sum() > uses["."].sum() else "."
    doubtful = cells.match(rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")
    if (mark == "," or separator == ";") and (doubtful == uses[mark]).all():
        cells.refuse(doubtful, "either decimals or thousands", _DECIMAL_REMEDY, findings)
    return mark


def _to_floats(text: pa.ChunkedArray, blank: BoolArray) -> FloatArray:
    if blank.any():
        text = pc.if_else(blank, None, text)
    return text.cast(pa.float64()).to_numpy()


def _seconds(text: str) -> float:
    """Return the seconds since 1970. A time without a zone counts as UTC, on every machine."""
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return np.nan
