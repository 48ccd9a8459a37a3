"""How the coordinator puts names, sizes and sites' failures into words."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from fedcore.consent import consents_needed
from fedcore.data.problems import printable
from fedcore.messages import Failure
from fedcore.settings import Settings

NAMES_SHOWN = 8
UNNAMED = "A site"  # one that failed before it knew its name
REMEDIES = {
    "DamagedError": "Its reply does not fit the sum: check that it runs the same release",
    "DamagedFileError": "Both copies of a checkpoint there are damaged: start a new run",
    "DataError": "Its data is faulty, or not for this `task`: run `trellis check` on its folder",
    "DeviceError": "It has no such device: set `device` there",
    "DiskFullError": "Its disk is full, or nearly: free some space there",
    "OutOfRangeError": "Its loss or weights overflow: start a new run with a lower learning rate",
    "StorageError": "Its checkpoint is missing: restart it with the same --out, or start a new run",
    "VersionError": "It runs other code than the coordinator: install the same release",
    "WrongKeyError": "It does not hold this run's key, or does not trust the sites that do. Its "
    "own log says which",
}


def list_names(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = len(ordered) - NAMES_SHOWN
    return ", ".join(ordered[:NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def resume_advice(folder: Path | str) -> str:
    return f"To continue the run, add: --out {shlex.quote(str(folder))} --resume"


def format_bytes(count: float) -> str:
    unit, size = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6) if count >= 1e6 else ("kB", 1e3)
    return f"{count / size:.1f} {unit}"


def explain(site: str, failure: Failure, settings: Settings) -> str:
    """Say what is known of a site's failure. For a site with its own data, that is the kind."""
    if failure.detail:
        detail = printable(" ".join(failure.detail.split()))
        return detail if site == UNNAMED else f"{site}: {detail}"
    remedy = REMEDIES.get(failure.kind, "Its own log has the details")
    if failure.kind == "PolicyError":
        words = ", ".join(consents_needed(settings.without_unasked_scores()))
        needed = f", which need `allow: [{words}]`" if words else ""
        remedy = f"Its site.yaml forbids these settings{needed}. Its own log says why"
    return f"{site} failed with {failure.kind}. {remedy}."
