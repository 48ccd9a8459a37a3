"""Arrays that a site writes once in a run, and so need not be in every checkpoint."""

from pathlib import Path
from typing import Any

import numpy as np

from fedcore import storage
from fedcore.arrays import Arrays

FORMAT = storage.Format("site checkpoint", 2)


class Shelf:
    """Named files in a site's private checkpoint folder, which goes when the run completes."""

    def __init__(self, site_folder: Path, *, durable: bool = False) -> None:
        self.folder = site_folder / "checkpoint"
        self.durable = durable

    def __contains__(self, name: str) -> bool:
        return self._path(name).exists()

    def put(self, name: str, arrays: Arrays, facts: dict[str, Any] | None = None) -> None:
        storage.save(self._path(name), FORMAT, arrays, facts or {}, durable=self.durable)

    def get(self, name: str) -> tuple[Arrays, dict[str, Any]]:
        return storage.load(self._path(name), FORMAT)[:2]

    def put_bytes(self, name: str, content: bytes) -> None:
        self.put(name, {"content": np.frombuffer(content, np.uint8)})

    def get_bytes(self, name: str) -> bytes:
        return self.get(name)[0]["content"].tobytes()

    def discard(self, prefix: str, keep: set[str]) -> None:
        """Remove the entries whose names start with `prefix`, except those in `keep`."""
        for path in self.folder.glob(f"{prefix}*"):
            if path.stem not in keep:
                path.unlink()

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"
