"""Rewrite the table of releases in privacy.md from the catalogue."""

import re
from pathlib import Path

from fedcore.releases import catalogue
from fedcore.settings import resolve

PAGE = Path(__file__).with_name("privacy.md")
HEADER = "| Release | Sent | Who reads it | What it shows |\n"
OCCASIONS = {
    "for `anomaly`": {},
    "for `nodes`": {"task": "nodes", "neighbors": "none"},
    "with neighbor sums": {"task": "nodes", "neighbors": "features-2hop"},
    "with score sums": {"task": "nodes"},
    "with pooled calibration": {"calibration": "pooled"},
    "under `epsilon`": {"task": "nodes", "epsilon": 1},
}


def render() -> str:
    """Return the page with its table made afresh."""
    runs = {when: resolve(keys) for when, keys in OCCASIONS.items()}
    rows = [HEADER, "|---|---|---|---|\n"]
    for name, release in catalogue().items():
        found = [when for when, settings in runs.items() if release.used(settings)]
        sent = "always" if found[:2] == list(runs)[:2] else next(iter(found), "if a run asks")
        if release.consent:
            sent = f"with `allow: [{release.consent}]`"
        rows.append(f"| {name} | {sent} | {release.route.value} | {release.shows} |\n")
    return re.sub(rf"{re.escape(HEADER)}(\|.*\n)*", lambda _: "".join(rows), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(render())
