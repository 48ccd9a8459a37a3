"""Settings in Flower's run config, which holds only flat, declared keys."""

import json
from collections.abc import Mapping
from typing import Any

from fedcore.settings.loading import parse_assignments, resolve
from fedcore.settings.model import Settings

# The manifest declares these as "", meaning unset. Any other key travels inside `set`.
PUBLIC_KEYS = (
    "task",
    "preset",
    "out",
    "resume",
    "dataset",
    "data-dir",
    "sites",
    "rounds",
    "seed",
    "strategy",
    "normal-class",
    "dirichlet-beta",
    "false-alarm-rate",
    "profile",
    "neighbors",
    "quorum",
    "deadline",
    "encrypt",
    "device",
)


def to_run_config(settings: Settings) -> dict[str, str]:
    return {"set": settings.model_dump_json(exclude={"preset"}, exclude_unset=True)}


def keys_of(run_config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys that are set. `set` holds a JSON object, or words such as `a=1 b.c=2`."""
    keys = {key: value for key, value in run_config.items() if value != ""}
    extra = str(keys.pop("set", "")).strip()
    return (json.loads(extra) if extra.startswith("{") else parse_assignments(extra.split())) | keys


def from_run_config(run_config: Mapping[str, Any]) -> Settings:
    return resolve(keys_of(run_config))
