"""What a run's folder says about the run, read once for all sections of the report."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from fedcore.errors import RunError
from fedcore.settings import Settings
from server_app.bookkeeping import SUMMARY_VERSION
from server_app.run_folder import RunFolder
from server_app.standing import status_of


@dataclass(frozen=True)
class Record:
    """The summary so far, and the rows of metrics.jsonl. Nothing under `sites/` is ever read."""

    folder: Path
    summary: dict[str, Any]
    history: list[dict[str, Any]]
    settings: Settings

    @classmethod
    def read(cls, run_dir: Path) -> Self:
        folder = RunFolder(run_dir)
        path = folder.summary if folder.summary.exists() else folder.progress
        if not path.is_file():
            raise RunError(
                f"{run_dir} holds no run: it has neither {folder.summary.name} nor "
                f"{folder.progress.name}. Name the folder that the run's log gives."
            )
        try:
            summary = json.loads(path.read_text())
            if summary["format"] != SUMMARY_VERSION:
                raise RunError(
                    f"{path} has format version {summary['format']}, and this release reads "
                    f"version {SUMMARY_VERSION}. Upgrade Trellis."
                )
            summary["status"] = status_of(summary, folder)
            # An earlier release may have had settings that this one has not.
            settings = Settings.model_validate(summary["settings"], extra="ignore")
            return cls(run_dir, summary, folder.history(), settings)
        except (OSError, ValueError, LookupError, TypeError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise RunError(f"The files in {run_dir} cannot be read as a run ({cause}).") from None

    @cached_property
    def sites(self) -> list[str]:
        """All that took part, even if they have left."""
        return sorted({*self.summary["sites"], *self.summary["left"]})

    @property
    def rounds(self) -> list[int]:
        return [row["round"] for row in self.history]

    @cached_property
    def figures(self) -> dict[str, Any]:
        """The metrics, overall and `by_site`: of the delivered models, or else the last round's."""
        if self.is_completed or not self.history:
            return dict(self.summary["metrics"])
        return self.history[-1]

    @property
    def is_completed(self) -> bool:
        return bool(self.summary["status"] == "completed")
