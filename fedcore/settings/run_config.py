"""Settings in Flower's run config, which holds only flat, declared keys.

The manifest declares the usual keys as "", meaning unset. Any other key travels inside `set`.
"""

import json
from collections.abc import Mapping
from typing import Any

from fedcore.settings.loading import built_in_presets, parse_assignments, resolve
from fedcore.settings.model import Settings


def to_run_config(settings: Settings) -> dict[str, str]:
    """Return only the keys that were chosen, so that a resumed run keeps its own others."""
    # A file's keys are among them already, and the ServerApp may not be able to read it.
    file = None if settings.preset in built_in_presets() else {"preset"}
    return {"set": settings.model_dump_json(exclude_unset=True, exclude=file)}


def from_run_config(run_config: Mapping[str, Any]) -> Settings:
    """Resolve the keys that are set. `set` holds a JSON object, or words such as `a=1 b.c=2`."""
    keys = {key: value for key, value in run_config.items() if value != ""}
    extra = str(keys.pop("set", "")).strip()
    more = json.loads(extra) if extra.startswith("{") else parse_assignments(extra.split())
    return resolve(more | keys)
