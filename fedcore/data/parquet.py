"""Read a Parquet file, or a folder of parts, once it is known to expand within the limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from fedcore.data.files import check_expansion, check_limits, is_compressed, open_bytes
from fedcore.data.problems import listed

_BYTES_PER_VALUE = 8
_HIVE_BLANK = "__HIVE_DEFAULT_PARTITION__"


def parquet_names(path: Path) -> list[str]:
    """Return the names of the columns."""
    part = _parts(path)[0]
    with _opened(part) as file:
        names: list[str] = file.schema_arrow.names
    return names + [name for name in _partition(path, part) if name not in names]


def read_parquet(path: Path) -> pa.Table:
    """Return all parts as one table, with a column for each level of folders such as `day=3`."""
    parts, size, cells = _parts(path), 0, 0
    for part in parts:
        for more_bytes, more_cells in _expansion(part):
            size, cells = size + more_bytes, cells + more_cells
            check_limits(size, cells)
    tables = []
    for part in parts:
        with _opened(part) as file:
            table = file.read()
        for name, value in _partition(path, part).items():
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(value, len(table)))
        tables.append(table)
        if odd := sorted(set(table.column_names) ^ set(tables[0].column_names)):
            raise ValueError(f"only some of its parts have the columns {listed(odd)}.")
    return pa.concat_tables(tables, promote_options="permissive")


def _parts(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    parts = [
        part
        for part in sorted(path.rglob("*"))
        if part.is_file() and not any(name[0] in "._" for name in part.relative_to(path).parts)
    ]
    if not parts:
        raise ValueError("it is a folder that holds no Parquet file.")
    return parts


def _partition(path: Path, part: Path) -> dict[str, str]:
    levels = [name.split("=", 1) for name in part.relative_to(path).parts[:-1] if "=" in name]
    return {unquote(name): "" if value == _HIVE_BLANK else unquote(value) for name, value in levels}


@contextmanager
def _opened(part: Path, **options: Any) -> Iterator[pa.parquet.ParquetFile]:
    check_expansion(part)
    with open_bytes(part) as file:
        source = pa.BufferReader(file.read()) if is_compressed(part) else file
        yield pa.parquet.ParquetFile(source, **options)


def _expansion(part: Path) -> Iterator[tuple[int, int]]:
    """Yield bytes and cells to add up: first what the footer states, then the length of text."""
    with _opened(part) as file:
        footer = file.metadata
    text, delta = set(), set()
    for group in map(footer.row_group, range(footer.num_row_groups)):
        size = cells = 0
        for index in range(group.num_columns):
            chunk, values = group.column(index), group.num_rows
            values = max(values, chunk.num_values)
            width = max(footer.schema.column(index).length, _BYTES_PER_VALUE)
            size += max(values * width, chunk.total_uncompressed_size)
            cells += values
            if chunk.physical_type == "BYTE_ARRAY":
                text.add(chunk.path_in_schema)
                if any(name.startswith("DELTA") for name in chunk.encodings):
                    delta.add(chunk.path_in_schema)
        yield size, cells
    # A text that is stored once may stand in every row, so it is measured as a dictionary.
    # Arrow cannot do that for delta encodings, which are read in small batches instead.
    for columns, stored_once, rows in ((text - delta, text - delta, 2**18), (delta, (), 256)):
        if columns:
            with _opened(part, read_dictionary=list(stored_once)) as file:
                for batch in file.iter_batches(rows, columns=sorted(columns)):
                    yield sum(map(_repeated_bytes, batch.columns)), 0


def _repeated_bytes(values: pa.Array) -> int:
    """Return the bytes of text, with each repeat counted."""
    if pa.types.is_dictionary(values.type):
        return pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    if pa.types.is_struct(values.type):
        return sum(map(_repeated_bytes, values.flatten()))
    return _repeated_bytes(values.values) if pa.types.is_nested(values.type) else values.nbytes
