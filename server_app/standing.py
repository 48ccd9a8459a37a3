"""How a run stands, as other programs can tell from its folder."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from fedcore.errors import RunError
from server_app.clock import Waiting
from server_app.run_folder import RunFolder
from server_app.wording import list_names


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
        alive = folder.is_claimed()
        try:
            summary = _read(folder.summary) or _read(folder.progress) or {}
            waiting = _read(folder.waiting) if alive else None
        except ValueError as error:
            raise RunError(f"The files in {path} cannot be read as a run ({error}).") from None
        return cls(
            folder=path,
            status="running" if alive else status_of(summary, folder),
            id=summary.get("run"),
            rounds=summary.get("rounds", 0),
            error=None if alive else summary.get("error"),
            waiting=waiting,
        )


def status_of(summary: dict[str, Any], folder: RunFolder) -> str:
    """A coordinator that was killed has left its last word, `running`, uncorrected."""
    status: str = summary.get("status", "running")
    return "stopped" if status == "running" and not folder.is_claimed() else status


def describe_step(folder: RunFolder) -> str:
    """For the line on a terminal."""
    if not (step := _read(folder.waiting)):
        return ""
    return f"{step['step']}, waiting for {list_names(step['sites']) or 'the sum'}"


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
