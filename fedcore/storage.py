"""Atomic, versioned, checksummed files of arrays and JSON. Nothing here is ever unpickled."""

import errno
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from fedcore.arrays import Arrays
from fedcore.errors import DamagedFileError, DiskFullError, StorageError
from fedcore.log import log

LEAST_ROOM = 20_000_000
PARTIAL = ".partial-"
BLANK = "00000000"


class Format(NamedTuple):
    """What a file holds, the layout that this release writes, and the oldest that it reads."""

    kind: str
    version: int
    oldest: int = 1

    def check(self, version: object, path: Path) -> None:
        if version not in range(self.oldest, self.version + 1):
            raise StorageError(
                f"{path} has format version {version}, and this release reads versions "
                f"{self.oldest} to {self.version}. Install the release that wrote it."
            )


class Stored(NamedTuple):
    """A file's content, and the version of the layout that it was found in."""

    arrays: Arrays
    facts: dict[str, Any]
    version: int


@contextmanager
def naming_a_full_disk(path: Path) -> Iterator[None]:
    """Raise DiskFullError if the block runs out of room while it writes at `path`."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise DiskFullError(f"The disk that holds {path} is full. Free some space.") from error


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace `path` whole or not at all, with a file that only its owner can read.

    A `durable` write also survives a power cut, at the price of waiting for the disk.
    """
    with naming_a_full_disk(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=PARTIAL)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(descriptor)
            Path(name).replace(path)
        except BaseException:
            Path(name).unlink(missing_ok=True)
            raise


def remove_partial_files(folder: Path) -> None:
    """Remove what a killed writer left in `folder`. No other may be writing there."""
    for path in folder.glob(f"{PARTIAL}*"):
        path.unlink()


def require_room(folder: Path, more_bytes: int = 0) -> None:
    """Refuse to begin where not even LEAST_ROOM and `more_bytes` would fit."""
    free, needed = shutil.disk_usage(folder).free, LEAST_ROOM + more_bytes
    if free < needed:
        raise DiskFullError(
            f"The disk that holds {folder} has {free / 1e6:,.0f} MB free, and this run needs at "
            f"least {needed / 1e6:,.0f} MB. Free some space."
        )


def spare_of(path: Path) -> Path:
    return path.with_suffix(".spare")


def save(
    path: Path,
    format: Format,
    arrays: Arrays,
    facts: Mapping[str, Any],
    *,
    durable: bool = True,
    spare: bool = False,
) -> None:
    """Write arrays and JSON-serialisable facts as one safetensors file.

    A `spare` copy is written first, so it is never the older of the two.
    """
    header = {"kind": format.kind, "version": str(format.version), "facts": json.dumps(facts)}
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content = safetensors.numpy.save(contiguous, header | {"crc32": BLANK})
    content = content.replace(_field(BLANK), _field(_checksum(content, BLANK)), 1)
    for copy in [spare_of(path), path] if spare else [path]:
        write_atomically(copy, content, durable=durable)


def load_or_spare(path: Path, format: Format) -> Stored:
    """Read a file that was saved with a spare, or that spare if the file itself is unsound."""
    try:
        return load(path, format)
    except StorageError as error:
        with suppress(StorageError):
            stored = load(spare_of(path), format)
            log.warning("%s Its spare copy is sound, and takes its place.", error)
            return stored
        raise


def load(path: Path, *formats: Format) -> Stored:
    """Read what `save` wrote in one of `formats`, in this release or an earlier one."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
        if not _is_sound(content, header):
            raise ValueError("The checksum differs.")
        kind, version = header["kind"], int(header["version"])
        stored = Stored(safetensors.numpy.load(content), json.loads(header["facts"]), version)
    except (KeyError, SafetensorError, TypeError, ValueError) as error:
        raise DamagedFileError(f"{path} is damaged, or was not written by Trellis.") from error
    known = {format.kind: format for format in formats}
    if kind not in known:
        raise StorageError(f"{path} is not a Trellis {' or '.join(known)}.")
    known[kind].check(version, path)
    return stored


def _is_sound(content: bytes, header: dict[str, str]) -> bool:
    """Release 0.1.0 wrote no checksum. One changed byte cannot make a file look like its."""
    if "crc32" in header:
        return _checksum(content, header["crc32"]) == header["crc32"]
    return set(header) == {"kind", "version", "facts"} and header["version"] == "1"


def _checksum(content: bytes, written: str) -> str:
    """The CRC-32 of the whole file, with zeros in place of the checksum that is `written` in it."""
    field = _field(written)
    start, view = content.index(field), memoryview(content)
    head = zlib.crc32(_field(BLANK), zlib.crc32(view[:start]))
    return f"{zlib.crc32(view[start + len(field) :], head):08x}"


def _field(checksum: str) -> bytes:
    return f'"crc32":"{checksum}"'.encode()
