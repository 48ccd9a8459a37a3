"""A site's checkpoint store: named files in a private folder, emptied when the run completes."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedcore import storage
from fedcore.arrays import Arrays
from fedcore.data.forms import Features, GraphPart, SiteData
from fedcore.errors import DataError

FORMAT = storage.Format("site checkpoint", 2)


class Checkpoints:
    def __init__(self, site_folder: Path, *, durable: bool = False) -> None:
        self.folder = site_folder / "checkpoint"
        self.durable = durable

    def __contains__(self, name: str) -> bool:
        return self._path(name).exists() or storage.spare_of(self._path(name)).exists()

    def put(self, name: str, arrays: Arrays) -> None:
        storage.save(self._path(name), FORMAT, arrays, {}, durable=self.durable, spare=True)

    def get(self, name: str) -> Arrays:
        return storage.load_or_spare(self._path(name), FORMAT).arrays

    def put_bytes(self, name: str, content: bytes) -> None:
        self.put(name, {"content": np.frombuffer(content, np.uint8)})

    def get_bytes(self, name: str) -> bytes:
        return self.get(name)["content"].tobytes()

    def discard(self, prefix: str, keep: set[str]) -> None:
        """Remove the entries whose names start with `prefix`, except those in `keep`."""
        for path in self.folder.glob(f"{prefix}*"):
            if path.stem not in keep:
                path.unlink()

    def are_outdated(self) -> bool:
        """Whether an earlier release wrote these, for steps that this one does not have."""
        paths = (self._path(name) for name in ("site-key", "closed") if name in self)
        return any(storage.load_or_spare(path, FORMAT).version < FORMAT.version for path in paths)

    def require_same_data(self, site: str, data: SiteData) -> None:
        """Note the data's checksum the first time, and refuse any other from then on."""
        checksum = 0
        for array in _contents(data):
            checksum = zlib.crc32(np.ascontiguousarray(array).ravel().data, checksum)
        if "checksum" not in self:
            self.put("checksum", {"value": np.array(checksum)})
        elif self.get("checksum")["value"] != checksum:
            raise DataError(
                f"{site}'s data has changed since this run opened. Put it back, or start a new run."
            )

    def prepare(self, data: SiteData) -> None:
        """Clear away what a killed process left, and check that the site's results have room."""
        site_folder = self.folder.parent
        for folder in (site_folder, self.folder, site_folder / "model"):
            storage.remove_partial_files(folder)
        if "closed" not in self:
            storage.require_room(site_folder, sum(array.nbytes for array in _contents(data)))

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"


def _contents(data: SiteData) -> Iterator[NDArray[Any]]:
    labels = data.labels.codes if isinstance(data, GraphPart) else data.labels
    yield from (data.edge_index, data.split, labels)
    yield from _columns(data.features)
    if (edges := data.edges) is not None:
        yield from (edges.index, np.array(edges.directed), *_columns(edges.features))
        if edges.time is not None:
            yield edges.time


def _columns(features: Features) -> Iterator[NDArray[Any]]:
    yield from (features.numeric[name] for name in sorted(features.numeric))
    for _, (codes, values) in sorted(features.categorical.items()):
        yield from (codes, _as_bytes(values))
    if features.sparse:
        yield _as_bytes(features.sparse.names)
    for matrix in (features.sparse and features.sparse.matrix, features.indicators):
        if matrix is not None:
            yield from (matrix.indptr, matrix.indices, matrix.data)


def _as_bytes(texts: NDArray[Any]) -> NDArray[np.uint8]:
    return np.frombuffer("\0".join(texts).encode(), np.uint8)
