"""Open a benchmark with PyG, which downloads and unpacks it the first time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

from filelock import FileLock

from fedcore.errors import DataError


@contextmanager
def fetching(name: str, raw: Path, files: str) -> Iterator[None]:
    """Let one process at a time load `name`, whose `files` PyG keeps in the folder `raw`."""
    import aiohttp

    try:
        raw.parent.mkdir(parents=True, exist_ok=True)
        # PyG prints progress and warnings on stderr, which would end up in the run's log.
        with FileLock(raw.parent / ".lock"), redirect_stderr(io.StringIO()):
            yield
    except (OSError, aiohttp.ClientError) as error:
        raise DataError(
            f"Cannot load or download {name}: {error}\nPut {files} into {raw}, or set data-dir or "
            "$TRELLIS_DATA to a folder that has them."
        ) from error
