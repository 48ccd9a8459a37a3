"""What every group of settings has in common."""

from dataclasses import fields
from typing import Any

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Frozen settings with hyphenated keys, where an unknown key is an error."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        allow_inf_nan=False,
        extra="forbid",
        frozen=True,
        serialize_by_alias=True,
        strict=True,
        use_attribute_docstrings=True,
    )

    def _values_for(self, arguments: type) -> dict[str, Any]:
        """Return the settings that a dataclass of plain arguments has fields for."""
        return {field.name: getattr(self, field.name) for field in fields(arguments)}
