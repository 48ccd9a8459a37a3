"""How sites agree on what each feature column and class means.

A site shows the others its `Outline`. From all outlines each derives the same `Schema`.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.sparse import csr_array, hstack

from fedcore.arrays import FloatArray
from fedcore.data.encoding import Scale, hash_categories, hash_sparse, stack_flags
from fedcore.data.forms import Categories, Encoded, Features, GraphPart, SiteData, Split
from fedcore.data.problems import listed
from fedcore.errors import SchemaError

# A flag holds only 0 and 1. A blank column holds nothing, and takes the kind it has elsewhere.
Kind = Literal["numeric", "flag", "categorical", "blank"]

BUCKETS_PER_COUNT = 4
MIN_BUCKETS = 32
MAX_CATEGORY_BUCKETS = 1024
MAX_SPARSE_BUCKETS = 8192


class Column(BaseModel):
    """A feature column's kind and, if it is categorical, the buckets that its values hash to."""

    model_config = ConfigDict(frozen=True)

    kind: Kind
    buckets: int = 0


class Layout(BaseModel):
    """The names, kinds and widths of a table of features."""

    model_config = ConfigDict(frozen=True)

    columns: dict[str, Column] = {}
    sparse_buckets: int = 0
    indicators: int = 0
    classes: list[str] = []

    def named(self, kind: Kind) -> list[str]:
        """Return the columns of one kind, in the order in which they are encoded."""
        return sorted(name for name, column in self.columns.items() if column.kind == kind)


class Outline(Layout):
    """All that another site learns of this one's data. It holds no value of any feature."""

    task: Literal["anomaly", "nodes"] = "anomaly"

    @classmethod
    def of(cls, data: SiteData) -> Self:
        """Describe a site's data. Counts of values show only as powers of two."""
        features = data.features
        columns = {name: _numeric_column(values) for name, values in features.numeric.items()}
        for name, column in features.categorical.items():
            width = _buckets_for(len(column.values), MAX_CATEGORY_BUCKETS)
            columns[name] = Column(kind="categorical", buckets=width)
        sparse = features.sparse
        return cls(
            task="nodes" if isinstance(data, GraphPart) else "anomaly",
            columns=dict(sorted(columns.items())),
            sparse_buckets=_buckets_for(len(sparse.names), MAX_SPARSE_BUCKETS) if sparse else 0,
            indicators=_indicator_width(features),
            classes=_taught_classes(data) if isinstance(data, GraphPart) else [],
        )


class Schema(Layout):
    """What each model input and class means, at every site that has this fingerprint."""

    scales: dict[str, Scale] = {}

    @property
    def fingerprint(self) -> str:
        """A digest of columns and classes. Scales, which are agreed later, do not change it."""
        return hashlib.sha256(self.model_dump_json(exclude={"scales"}).encode()).hexdigest()[:16]

    @property
    def numeric(self) -> list[str]:
        """The columns of `Encoded.continuous`."""
        return self.named("numeric")

    @property
    def width(self) -> int:
        """The number of columns in both parts of `Encoded`. An edge list alone has none."""
        hashed = self.sparse_buckets + sum(column.buckets for column in self.columns.values())
        return self.indicators + len(self.named("flag")) + hashed + len(self.numeric)

    def encode(self, features: Features) -> Encoded:
        """Encode each node by itself, so that no row depends on which others are present."""
        self._require_columns(features)
        nodes = features.nodes
        parts = [csr_array((nodes, 0)) if features.indicators is None else features.indicators]
        if flags := self.named("flag"):
            parts.append(stack_flags([_numbers(features, name) for name in flags], nodes))
        for name in self.named("categorical"):
            width = self.columns[name].buckets
            parts.append(hash_categories(_categories(features, name), width, name))
        if features.sparse:
            parts.append(hash_sparse(features.sparse, self.sparse_buckets))
        discrete = hstack(parts, format="csr", dtype=np.float32)
        discrete.eliminate_zeros()
        discrete.sort_indices()
        continuous = np.empty((nodes, len(self.numeric)), dtype=np.float32)
        for index, name in enumerate(self.numeric):
            continuous[:, index] = self.scales.get(name, Scale()).apply(_numbers(features, name))
        return Encoded(discrete, continuous)

    def _require_columns(self, features: Features) -> None:
        names = features.numeric.keys() | features.categorical.keys()
        if missing := self.columns.keys() - names:
            raise SchemaError(f"The data lacks the model's columns {listed(sorted(missing))}.")
        if extra := names - self.columns.keys():
            raise SchemaError(f"The model does not know the columns {listed(sorted(extra))}.")
        if bool(features.sparse) != bool(self.sparse_buckets):
            holder = "data" if features.sparse else "model"
            raise SchemaError(f"Only the {holder} has sparse features.")
        if (width := _indicator_width(features)) != self.indicators:
            raise SchemaError(
                f"The model was trained on {self.indicators} built-in features, as molecules and "
                f"benchmarks have, and the data has {width}. Score data of the same form."
            )


