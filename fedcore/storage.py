"""Atomic, versioned files of arrays and JSON. Nothing here is ever unpickled."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from fedcore.arrays import Arrays
from fedcore.errors import StorageError


class Format(NamedTuple):
    """What a file holds, and the layout that this release writes it in."""

    kind: str
    version: int


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace `path` whole or not at all, with a file that only its owner can read.

    A `durable` write also survives a power cut, at the price of waiting for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".partial-", delete=False) as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    Path(file.name).replace(path)


def save(
    path: Path, format: Format, arrays: Arrays, facts: Mapping[str, Any], *, durable: bool = True
) -> None:
    """Write arrays and JSON-serialisable facts as one safetensors file."""
    header = {"kind": format.kind, "version": str(format.version), "facts": json.dumps(facts)}
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(contiguous, header), durable=durable)


def load(path: Path, *formats: Format) -> tuple[Arrays, dict[str, Any]]:
    """Read what `save` wrote in one of `formats`."""
    try:
        with safe_open(path, framework="numpy") as file:
            header = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise StorageError(f"Cannot read {path}: {error}") from error
    versions = {format.kind: str(format.version) for format in formats}
    if header.get("kind") not in versions:
        raise StorageError(f"{path} is not a Trellis {' or '.join(versions)}.")
    if header["version"] != versions[header["kind"]]:
        raise StorageError(
            f"{path} has format version {header['version']}, and this release reads version "
            f"{versions[header['kind']]}. Upgrade Trellis."
        )
    return arrays, json.loads(header["facts"])
