"""Keep a run from going on with other data than it began with."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from client_app.shelf import Shelf
from fedcore.data.forms import GraphPart, SiteData
from fedcore.errors import DataError


def check_unchanged(site: str, data: SiteData, shelf: Shelf) -> None:
    """Note the data's checksum the first time, and refuse any other from then on."""
    checksum = 0
    for array in _contents(data):
        checksum = zlib.crc32(np.ascontiguousarray(array).ravel().data, checksum)
    if "data" not in shelf:
        shelf.put("data", {}, {"checksum": checksum})
    elif shelf.get("data")[1]["checksum"] != checksum:
        raise DataError(
            f"{site}'s data has changed since this run opened. Put it back, or start a new run."
        )


def _contents(data: SiteData) -> Iterator[NDArray[Any]]:
    features = data.features
    labels = data.labels.codes if isinstance(data, GraphPart) else data.labels
    yield from (data.edge_index, data.split, labels)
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
