"""Load YAML whose size is bounded once its aliases are expanded."""

from pathlib import Path
from typing import Any

import yaml

MAX_BYTES = 2**20
MAX_VALUES = 100_000
MAX_DEPTH = 20


def read_yaml(path: Path, loader: Any = yaml.SafeLoader) -> Any:
    """Return a file's content, or raise a `YAMLError`."""
    if path.stat().st_size > MAX_BYTES:
        raise yaml.YAMLError(f"it is larger than the limit of {MAX_BYTES:,} bytes.")
    return load_yaml(path.read_bytes(), loader)


def load_yaml(text: str | bytes, loader: Any = yaml.SafeLoader) -> Any:
    """Return the content, or raise a `YAMLError`. Nothing is built before it is measured."""
    # For each list or mapping: its anchor, the values before it, and the deepest level within it.
    opened: list[tuple[str | None, int]] = []
    deepest = [0]
    anchored: dict[str | None, tuple[int, int]] = {}
    values = 0
    for event in yaml.parse(text, loader):
        size, depth = int(isinstance(event, yaml.NodeEvent)), 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            deepest.append(0)
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = opened.pop(), deepest.pop() + 1
            anchored[anchor] = values - before, depth
        elif isinstance(event, yaml.AliasEvent):
            holds_itself = any(event.anchor == anchor for anchor, _ in opened)
            size, depth = (1, MAX_DEPTH) if holds_itself else anchored.get(event.anchor, (1, 0))
        values, deepest[-1] = values + size, max(deepest[-1], depth)
        if values > MAX_VALUES or len(opened) + depth > MAX_DEPTH:
            raise yaml.YAMLError(
                f"with its aliases written out, it is past the limit of {MAX_VALUES:,} values or "
                f"{MAX_DEPTH} levels."
            )
    return yaml.load(text, loader)
