"""Open a file that may be compressed, within the limits on what it expands to."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

MAX_FILE_BYTES = 2 * 10**9
MAX_CELLS = 300_000_000
READ_ERRORS = (
    *(OSError, ValueError, EOFError, pa.ArrowException),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile),
)


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not Path(member.filename).name.startswith(".")
        ]
        if len(members) != 1:
            raise ValueError(f"it holds {len(members):,} files, and must hold one. Unpack it.")
        try:
            return archive.open(members[0])
        except RuntimeError as error:  # a password, or a rare method of compression
            raise ValueError(f"{error}. Unpack it.") from None


_COMPRESSED: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path.open("rb"), "zstd"),
    ".zip": _only_member,
}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _COMPRESSED


def inner_name(path: Path) -> Path:
    """Return the name without the suffix of any compression."""
    return Path(path.stem if is_compressed(path) else path.name)


def format_of(path: Path) -> str:
    """Return a suffix such as `.csv`. A folder holds the parts of a Parquet table."""
    return ".parquet" if path.is_dir() else inner_name(path).suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    """Open the file's content. Before all of it is read, call `check_expansion`."""
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise ValueError(f"it has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
    return _COMPRESSED[path.suffix.lower()](path) if is_compressed(path) else path.open("rb")


def check_expansion(path: Path, columns: int = 0) -> None:
    """Refuse a compressed file that holds too much, without keeping any of it."""
    size = lines = 0
    with open_bytes(path) as file:
        while is_compressed(path) and (block := file.read(2**22)):
            size += len(block)
            lines += max(block.count(b"\n"), block.count(b"\r")) if columns else 0
            check_limits(size, lines * columns)


def check_limits(size: int, cells: int) -> None:
    """Refuse a table that expands to at least these bytes or cells."""
    if cells > MAX_CELLS:
        raise ValueError(f"it has at least {cells:,} cells, and the limit is {MAX_CELLS:,}.")
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f"it expands to at least {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}."
        )


def explain_failure(path: Path, error: Exception) -> str:
    """Word one of `READ_ERRORS` as a problem."""
    if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
        return f"{path.name} is not UTF-8 text. Save it with the encoding UTF-8."
    return f"{path.name} cannot be read: {error}"
