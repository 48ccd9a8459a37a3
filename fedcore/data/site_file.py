"""site.yaml: a site's own names for files and columns, its column types, and its policy."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from fedcore.bounded_yaml import read_yaml
from fedcore.data.problems import Findings, listed, shown
from fedcore.settings.model import DEVICE_PATTERN

SITE_FILE = "site.yaml"

FileRole = Literal[
    "nodes", "edges", "transactions", "events", "graphs", "labels", "features", "molecules"
]
ColumnRole = Literal[
    "graph",
    "node",
    "source",
    "target",
    "source_site",
    "target_site",
    "label",
    "split",
    "feature",
    "value",
    "smiles",
    "time",
    "event",
    "train_mask",
    "val_mask",
    "test_mask",
]
_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Words = Annotated[list[str], _ONE_OR_MANY]
Consent = Literal["scores", "features", "labels", "profile", "anomalies", "plaintext"]
Consents = Annotated[list[Consent], _ONE_OR_MANY]


class SiteFile(BaseModel):
    """The keys of site.yaml. All are optional."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str | None = None
    task: Literal["anomaly", "nodes"] | None = None
    files: dict[FileRole, str] = {}
    columns: dict[ColumnRole, Words] = {}
    numeric: Words = []
    categorical: Words = []
    ignore: Words = []
    normal: Words = []
    classes: Words = []
    positive: str | None = None
    directed: bool | None = None
    ids: Literal["exact"] | None = None
    network: str | None = None
    decimal: Literal[".", ","] | None = None
    allow: Consents = []
    epsilon: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    ledger: str = ".privacy-ledger"
    peers: dict[str, Annotated[str, Field(pattern=r"^SHA256:[A-Za-z0-9+/]{43}$")]] = {}
    device: str | None = Field(default=None, pattern=DEVICE_PATTERN)

    @model_validator(mode="after")
    def _check_each_column_has_one_type(self) -> Self:
        seen: set[str] = set()
        for names in (self.numeric, self.categorical, self.ignore):
            keys = set(map(column_key, names))
            if twice := sorted(keys & seen):
                raise ValueError(f"{listed(twice)} is listed under two types. Keep one")
            seen |= keys
        return self

    @property
    def declared_types(self) -> dict[str, str]:
        """Return `numeric`, `categorical` or `ignore` for each column that is listed."""
        return _types(tuple(self.numeric), tuple(self.categorical), tuple(self.ignore))

    def names_of(self, file: str, header: str) -> list[str]:
        """Return the names that mean this column: `edges.amount` only there, `amount` anywhere."""
        table = "edges" if file in ("transactions", "events") else file
        return [f"{table}.{column_key(header)}", column_key(header)]

    def type_of(self, file: str, header: str) -> str | None:
        """Return the list that names this column, if any."""
        return next(filter(None, map(self.declared_types.get, self.names_of(file, header))), None)

    def ignores(self, file: str, header: str) -> bool:
        return self.type_of(file, header) == "ignore"

    def written(self) -> dict[str, Any]:
        """Return the keys that are set, as one would write them."""
        keys = self.model_dump(exclude_defaults=True)
        for role, names in keys.get("columns", {}).items():
            keys["columns"][role] = names[0] if len(names) == 1 else names
        return keys


@lru_cache(maxsize=4)  # a wide table asks once for each column
def _types(*lists: tuple[str, ...]) -> dict[str, str]:
    kinds = zip(("numeric", "categorical", "ignore"), lists, strict=True)
    return {column_key(name): kind for kind, names in kinds for name in names}


def column_key(header: str) -> str:
    """Return the name under which a header is known, whatever its letter case and spaces."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", header).strip().casefold())


def read_site_file(path: Path | None, findings: Findings) -> SiteFile:
    """Read site.yaml. Nothing else can be read until it is right, so its problems are raised."""
    if path is None:
        return SiteFile()
    try:
        keys = read_yaml(path, _TextLoader) or {}
        if not isinstance(keys, dict):
            raise ValueError("it must hold lines of the form `key: value`.")
    except (OSError, ValueError, yaml.YAMLError) as error:
        findings.problem(f"{path.name} cannot be read: {' '.join(str(error).split())}")
        raise findings.error() from None
    return site_from_keys(keys, findings, f"{path.name}: ")


def site_from_keys(keys: Mapping[Any, Any], findings: Findings, origin: str = "") -> SiteFile:
    """Check the keys of site.yaml, and raise their problems."""
    try:
        given = {
            key: _as_text(value) for key, value in keys.items() if value is not None and str(value)
        }
        return SiteFile.model_validate(given)
    except ValidationError as error:
        for details in error.errors():
            findings.problem(origin + _explain(details))
    raise findings.error()


def _as_text(value: Any) -> Any:
    """Spell numbers and truth values from Python as a file would."""
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    return str(value).lower() if isinstance(value, int | float) else value


class _TextLoader(yaml.BaseLoader):
    """Keeps `no` and `007` as text, and refuses a repeated key, which would undo the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            ((twice, _),) = Counter(key.value for key, _ in node.value).most_common(1)
            raise ValueError(f"the key {shown(twice)} is there twice. Merge the two.")
        return mapping


def _explain(error: ErrorDetails) -> str:
    place = ".".join(part for part in error["loc"] if isinstance(part, str) and part != "[key]")
    if error["type"] == "extra_forbidden":
        keys = list(SiteFile.model_fields)
        close = difflib.get_close_matches(place.lower(), keys, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(keys)}."
        return f"unknown key {shown(place)}. {hint}"
    message = error["msg"].removeprefix("Value error, ")
    value = f" is {shown(error['input'])}" if isinstance(error["input"], str) else ""
    return f"{place}{value}: {message}." if place else f"{message}."
