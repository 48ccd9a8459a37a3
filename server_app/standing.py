"""How a run stands, as other programs can tell from its folder."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel

from fedcore.errors import RunError
from server_app.run_folder import RunFolder

WAITING = ".waiting.json"


class Waiting(BaseModel):
    """The open exchange."""

    step: str
    since: datetime
    sites: list[str]


class Standing(BaseModel):
    folder: Path
    status: str
    """starting, running, stopped, failed or completed."""
    id: str | None = None
    rounds: int = 0
    error: str | None = None
    waiting: Waiting | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        folder = RunFolder(path)
        alive = is_alive(folder)
        try:
            summary = read_summary(folder)
            waiting = _read(path / WAITING) if alive else None
        except ValueError as error:
            raise RunError(f"The files in {path} cannot be read as a run ({error}).") from None
        return cls(
            folder=path,
            status="running" if alive else summary.get("status", "stopped"),
            id=summary.get("run"),
            rounds=summary.get("rounds", 0),
            error=None if alive else summary.get("error"),
            waiting=waiting,
        )


def read_summary(folder: RunFolder) -> dict[str, Any]:
    """Return the latest summary, if any. A coordinator that was killed could not correct it."""
    alive = is_alive(folder)  # first, or a run that completes just now would count as stopped
    summary: dict[str, Any] = _read(folder.progress) or _read(folder.summary) or {}
    if summary and summary["status"] == "running" and not alive:
        summary["status"] = "stopped"
    return summary


def is_alive(folder: RunFolder) -> bool:
    """Whether a coordinator holds the folder's lock, which ends with its process."""
    lock = folder.path / ".lock"
    try:
        if lock.exists():
            FileLock(lock).acquire(timeout=0.2).lock.release()  # another reader may hold it briefly
    except (Timeout, PermissionError):
        return True
    return False


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
