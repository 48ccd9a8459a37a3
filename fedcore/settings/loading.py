"""Build settings from defaults, then a preset, then single keys."""

import difflib
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from fedcore.bounded_yaml import load_yaml, read_yaml
from fedcore.errors import SettingsError
from fedcore.settings.model import Settings

PRESETS = Path(__file__).parent / "presets"
# In a preset, this key holds further settings for single data sets.
BY_DATASET = "by-dataset"


def resolve(keys: Mapping[str, Any]) -> Settings:
    """Validate `keys`, nested or dotted, on top of the preset that they name."""
    keys = flatten(keys)
    presets = _read_presets(str(keys["preset"])) if keys.get("preset") else []
    dataset = str(ChainMap(keys, *reversed(presets)).get("dataset")).lower()
    merged: dict[str, Any] = {}
    for preset in presets:
        tuned = {str(name).lower(): values for name, values in preset.pop(BY_DATASET, {}).items()}
        merged |= flatten(preset) | flatten(tuned.get(dataset, {}))
    merged |= keys
    try:
        return Settings.model_validate(_nest(merged))
    except ValidationError as error:
        causes = [each for each in error.errors() if each["type"] != "default_factory_not_called"]
        raise SettingsError("\n".join(map(_explain, causes))) from None


def built_in_presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}


def _read_presets(name: str) -> list[dict[str, Any]]:
    """Read a built-in preset, or a YAML file after the built-in one that it builds on."""
    built_in = built_in_presets()
    path = built_in.get(name, Path(name).expanduser())
    if not path.is_file():
        raise SettingsError(f"No preset or file {name!r}. The presets are {', '.join(built_in)}.")
    keys = _parse_yaml(path, str(path)) or {}
    if not isinstance(keys, dict):
        raise SettingsError(f"{path} must hold lines of the form `key: value`.")
    tuned = keys.get(BY_DATASET, {})
    if not (isinstance(tuned, dict) and all(isinstance(each, dict) for each in tuned.values())):
        raise SettingsError(f"{path}: {BY_DATASET} must map each data set to its settings.")
    if (base := keys.pop("preset", None)) is None:
        return [keys]
    if str(base) not in built_in:
        raise SettingsError(f"{path}: preset must be one of {', '.join(built_in)}.")
    return [*_read_presets(base), keys]


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `KEY=VALUE` words into keys, reading each value as YAML."""
    keys = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise SettingsError(f"{assignment!r} is not of the form KEY=VALUE.")
        keys[key.strip()] = _parse_yaml(value, assignment)
    return keys


def known_keys(model: type[BaseModel] = Settings) -> Iterator[tuple[str, FieldInfo]]:
    """Yield every dotted key with its field."""
    for field in model.model_fields.values():
        if isinstance(field.default, BaseModel):
            for key, inner in known_keys(type(field.default)):
                yield f"{field.alias}.{key}", inner
        else:
            yield str(field.alias), field


def _parse_yaml(given: str | Path, origin: str) -> Any:
    try:
        return read_yaml(given) if isinstance(given, Path) else load_yaml(given)
    except yaml.YAMLError as error:
        raise SettingsError(f"{origin} is not valid YAML: {error}") from None


def flatten(keys: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in keys.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    fields = dict(known_keys())
    if unknown := [key for key in flat if key not in fields]:
        raise SettingsError("\n".join(_suggest(key, list(fields)) for key in unknown))
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        target = nested.setdefault(section, {}) if section else nested
        target[name] = (
            _as_number(value) if fields[key].annotation in (float, float | None) else value
        )
    return nested


def _as_number(value: Any) -> Any:
    """YAML 1.1 reads `1e-3` as text, but nobody means it so."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _suggest(key: str, known: list[str]) -> str:
    in_section = [name for name in known if name.endswith(f".{key}")]
    close = in_section or difflib.get_close_matches(key, known, n=1)
    hint = f"Did you mean {' or '.join(close)}?" if close else "docs/settings.md lists the keys."
    return f"Unknown setting {key!r}. {hint}"


def _explain(error: ErrorDetails) -> str:
    message = error["msg"].removeprefix("Value error, ")
    if not error["loc"]:
        return message
    return f"Setting {'.'.join(map(str, error['loc']))} is {error['input']!r}. {message}."