def agree(own: Outline, everyone: list[Outline]) -> Schema:
    """Return the schema of the sites whose columns match `own`, in whatever order they come."""
    everyone = [own, *everyone]
    alike = [outline for outline in everyone if _shape(outline) == _shape(own)]
    # Where sites disagree on a column's kind, a site that leaves it blank sides with numbers.
    holds_numbers = {name for o in alike for name in o.named("numeric") + o.named("flag")}
    only_text = {name for o in alike for name in o.named("categorical")} - holds_numbers
    text = only_text.union(own.named("categorical"))
    peers = [o for o in alike if only_text.union(o.named("categorical")) == text]
    return Schema(
        columns={name: _merge(o.columns[name] for o in peers) for name in sorted(own.columns)},
        sparse_buckets=max(outline.sparse_buckets for outline in peers),
        indicators=own.indicators,
        classes=_agree_on_classes(everyone) if own.task == "nodes" else [],
    )


def describe_difference(own: Outline, other: Outline) -> str:
    """Say why two sites cannot share a schema, and what to do. Empty if they can."""
    causes = []
    for here, there, where in ((own, other, "this"), (other, own, "the other")):
        if extra := sorted(here.columns.keys() - there.columns.keys()):
            causes.append(
                f"Only {where} site has the columns {listed(extra)}. Add them where they are "
                "missing, or list them under `ignore:` in site.yaml."
            )
        numbers = {*there.named("numeric"), *there.named("flag")}
        if mixed := sorted(numbers.intersection(here.named("categorical"))):
            causes.append(
                f"The columns {listed(mixed)} are categorical only at {where} site. Correct "
                "their values, or list them under `categorical:` in site.yaml at both."
            )
        if here.sparse_buckets and not there.sparse_buckets:
            causes.append(f"Only {where} site has sparse features (features.csv).")
    if own.indicators != other.indicators:
        causes.append(
            f"This site has {own.indicators} built-in features, as molecules and benchmarks "
            f"have, and the other has {other.indicators}."
        )
    return " ".join(causes)


def _taught_classes(data: GraphPart) -> list[str]:
    """Test labels shape no model, so a class that only test nodes have stays at the site."""
    codes = data.labels.codes[np.isin(data.split, [Split.TRAIN, Split.VAL])]
    return sorted(data.labels.values[np.unique(codes)])


def _shape(outline: Outline) -> tuple[set[str], bool, int]:
    return set(outline.columns), bool(outline.sparse_buckets), outline.indicators


def _merge(columns: Iterable[Column]) -> Column:
    """Return the version of a column that has room for every site's values."""
    generality = ["blank", "flag", "numeric", "categorical"]
    return max(columns, key=lambda column: (generality.index(column.kind), column.buckets))


def _agree_on_classes(outlines: list[Outline]) -> list[str]:
    classes = sorted({name for outline in outlines for name in outline.classes})
    if len(classes) < 2:
        held = f"only the class {listed(classes)}" if classes else "no label"
        raise SchemaError(
            f"The train and val nodes of all sites together have {held}. "
            "Label nodes of at least two classes."
        )
    spellings = defaultdict(list)
    for name in classes:
        spellings[name.casefold()].append(name)
    for names in spellings.values():
        if not any(set(names) <= set(outline.classes) for outline in outlines):
            raise SchemaError(f"Sites spell one class as {listed(names)}. Agree on one spelling.")
    return classes


def _buckets_for(count: int, most: int) -> int:
    rough_count = 1 << max(count - 1, 0).bit_length()
    return min(max(BUCKETS_PER_COUNT * rough_count, MIN_BUCKETS), most)


def _indicator_width(features: Features) -> int:
    return 0 if features.indicators is None else features.indicators.shape[1]


def _numeric_column(values: FloatArray) -> Column:
    if np.isnan(values).all():
        return Column(kind="blank")
    return Column(kind="flag" if ((values == 0) | (values == 1)).all() else "numeric")


def _numbers(features: Features, name: str) -> FloatArray:
    if name not in features.numeric:
        raise SchemaError(f"The column {name!r} is categorical, but numeric in the model.")
    return features.numeric[name]


def _categories(features: Features, name: str) -> Categories:
    if name in features.categorical:
        return features.categorical[name]
    if not np.isnan(features.numeric[name]).all():
        raise SchemaError(f"The column {name!r} is numeric, but categorical in the model.")
    return Categories(np.full(features.nodes, -1), np.empty(0, dtype=object))
