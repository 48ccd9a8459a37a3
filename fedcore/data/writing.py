"""Write result tables that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from fedcore.storage import write_atomically

_FORMULA = r"\s*[=+\-@]|[\t\n]"
_SIGNED_NUMBER = r"[+-][0-9]+(\.[0-9]+)?"


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` whole or not at all: as Parquet or TSV if `path` ends so, else as CSV.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        write_atomically(path, frame.to_parquet(index=False))
        return
    safe = frame.copy()
    for name, column in frame.items():
        if not is_numeric_dtype(column):
            safe[name] = _defuse(column)
    header = _defuse(frame.columns.to_series()).tolist()
    text = safe.to_csv(index=False, header=header, sep="\t" if suffix == ".tsv" else ",")
    write_atomically(path, text.encode())


def _defuse(column: pd.Series) -> pd.Series:
    # A bare carriage return would go unquoted, and so start a new row.
    text = column.astype("str").str.replace("\r", "\n")
    runs = text.str.match(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER)
    return text.mask(runs, "'" + text)
