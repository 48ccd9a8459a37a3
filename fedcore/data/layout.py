"""The columns of a table of nodes or of edges, and how they become model inputs."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.sparse import csr_array, hstack

from fedcore.arrays import FloatArray
from fedcore.data.encoding import Scale, hash_categories, hash_sparse, stack_flags
from fedcore.data.forms import Categories, Encoded, Features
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
    """The names, kinds and widths of a table of features, and its scales once they are agreed."""

    model_config = ConfigDict(frozen=True)

    columns: dict[str, Column] = {}
    sparse_buckets: int = 0
    indicators: int = 0
    scales: dict[str, Scale] = {}

    @classmethod
    def describing(cls, features: Features, **more: Any) -> Self:
        """Describe features. Counts of values show only as powers of two."""
        columns = {name: _numeric_column(values) for name, values in features.numeric.items()}
        for name, column in features.categorical.items():
            width = _buckets_for(len(column.values), MAX_CATEGORY_BUCKETS)
            columns[name] = Column(kind="categorical", buckets=width)
        sparse = features.sparse
        return cls(
            columns=dict(sorted(columns.items())),
            sparse_buckets=_buckets_for(len(sparse.names), MAX_SPARSE_BUCKETS) if sparse else 0,
            indicators=_indicator_width(features),
            **more,
        )

    def named(self, kind: Kind) -> list[str]:
        """Return the columns of one kind, in the order in which they are encoded."""
        return sorted(name for name, column in self.columns.items() if column.kind == kind)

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
        """Encode each row by itself, so that none depends on which others are present.

        A column that only other sites have counts as blank.
        """
        self._require_form(features)
        rows = features.nodes
        parts = [csr_array((rows, 0)) if features.indicators is None else features.indicators]
        if flags := self.named("flag"):
            parts.append(stack_flags([numbers_in(features, name) for name in flags], rows))
        for name in self.named("categorical"):
            width = self.columns[name].buckets
            parts.append(hash_categories(_categories(features, name), width, name))
        if features.sparse:
            parts.append(hash_sparse(features.sparse, self.sparse_buckets))
        discrete = hstack(parts, format="csr", dtype=np.float32)
        discrete.eliminate_zeros()
        discrete.sort_indices()
        continuous = np.empty((rows, len(self.numeric)), dtype=np.float32)
        for index, name in enumerate(self.numeric):
            continuous[:, index] = self.scales.get(name, Scale()).apply(numbers_in(features, name))
        return Encoded(discrete, continuous)

    def _require_form(self, features: Features) -> None:
        if bool(features.sparse) != bool(self.sparse_buckets):
            holder = "data" if features.sparse else "model"
            raise SchemaError(f"Only the {holder} has sparse features.")
        if (width := _indicator_width(features)) != self.indicators:
            raise SchemaError(
                f"The model was trained on {self.indicators} built-in features, as molecules and "
                f"benchmarks have, and the data has {width}. Score data of the same form."
            )


class EdgeLayout(Layout):
    """The columns of edges, and whether edges have a direction and a time."""

    directed: bool = False
    timed: bool = False


def numbers_in(features: Features, name: str) -> FloatArray:
    """Return a numeric column, which is blank if the site lacks it."""
    if name in features.categorical:
        raise SchemaError(f"The column {name!r} is categorical, but numeric in the model.")
    return features.numeric[name] if name in features.numeric else np.full(features.nodes, np.nan)


def _categories(features: Features, name: str) -> Categories:
    if name in features.categorical:
        return features.categorical[name]
    if not np.isnan(numbers_in(features, name)).all():
        raise SchemaError(f"The column {name!r} is numeric, but categorical in the model.")
    return Categories(np.full(features.nodes, -1), np.empty(0, dtype=object))


def _buckets_for(count: int, most: int) -> int:
    rough_count = 1 << max(count - 1, 0).bit_length()
    return min(max(BUCKETS_PER_COUNT * rough_count, MIN_BUCKETS), most)


def _indicator_width(features: Features) -> int:
    return 0 if features.indicators is None else features.indicators.shape[1]


def _numeric_column(values: FloatArray) -> Column:
    if np.isnan(values).all():
        return Column(kind="blank")
    return Column(kind="flag" if ((values == 0) | (values == 1)).all() else "numeric")
