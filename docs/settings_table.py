"""Rewrite the table of keys in settings.md from the settings model."""

import json
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from fedcore.settings import resolve
from fedcore.settings.loading import flatten, known_keys

PAGE = Path(__file__).with_name("settings.md")
HEADING = "## Keys\n"


def render() -> str:
    """Return the page with its last section made afresh."""
    anomaly, nodes = (
        flatten(resolve({"task": task}).model_dump()) for task in ("anomaly", "nodes")
    )
    rows = ["| Key | Default, then other choices | Meaning |", "|---|---|---|"]
    for key, field in known_keys():
        default = _show(anomaly[key])
        if key != "task" and nodes[key] != anomaly[key]:
            default += f" ({_show(nodes[key])} for `nodes`)"
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        values = ", ".join([default, *(_show(c) for c in choices if c != anomaly[key])])
        meaning = " ".join(str(field.description).split())
        rows.append(f"| `{key}` | {values} | {meaning} |")
    return f"{PAGE.read_text().partition(HEADING)[0]}{HEADING}\n" + "\n".join(rows) + "\n"


def _show(value: Any) -> str:
    if value in (None, []):
        return "unset"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    PAGE.write_text(render())
