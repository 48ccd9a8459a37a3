"""How sites agree on what each column of nodes and edges, and each class, means.

A site shows the others its `Outline`. From all outlines each derives the same `Schema`.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np

from fedcore.data.forms import Edges, Encoded, Features, GraphPart, SiteData, Split
from fedcore.data.layout import Column, EdgeLayout, Layout
from fedcore.data.problems import listed
from fedcore.errors import SchemaError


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


class Schema(Layout):
    """What each model input and class means, at every site that has this fingerprint."""

    classes: list[str] = []
    positive: str | None = None  # the class to alert on, if a site names one
    edges: EdgeLayout | None = None  # None if the edges are a plain list

    @property
    def fingerprint(self) -> str:
        """A digest of columns and classes. Scales, which are agreed later, do not change it."""
        later: dict[str, Any] = {"scales": True, "edges": {"scales"}}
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

    def require_columns(self, features: Features) -> None:
        """Refuse nodes to score whose columns are not the model's."""
        names = features.numeric.keys() | features.categorical.keys()
        if missing := self.columns.keys() - names:
            raise SchemaError(f"The data lacks the model's columns {listed(sorted(missing))}.")
        if extra := names - self.columns.keys():
            raise SchemaError(f"The model does not know the columns {listed(sorted(extra))}.")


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
        columns=_merge(peers),
        sparse_buckets=max(outline.sparse_buckets for outline in peers),
        indicators=own.indicators,
        classes=_agree_on_classes(everyone, positive) if own.task == "nodes" else [],
        positive=positive,
        edges=EdgeLayout(
            columns=_merge(edges),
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


def _merge(layouts: Sequence[Layout]) -> dict[str, Column]:
    """Return the version of each column that has room for every site's values."""
    generality = ["blank", "flag", "numeric", "categorical"]
    return {
        name: max(
            (layout.columns[name] for layout in layouts if name in layout.columns),
            key=lambda column: (generality.index(column.kind), column.buckets),
        )
        for name in sorted({name for layout in layouts for name in layout.columns})
    }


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
    spellings = defaultdict(list)
    for name in classes:
        spellings[name.casefold()].append(name)
    for names in spellings.values():
        if not any(set(names) <= set(outline.classes) for outline in outlines):
            raise SchemaError(f"Sites spell one class as {listed(names)}. Agree on one spelling.")
    if positive is not None and positive not in classes:
        raise SchemaError(
            f"No train or val node has the class {positive!r}, which site.yaml names as "
            f"`positive:`. The classes are {listed(classes)}."
        )
    return classes
