"""The runs in a real site's results folder: list them, remove them, and let their keys expire."""

import math
import shutil
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from client_app.checkpoints import Checkpoints
from fedcore.errors import SettingsError
from fedcore.log import log
from fedcore.settings.model import default_runs_folder
from server_app.wording import format_bytes

DAY_SECONDS = 24 * 3600
SWEEP_SECONDS = 3600


@dataclass(frozen=True)
class SiteRun:
    folder: Path
    """`OUT/RUN/sites/NAME`."""

    @property
    def run(self) -> str:
        return self.folder.parents[1].name

    @property
    def key_folders(self) -> set[Path]:
        """Its checkpoint until it finishes, and any that an earlier release left."""
        return {path.parent for path in self.folder.glob("**/checkpoint/*-key.*")}

    @property
    def changed(self) -> float:
        return max(path.lstat().st_mtime for path in [self.folder, *self.folder.iterdir()])

    def __str__(self) -> str:
        state = "finished" if (self.folder / "model").is_dir() else "abandoned"
        if Checkpoints(self.folder).folder in self.key_folders:
            state = "unfinished"
        size = format_bytes(sum(path.lstat().st_size for path in self.folder.rglob("*")))
        when = f"{datetime.fromtimestamp(self.changed):%F %R}"
        return f"{self.run}  {self.folder.name}  {state:10}  {when}  {size:>9}"


def find_runs(out: Path) -> list[SiteRun]:
    """A simulation's folder has `sites/` too, but beside a log, and is never touched."""
    folders = sorted(out.expanduser().glob("*/sites/*/"))
    return [SiteRun(path) for path in folders if not (path.parents[1] / "run.log").exists()]


def describe_runs(out: Path | None) -> str:
    out = out or default_runs_folder()
    return "\n".join(map(str, find_runs(out))) or f"{out} holds no runs of a site."


def remove_runs(out: Path | None, names: list[str]) -> None:
    out = out or default_runs_folder()
    found = find_runs(out)
    if unknown := sorted(set(names) - {each.run for each in found}):
        raise SettingsError(f"{out} holds no run called {', '.join(unknown)}.")
    for each in found:
        if each.run in names:
            shutil.rmtree(each.folder)
            for parent in each.folder.parents[:2]:
                if not any(parent.iterdir()):
                    parent.rmdir()
            log.info("Removed %s.", each.folder)


class Sweeper:
    """Deletes a site's checkpoints, with their keys, of runs that nobody has come back to."""

    def __init__(self, out: Path, site: str, keep_days: float) -> None:
        self.out = out
        self.site = site
        self.keep_days = keep_days
        self.last = -math.inf

    def sweep(self) -> None:
        if time.monotonic() < self.last + SWEEP_SECONDS:
            return
        self.last, limit = time.monotonic(), time.time() - self.keep_days * DAY_SECONDS
        try:
            for each in find_runs(self.out):
                if each.folder.name == self.site and each.changed < limit:
                    for folder in each.key_folders:
                        shutil.rmtree(folder)
                        log.info("Deleted the abandoned keys in %s.", folder)
        except OSError as error:
            log.warning("Cannot delete the keys of abandoned runs: %s", error)
