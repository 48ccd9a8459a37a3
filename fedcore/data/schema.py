"""How sites agree on what each column of nodes and edges, and each class, means.

A site shows the others its `Outline`. From all outlines each derives the same `Schema`.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from fedcore.arrays import FloatArray
from fedcore.data.forms import (
    MAX_CLASSES,
    UNIT_SEPARATOR,
    Edges,
    Encoded,
    Features,
    GraphPart,
    SiteData,
    Split,
)
from fedcore.data.layout import Column, EdgeLayout, Layout
from fedcore.data.problems import listed
from fedcore.data.spellings import class_key
from fedcore.errors import DataError, SchemaError

# A column that is blank throughout is refused if chance would make it so less often than this.
_UNLIKELY = 1e-3


class Outline(Layout):
    """All that another site learns of this one's data. It holds no value of any feature."""

    classes: list[str] = []
    positive: str | None = None
    edges: EdgeLayout | None = None
    task: Literal["anomaly", "nodes"] = "anomaly"

    @classmethod
    def of(cls, data: SiteData) -> Self:
        """Describe a site's data."""
        edges = data.edges and EdgeLayout.describing(
            data.edges.features, directed=data.edges.directed, timed=data.edges.time is not None
        )
        if not isinstance(data, GraphPart):
            return cls.describing(data.features, edges=edges)
        classes = _taught_classes(data)
        return cls.describing(
            data.features, edges=edges, task="nodes", classes=classes, positive=data.positive
        )


class Held(BaseModel):
    """What one site trained on. It is kept with that site's model, and never sent."""

    model_config = ConfigDict(frozen=True)

    directed: bool
    name: str | None = None  # the site's, if its edges say whose each end is
    # For `nodes` and `edges`, each column's share of rows with a value. The time is one.
    filled: dict[str, dict[str, float]]


