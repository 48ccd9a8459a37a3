"""One validated settings model for YAML, `--set` and Flower's run config."""

from fedcore.settings.loading import resolve
from fedcore.settings.model import Settings

__all__ = ["Settings", "resolve"]
