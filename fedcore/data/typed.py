"""Turn typed columns, from Parquet, pandas or Python, into the text that a CSV file would hold."""

import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.data.cells import Table, trimmed
from fedcore.data.problems import listed
from fedcore.data.site_file import column_key

MAX_COLUMNS = 20_000


def check_names(names: Sequence[str]) -> None:
    """Refuse too many columns, or two of one name."""
    if len(names) > MAX_COLUMNS:
        raise ValueError(
            f"it has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give wide features as features.csv."
        )
    keys = Counter(column_key(name) for name in names if name)
    if twice := [key for key, count in keys.items() if count > 1]:
        raise ValueError(f"two columns are called {listed(twice)}. Rename or delete one.")


def from_values(values: Collection[Any]) -> pa.Array:
    """Return a list, array or pandas column in Arrow. Values of mixed types become text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        import pandas as pd

        return pa.array(pd.Series(list(values), dtype=object).map(str, "ignore"), pa.string())


def as_table(file: str, columns: Iterable[tuple[str, Any]]) -> Table:
    """Return Arrow columns as a table of text. Those that have no text are `unreadable`."""
    columns = list(columns)
    check_names([name for name, _ in columns])
    texts, unreadable, exact_below = [], [], {}
    for name, column in columns:
        chunked = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
        try:
            texts.append((name, pa.chunked_array(map(_as_text, chunked.chunks), pa.string())))
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            unreadable.append(name)
        if pa.types.is_floating(column.type):
            exact_below[name] = 2.0 ** (np.finfo(f"float{column.type.bit_width}").nmant + 1)
    rows = np.arange(1, len(columns[0][1]) + 1 if columns else 0)
    filled = [(name, text.fill_null("")) for name, text in texts]
    return trimmed(
        file, filled, rows, separator=None, unreadable=unreadable, exact_below=exact_below
    )


def _as_text(values: pa.Array) -> pa.Array:
    if isinstance(values, pa.ExtensionArray):
        if values.type.extension_name.startswith("pandas."):  # periods and intervals
            return pa.array(values.to_pandas().map(str, "ignore"), pa.string(), from_pandas=True)
        return _as_text(values.storage)
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _as_text(values.dictionary).take(values.indices)
    if kind == pa.binary(16):
        coded = values.dictionary_encode()
        spelled = [str(uuid.UUID(bytes=value)) for value in coded.dictionary.to_pylist()]
        return pa.array(spelled, pa.string()).take(coded.indices)
    if isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        lists = values.cast(pa.list_(kind.value_type))
        items = _as_text(lists.values).fill_null("nan")
        joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, items), ", ")
        return pc.if_else(lists.is_null(), None, pc.binary_join_element_wise("[", joined, "]", ""))
    if pa.types.is_floating(kind):
        values = pc.if_else(pc.is_nan(values), None, values)
    return values.cast(pa.string())
