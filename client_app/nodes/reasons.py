"""Why a node was flagged, in the site's own columns and units.

The trees credit each column with what its splits add to the node's score. Without trees, the
linear model does. Known positives next to the node count too.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from client_app.nodes.pipeline import Pipeline
from fedcore.arrays import FloatArray, IntArray, TextArray
from fedcore.data.encoding import Scale, buckets
from fedcore.data.forms import Features
from fedcore.data.layout import EdgeLayout, Layout, numbers_in
from fedcore.nodes import context, stacking
from fedcore.nodes.forest import unbinned
from fedcore.nodes.summaries import category_shares

REASONS = 3
CANDIDATES = 9  # a category fills several columns, which give one reason
LEAST_CREDIT = 0.02
ROWS_AT_ONCE = 2048
USUAL = (10, 90)  # percentiles of the site's nodes
RISKS = ("neighbors' own risk level", "risk level that neighbors give to their neighbors")


class Column(NamedTuple):
    name: str
    values: FloatArray  # [own nodes]


Scaled = tuple[Column, Scale | None]


def reasons(pipeline: Pipeline, nodes: IntArray, positive: int) -> TextArray:
    """Return up to `REASONS` texts for each of `nodes`, the strongest first."""
    texts = np.full((len(nodes), REASONS), None, object)
    if not (pipeline.design.hops and len(nodes)):
        return texts
    nearby, nearby_credit = _known_positives(pipeline, positive)

    own_column = cache(partial(_own_column, pipeline))

    @cache
    def wording(number: int) -> tuple[str, Callable[[int], str]]:
        column = _column(pipeline, number - 1, own_column) if number else nearby
        return column.name, _wording(column)

    for start in range(0, len(nodes), ROWS_AT_ONCE):
        some = nodes[start : start + ROWS_AT_ONCE]
        credit = np.column_stack([nearby_credit[some], _credit(pipeline, some, positive)])
        for row, best in enumerate(np.argsort(-credit, axis=1, kind="stable")[:, :CANDIDATES]):
            named = dict(wording(number) for number in best[credit[row, best] > LEAST_CREDIT])
            for place, say in enumerate(list(named.values())[:REASONS]):
                texts[start + row, place] = say(some[row])
    return texts


def _credit(pipeline: Pipeline, nodes: IntArray, positive: int) -> FloatArray:
    if pipeline.design.trees:
        bins = pipeline.bins[nodes]
        return np.mean([forest.contributions(bins, positive) for forest in pipeline.forests], 0)
    width = pipeline.width
    weights = pipeline.learned["scorer"].mean(axis=0)[:width]
    return pipeline.inputs(pipeline.features, nodes)[:, :width].toarray() * _margin(
        weights, positive
    )


def _known_positives(pipeline: Pipeline, positive: int) -> tuple[Column, FloatArray]:
    """Return how many neighbors are labelled positive, and what the blend makes of such labels."""
    learned, own = pipeline.learned, pipeline.own
    labelled = np.maximum(learned["labels"], learned["val_labels"]) == positive
    counts = pipeline.known[:own, :own] @ labelled.astype(np.float32)
    pieces = stacking.label_pieces(len(pipeline.hops) - 1)
    logits = pipeline.complete_features[:, :, pieces] @ learned["blend"][pieces]
    credit = _margin(logits, positive)
    name = f"neighbors labelled {pipeline.schema.classes[positive]}"
    return Column(name, counts), np.where(counts > 0, credit - np.median(credit), 0)


def _margin(by_class: FloatArray, positive: int) -> FloatArray:
    return by_class[:, positive] - np.delete(by_class, positive, axis=1).mean(axis=1)


def _column(pipeline: Pipeline, number: int, own_column: Callable[[int], Scaled]) -> Column:
    """Describe a column of `pipeline.bins` or, without trees, of `pipeline.features`."""
    around = [*context.AROUND, *["all neighbors"] * (pipeline.totals is not None)]
    width = len(_discrete_read(pipeline)) + pipeline.features.continuous.shape[1]
    if (risk := number - width * (1 + len(around))) >= 0:
        return Column(RISKS[risk], pipeline.risks[:, risk])
    block, place = divmod(number, width)
    column, scale = own_column(place)
    if not block:
        return column
    means = unbinned(pipeline.bins[:, number])
    name = f"{column.name}, {'typical' if scale else 'mean'} of {around[block - 1]}"
    return Column(name, scale.undo(means) if scale else means)


def _discrete_read(pipeline: Pipeline) -> IntArray:
    return pipeline.learned.get("tree_columns", np.arange(pipeline.features.discrete.shape[1]))


def _own_column(pipeline: Pipeline, place: int) -> Scaled:
    if place < len(read := _discrete_read(pipeline)):
        return _discrete(pipeline, read[place]), None
    return _continuous(pipeline, place - len(read))


def _continuous(pipeline: Pipeline, number: int) -> tuple[Column, Scale]:
    schema = pipeline.schema
    if number < len(schema.numeric):
        name = schema.numeric[number]
        return Column(name, numbers_in(pipeline.data.features, name)), schema.scales[name]
    number -= len(schema.numeric)
    column = Column(*list(pipeline.summaries.numeric.items())[number])
    exponent, center, spread = pipeline.learned["summary_scales"][number]
    return column, Scale(int(exponent), center, spread)


def _discrete(pipeline: Pipeline, number: int) -> Column:
    given, edges = pipeline.given.discrete, pipeline.edges
    if number < given.shape[1]:
        return _indicator(pipeline.schema, pipeline.data.features, given, number)
    if not pipeline.design.trees:  # a bare edge list, whose rows are degrees
        return Column("partners", np.diff(pipeline.known.indptr)[: pipeline.own].astype(float))
    layout = pipeline.schema.edges or EdgeLayout()
    side, number = divmod(number - given.shape[1], layout.width - len(layout.numeric))
    name, values = _indicator(layout, edges.features, csr_array((len(edges.index.T), 0)), number)
    shares = category_shares(edges, csr_array(np.nan_to_num(values)[:, None]), pipeline.own)[side]
    way = ("outgoing ", "incoming ")[side] if edges.directed else ""
    return Column(f"share of {way}edges where {name}", shares.toarray().ravel())


def _indicator(layout: Layout, features: Features, encoded: csr_array, number: int) -> Column:
    """Name a discrete column. A bucket stands for the commonest value here that hashes to it."""
    if number < layout.indicators:
        return Column(f"feature {number}", encoded[:, [number]].toarray().ravel())
    if (number := number - layout.indicators) < len(flags := layout.named("flag")):
        return Column(flags[number], numbers_in(features, flags[number]))
    number -= len(flags)
    for name in layout.named("categorical"):
        if number >= (width := layout.columns[name].buckets):
            number -= width
            continue
        codes, values = features.categorical.get(name, (np.zeros(0, int), np.zeros(0, object)))
        held = np.bincount(codes[codes >= 0], minlength=len(values))
        held = held * buckets(values, width, name)[:, [number]].toarray().ravel()
        if not held.any():
            return Column(f"{name} has a value of other sites", np.zeros(features.nodes))
        return Column(f"{name} is {values[held.argmax()]}", 1.0 * (codes == held.argmax()))
    assert features.sparse
    matrix, names = features.sparse
    hashed = buckets(names, layout.sparse_buckets, "")[:, [number]].toarray().ravel()
    commonest = (np.bincount(matrix.indices, minlength=len(names)) * hashed).argmax()
    return Column(names[commonest], matrix[:, [commonest]].toarray().ravel())


def _wording(column: Column) -> Callable[[int], str]:
    name, values = column
    known = values[np.isfinite(values)]
    if not len(known):
        return lambda node: f"{name}: none"
    if " is " in name and np.isin(known, (0, 1)).all() and "," not in name:
        return lambda node: f"{name}: {'yes' if values[node] else 'no'} ({known.mean():.0%} are)"
    low, high = map(_number, np.percentile(known, USUAL, method="nearest"))
    usual = low if low == high else f"{low} to {high}"
    return lambda node: f"{name}: {_number(values[node])} (usual {usual})"


def _number(value: float) -> str:
    if np.isnan(value):
        return "none"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value + 0:.3g}"