class Schema(Layout):
    """What each model input and class means, at every site that has this fingerprint."""

    classes: list[str] = []
    positive: str | None = None  # the class to alert on, if a site names one
    edges: EdgeLayout | None = None  # None if the edges are a plain list
    held: Held | None = None

    @property
    def fingerprint(self) -> str:
        """A digest of columns and classes. Scales, which are agreed later, do not change it."""
        later: dict[str, Any] = {"scales": True, "held": True, "edges": {"scales"}}
        text = self.model_dump_json(exclude=later, exclude_none=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def needs_scales(self) -> bool:
        """Whether any column of nodes or edges is numeric."""
        return bool(self.numeric or (self.edges and self.edges.numeric))

    def edges_of(self, data: SiteData) -> Edges | None:
        """Return the site's edges with the direction and time that were agreed, or None if plain.

        Where only other sites have them, edges run both ways, and their time is blank.
        """
        if self.edges is None:
            return None
        edges = data.edges or Edges.plain(data.edge_index)
        if self.edges.directed and not edges.directed:
            edges = edges.both_ways()
        time = np.full(len(edges.index.T), np.nan) if edges.time is None else edges.time
        return Edges(
            edges.index, self.edges.directed, time if self.edges.timed else None, edges.features
        )

    def encode_edges(self, edges: Edges) -> Encoded:
        """Encode the columns of edges as `encode` does those of nodes."""
        return (self.edges or EdgeLayout()).encode(edges.features)

    @property
    def directs_edges(self) -> bool:
        """Whether this site's edges were directed in training, and so are when it scores."""
        return self.held.directed if self.held else bool(self.edges and self.edges.directed)

    def held_by(self, data: SiteData) -> Self:
        """Return the schema as one site keeps it, to hold new data against what it trained on."""
        filled = {file: shares for file, (_, shares) in _filled(data).items()}
        first = str(data.node_names[0]) if isinstance(data, GraphPart) else ""
        name = first.partition(UNIT_SEPARATOR)[0] if UNIT_SEPARATOR in first else None
        held = Held(directed=bool(data.edges and data.edges.directed), name=name, filled=filled)
        return self.model_copy(update={"held": held})

    def withheld(self, file: str) -> set[str]:
        """Return the columns of `nodes` or `edges` that only other sites had."""
        return self._names(file) - self.held.filled[file].keys() if self.held else set()

    def required(self, file: str) -> set[str]:
        """Return the columns of `nodes` or `edges` that data to score must have."""
        return self._names(file) - self.withheld(file)

    def require_values(self, data: SiteData) -> None:
        """Refuse data to score in which a column has lost all its values."""
        now = _filled(data)
        lost = [
            name
            for file, before in (self.held.filled if self.held else {}).items()
            for rows, shares in [now[file]]
            for name, share in before.items()
            if not shares.get(name) and (1 - share) ** rows < _UNLIKELY
        ]
        if lost:
            raise DataError(
                f"The columns {listed(lost)} had values in training, and have none here. Fill them "
                "in, or train again with them under `ignore:` in site.yaml."
            )

    def _names(self, file: str) -> set[str]:
        return set((self if file == "nodes" else self.edges or Layout()).columns)


def agree(own: Outline, everyone: list[Outline]) -> Schema:
    """Return the schema of the sites whose columns match `own`, in whatever order they come."""
    everyone = [own, *everyone]
    alike = [outline for outline in everyone if _shape(outline) == _shape(own)]
    # Where sites disagree on a column's kind, a site that leaves it blank sides with numbers.
    holds_numbers = set().union(*(_named(outline, "numeric", "flag") for outline in alike))
    only_text = set().union(*(_named(outline, "categorical") for outline in alike)) - holds_numbers
    text = only_text | _named(own, "categorical")
    peers = [outline for outline in alike if only_text | _named(outline, "categorical") == text]
    edges = [outline.edges for outline in peers if outline.edges]
    positive = _agree_on_positive(everyone)
    return Schema(
        columns=_merge(peers, own.task),
        sparse_buckets=max(outline.sparse_buckets for outline in peers),
        indicators=own.indicators,
        classes=_agree_on_classes(everyone, positive) if own.task == "nodes" else [],
        positive=positive,
        edges=EdgeLayout(
            columns=_merge(edges, own.task),
            directed=any(layout.directed for layout in edges),
            timed=any(layout.timed for layout in edges),
        )
        if edges
        else None,
    )


def describe_difference(own: Outline, other: Outline) -> str:
    """Say why two sites cannot share a schema, and what to do. Empty if they can."""
    causes: list[str] = []
    for here, there, where in ((own, other, "this"), (other, own, "the other")):
        causes += _differences(here, there, "columns", where)
        ours, theirs = here.edges or EdgeLayout(), there.edges or EdgeLayout()
        causes += _differences(ours, theirs, "edge columns", where)
        if ours.directed and not theirs.directed:
            causes.append(f"Only {where} site's edges are directed. Set `directed:` in site.yaml.")
        if ours.timed and not theirs.timed:
            causes.append(f"Only {where} site's edges have a time.")
    if own.indicators != other.indicators:
        causes.append(
            f"This site has {own.indicators} built-in features, as molecules and benchmarks "
            f"have, and the other has {other.indicators}."
        )
    return " ".join(causes)


def _filled(data: SiteData) -> dict[str, tuple[int, dict[str, float]]]:
    """Return for `nodes` and `edges` their number, and each column's share of rows with a value."""

    def shares(features: Features, **more: FloatArray) -> tuple[int, dict[str, float]]:
        known = {name: ~np.isnan(values) for name, values in (features.numeric | more).items()}
        known |= {name: column.codes >= 0 for name, column in features.categorical.items()}
        rows = features.nodes
        return rows, {name: int(has.sum()) / max(rows, 1) for name, has in known.items()}

    edges = data.edges or Edges.plain(data.edge_index)
    time = {} if edges.time is None else {"time": edges.time}
    return {"nodes": shares(data.features), "edges": shares(edges.features, **time)}


def _differences(here: Layout, there: Layout, columns: str, where: str) -> Iterator[str]:
    if extra := sorted(here.columns.keys() - there.columns.keys()):
        yield (
            f"Only {where} site has the {columns} {listed(extra)}. Add them where they are "
            "missing, or list them under `ignore:` in site.yaml."
        )
    numbers = {*there.named("numeric"), *there.named("flag")}
    if mixed := sorted(numbers.intersection(here.named("categorical"))):
        yield (
            f"The {columns} {listed(mixed)} are categorical only at {where} site. Correct "
            "their values, or list them under `categorical:` in site.yaml at both."
        )
    if here.sparse_buckets and not there.sparse_buckets:
        yield f"Only {where} site has sparse features (features.csv)."


def _taught_classes(data: GraphPart) -> list[str]:
    """Test labels shape no model, so a class that only test nodes have stays at the site."""
    codes = data.labels.codes[np.isin(data.split, [Split.TRAIN, Split.VAL])]
    return sorted(data.labels.values[np.unique(codes)])


def _shape(outline: Outline) -> tuple[object, ...]:
    """What sites must have in common to share a schema."""
    form = bool(outline.sparse_buckets), outline.indicators
    if outline.task == "nodes":  # one model serves all, so a site leaves blank what it lacks
        return form
    edges = outline.edges or EdgeLayout()
    return *form, set(outline.columns), set(edges.columns), edges.directed, edges.timed


def _named(outline: Outline, *kinds: str) -> set[tuple[str, str]]:
    """Return the columns of these kinds, each with its table."""
    tables = {"nodes": outline, "edges": outline.edges or EdgeLayout()}
    return {
        (table, name)
        for table, layout in tables.items()
        for name, column in layout.columns.items()
        if column.kind in kinds
    }


def _merge(layouts: Sequence[Layout], task: str) -> dict[str, Column]:
    """Return the version of each column that has room for every site's values."""
    generality = ["blank", "flag", "numeric", "categorical"]
    merged = {
        name: max(
            (layout.columns[name] for layout in layouts if name in layout.columns),
            key=lambda column: (generality.index(column.kind), column.buckets),
        )
        for name in sorted({name for layout in layouts for name in layout.columns})
    }
    # A detector must notice a value in a column that normal graphs leave blank.
    blank = [
        name for name, column in merged.items() if column.kind == "blank" and task == "anomaly"
    ]
    return merged | dict.fromkeys(blank, Column(kind="numeric"))


def _agree_on_positive(outlines: list[Outline]) -> str | None:
    named = sorted({outline.positive for outline in outlines if outline.positive is not None})
    if len(named) > 1:
        raise SchemaError(f"Sites name {listed(named)} as `positive:`. Agree on one class.")
    return named[0] if named else None


def _agree_on_classes(outlines: list[Outline], positive: str | None) -> list[str]:
    classes = sorted({name for outline in outlines for name in outline.classes})
    if classes == [positive]:
        return sorted([*classes, f"not {positive}"])
    if len(classes) < 2:
        held = f"only the class {listed(classes)}" if classes else "no label"
        raise SchemaError(
            f"The train and val nodes of all sites together have {held}. Label nodes of at least "
            "two classes, or name the one that is labelled as `positive:` in site.yaml."
        )
    if len(classes) > MAX_CLASSES:
        raise SchemaError(
            f"The sites together have {len(classes):,} classes, and the limit is {MAX_CLASSES:,}."
        )
    if {"-1", "0"} <= set(classes) and not any({"-1", "0"} <= set(o.classes) for o in outlines):
        raise SchemaError(
            "One site has the class '-1', and another '0'. If -1 means unknown, list the real "
            "classes under `classes:` in every site.yaml."
        )
    spellings = defaultdict(list)
    for name in classes:
        spellings[class_key(name)].append(name)
    for names in spellings.values():
        if not any(set(names) <= set(outline.classes) for outline in outlines):
            raise SchemaError(f"Sites spell one class as {listed(names)}. Agree on one spelling.")
    if positive is not None and positive not in classes:
        raise SchemaError(
            f"No train or val node has the class {positive!r}, which site.yaml names as "
            f"`positive:`. The classes are {listed(classes)}."
        )
    return classes
