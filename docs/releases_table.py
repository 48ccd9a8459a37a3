"""Rewrite the table of releases in privacy.md from the catalogue."""

import re
from pathlib import Path

from fedcore.releases import catalogue
from fedcore.settings import resolve

PAGE = Path(__file__).with_name("privacy.md")
HEADER = "| Release | Sent | Who reads it | What it shows |\n"


def render() -> str:
    """Return the page with its table made afresh."""
    defaults = {task: resolve({"task": task}) for task in ("anomaly", "nodes")}
    rows = [HEADER, "|---|---|---|---|\n"]
    for name, release in catalogue().items():
        tasks = [f"`{task}`" for task, settings in defaults.items() if release.used(settings)]
        sent = "always" if len(tasks) == 2 else f"for {tasks[0]}" if tasks else "if a run asks"
        if release.consent:
            sent = f"with `allow: [{release.consent}]`"
        rows.append(f"| {name} | {sent} | {release.route.value} | {release.shows} |\n")
    return re.sub(rf"{re.escape(HEADER)}(\|.*\n)*", lambda _: "".join(rows), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(render())
