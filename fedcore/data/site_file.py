"""site.yaml: a site's own names for files and columns, its column types, and its policy."""

import difflib
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from fedcore.data.problems import Findings, listed, shown
from fedcore.settings.model import DEVICE_PATTERN

SITE_FILE = "site.yaml"
MAX_BYTES = 2**20

FileRole = Literal["nodes", "edges", "graphs", "features", "molecules"]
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
    columns: dict[ColumnRole, str] = {}
    numeric: Words = []
    categorical: Words = []
    ignore: Words = []
    normal: Words = []
    classes: Words = []
    positive: str | None = None
    directed: bool | None = None
    network: str | None = None
    decimal: Literal[".", ","] | None = None
    allow: Consents = []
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

    def declared_types(self) -> dict[str, str]:
        """Return `numeric`, `categorical` or `ignore` for each column that is listed."""
        lists = {"numeric": self.numeric, "categorical": self.categorical, "ignore": self.ignore}
        return {column_key(name): kind for kind, names in lists.items() for name in names}


def column_key(header: str) -> str:
    """Return the name under which a header is known, whatever its letter case and spaces."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", header).strip().casefold())


def read_site_file(path: Path | None, findings: Findings) -> SiteFile:
    """Read site.yaml. Nothing else can be read until it is right, so its problems are raised."""
    if path is None:
        return SiteFile()
    try:
        return SiteFile.model_validate(_load_keys(path))
    except ValidationError as error:
        for details in error.errors():
            findings.problem(f"{path.name}: {_explain(details)}")
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        findings.problem(f"{path.name} cannot be read: {' '.join(str(error).split())}")
    raise findings.error()


class _TextLoader(yaml.BaseLoader):
    """Keeps `no` and `007` as text, and refuses a repeated key, which would undo the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            ((twice, _),) = Counter(key.value for key, _ in node.value).most_common(1)
            raise ValueError(f"the key {shown(twice)} is there twice. Merge the two.")
        return mapping


def _load_keys(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes.")
    keys = yaml.load(path.read_bytes(), _TextLoader) or {}
    if not isinstance(keys, dict):
        raise ValueError("it must hold lines of the form `key: value`.")
    return {key: value for key, value in keys.items() if value != ""}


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
