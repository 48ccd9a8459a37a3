"""A run is its folder: the checkpoint, the metrics and the summary."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
from filelock import FileLock, Timeout

from fedcore import storage
from fedcore.errors import RunError, SettingsError
from fedcore.log import log
from fedcore.migration import KEPT, SETTINGS_OF_VERSION_1
from fedcore.settings import Settings, resolve
from fedcore.settings.loading import flatten
from server_app.state import RunState

CHECKPOINT = storage.Format("coordinator checkpoint", 2)
# These say how a run is carried out, and not what it computes, so a resumed run may change them.
ADJUSTABLE = {"out", "resume", "data-dir", "quorum", "deadline", "device", "threads", "pages"}


def new_run_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.safetensors"
        self.metrics = path / "metrics.jsonl"
        self.summary = path / "summary.json"
        self.progress = path / "progress.json"
        self.report = path / "report.html"
        self.log = path / "run.log"

    def check_unused(self) -> None:
        if self.summary.exists():
            raise RunError(f"{self.path} holds a finished run. Choose another folder.")
        if self.checkpoint.exists():
            raise RunError(
                f"{self.path} holds an unfinished run. Continue it with --resume (for `flwr run`, "
                "resume=true), or choose another folder."
            )
        # A run that failed before its first commit has left progress.json, and may start again.
        for path in (self.metrics, self.report, self.path / "sites"):
            if path.exists() and not self.progress.exists():
                raise RunError(f"A run would overwrite {path}. Choose another folder.")

    def is_complete(self) -> bool:
        return self.summary.exists() and not json.loads(self.summary.read_text())["left"]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep a second coordinator out of the folder."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise RunError(f"Another run is writing to {self.path}.") from None
        with lock:
            yield

    def commit(self, state: RunState, row: Mapping[str, Any] | None = None) -> None:
        """Append a round's row, then replace the checkpoint: that is the commit point."""
        if row:
            with self.metrics.open("ab") as file:
                file.write(f"{json.dumps(row)}\n".encode())
                state.history_bytes = file.tell()
                file.flush()
                os.fsync(file.fileno())
        packed = np.frombuffer(state.pack(), np.uint8)
        storage.save(self.checkpoint, CHECKPOINT, {"state": packed}, {"settings": state.settings})

    def restore(self) -> RunState:
        """Return the committed state, and drop any row that was written after it."""
        stored = self._load()
        packed = stored.arrays["state"].tobytes()
        state = self._migrate(packed) if stored.version == 1 else RunState.unpack(packed)
        if self.metrics.exists():
            os.truncate(self.metrics, state.history_bytes)
        return state

    def history(self) -> list[dict[str, Any]]:
        """Return the rows of metrics.jsonl, without one that is being written just now."""
        text = self.metrics.read_text() if self.metrics.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def resumed_settings(self, asked: Settings) -> Settings:
        """Return the run's own settings, with the changes in `asked` that leave results alone."""
        _, facts, version = self._load()
        stored = flatten(json.loads(facts["settings"]))
        stored = (SETTINGS_OF_VERSION_1 if version == 1 else {}) | stored
        stored = flatten(Settings().model_dump()) | stored
        changes = flatten(asked.model_dump(exclude_unset=True, exclude={"preset"}))
        for key, value in changes.items():
            if key not in ADJUSTABLE and value != stored[key]:
                raise SettingsError(
                    f"The run in {self.path} has {key}={stored[key]}, so it cannot be resumed "
                    f"with {key}={value}."
                )
        resumed = resolve(stored | changes | {"preset": None})  # its file may be gone by now
        return resumed.model_copy(update={"preset": stored["preset"]})

    def write_json(self, path: Path, content: Mapping[str, Any]) -> None:
        text = json.dumps(content, indent=2) + "\n"
        storage.write_atomically(path, text.encode(), durable=path == self.summary)

    def _migrate(self, packed: bytes) -> RunState:
        """Start a run of release 0.1.0 again, under its id and with its rows."""
        old, kept = msgpack.unpackb(packed), self.path / KEPT
        kept.mkdir(mode=0o700, exist_ok=True)
        for path in (self.checkpoint, self.metrics, self.progress, self.summary, self.report):
            if path.exists() and not (kept / path.name).exists():
                storage.write_atomically(kept / path.name, path.read_bytes())
        log.info(
            "Release 0.1.0 began this run, and its state does not fit today's steps, so all are "
            "redone. Rounds keep their first rows in %s. The old files are kept in %s, and in a "
            "folder of that name at each site.",
            *(self.metrics.name, kept),
        )
        return RunState(run=old["run"], settings="", history_bytes=old["history_bytes"])

    def _load(self) -> storage.Stored:
        if not self.checkpoint.exists():
            raise RunError(f"There is no run to resume in {self.path}.")
        return storage.load(self.checkpoint, CHECKPOINT)
