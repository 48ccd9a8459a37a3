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
from fedcore.errors import DamagedFileError, RunError, SettingsError
from fedcore.log import log
from fedcore.migration import KEPT, SETTINGS_OF_VERSION_1
from fedcore.settings import Settings, resolve
from fedcore.settings.loading import flatten
from server_app.state import RunState
from server_app.wording import resume_advice

CHECKPOINT = storage.Format("coordinator checkpoint", 2)
CLAIM_SECONDS = 2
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
        self.lock = path / ".lock"
        self.waiting = path / ".waiting.json"

    def check_unused(self) -> str | None:
        """Refuse a folder that holds anything to lose. Return the id of a run that never opened."""
        if self.summary.exists():
            raise RunError(f"{self.path} holds a finished run. Choose another folder.")
        if self.checkpoint.exists():
            if unopened := self._load().facts.get("unopened"):
                return str(unopened)
            raise RunError(
                f"{self.path} holds an unfinished run. Choose another folder. "
                f"{resume_advice(self.path)}"
            )
        # Release 0.1.0 left progress.json alone, if a run failed before its first commit.
        for path in (self.metrics, self.report, self.path / "sites"):
            if path.exists() and not self.progress.exists():
                raise RunError(f"A run would overwrite {path}. Choose another folder.")
        return None

    def is_complete(self) -> bool:
        """A damaged summary is written again, from the checkpoint."""
        try:
            return not json.loads(self.summary.read_bytes())["left"]
        except (FileNotFoundError, KeyError, ValueError):
            return False

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep a second coordinator out of the folder."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.lock).acquire(timeout=CLAIM_SECONDS)
        except Timeout:
            raise RunError(f"Another run is writing to {self.path}.") from None
        with lock:
            storage.remove_partial_files(self.path)
            self.waiting.unlink(missing_ok=True)
            try:
                yield
            finally:
                self.waiting.unlink(missing_ok=True)

    def is_claimed(self) -> bool:
        """Whether a coordinator is at work here. Its lock ends with its process."""
        try:
            if self.lock.exists():
                with FileLock(self.lock, timeout=0.2):  # another reader may hold it for a moment
                    pass
        except (PermissionError, Timeout):
            return True
        return False

    def commit(self, state: RunState, row: Mapping[str, Any] | None = None) -> None:
        """Append a round's row, then replace the checkpoint: that is the commit point."""
        if row:
            with self.metrics.open("ab") as file:
                file.write(f"{json.dumps(row)}\n".encode())
                state.history_bytes = file.tell()
                file.flush()
                os.fsync(file.fileno())
        packed = np.frombuffer(state.pack(), np.uint8)
        facts = {"settings": state.settings, "unopened": None if state.members else state.run}
        storage.save(self.checkpoint, CHECKPOINT, {"state": packed}, facts, spare=True)

    def restore(self) -> RunState:
        """Return the committed state, and drop any row that was written after it."""
        stored = self._load()
        packed = stored.arrays["state"].tobytes()
        state = self._migrate(packed) if stored.version == 1 else RunState.unpack(packed)
        if self.metrics.exists() and self.metrics.stat().st_size > state.history_bytes:
            os.truncate(self.metrics, state.history_bytes)
        return state

    def history(self) -> list[dict[str, Any]]:
        """Return the rows of metrics.jsonl, without one that is being written just now."""
        content = self.metrics.read_bytes() if self.metrics.exists() else b""
        try:
            return [json.loads(line) for line in content.split(b"\n")[:-1]]
        except ValueError:
            raise DamagedFileError(
                f"{self.metrics} is damaged. Delete it, to go on without the rounds so far."
            ) from None

    def resumed_settings(self, asked: Settings) -> Settings:
        """Return the run's own settings, with the changes in `asked` that leave results alone."""
        _, facts, version = self._load()
        stored = flatten(json.loads(facts["settings"]))
        stored = (SETTINGS_OF_VERSION_1 if version == 1 else {}) | stored
        defaults = flatten(resolve(stored | {"preset": None}).model_dump())
        changes = flatten(asked.model_dump(exclude_unset=True, exclude={"preset"}))
        for key, value in changes.items():
            if key not in ADJUSTABLE and value != defaults[key]:
                raise SettingsError(
                    f"The run in {self.path} has {key}={defaults[key]}, so it cannot be resumed "
                    f"with {key}={value}. Leave {key} out, or start a new run in another folder."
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
            raise RunError(f"There is no run to resume in {self.path}. Leave out --resume.")
        return storage.load_or_spare(self.checkpoint, CHECKPOINT)
