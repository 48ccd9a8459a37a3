"""Why a graph scored as it did: the column, event or step, its value, and its normal range."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from client_app.anomaly.description import Description
from client_app.anomaly.measurements import (
    KINDS,
    NEIGHBORS,
    SHARES,
    SIZE,
    STEPS,
    Measurement,
    measurements,
)
from fedcore.anomaly.detector import Evidence
from fedcore.anomaly.norms import lookup
from fedcore.anomaly.ranges import Ranges
from fedcore.anomaly.trainer import Evaluation
from fedcore.anomaly.weighting import CLASSIFIER, CONTEXT, EDGE_NUMBERS, NUMBERS
from fedcore.arrays import BoolArray, FloatArray, IntArray

# Ranges come from at most this many graphs.
SAMPLED_GRAPHS = 4096
# The masked decoder's normal range, in its spreads to either side.
SPREADS = 3
# Evidence stands out if its part in the score is that of about two deviations.
NOTABLE = 2
ANY_KIND = np.ones(1, np.uint64)


class Reason(NamedTuple):
    words: str  # for when no single value is outside its range
    families: tuple[str, ...] = ()  # of the measurements that this evidence reads


_COUNTS = (KINDS, STEPS, SHARES)
REASONS = {
    "size": Reason("unusual numbers of nodes, edges and cycles", (SIZE,)),
    "density": Reason("unusually many or few edges for its size", (SIZE,)),
    "degrees": Reason("unusual numbers of neighbors", (NEIGHBORS,)),
    "walks": Reason("unusual cycles or branching", (NEIGHBORS,)),
    "shapes": Reason("unusual wiring", (NEIGHBORS,)),
    "labels": Reason("an unusual mix of kinds of node", (KINDS, SHARES)),
    "rare_labels": Reason("a rare kind of node", (KINDS,)),
    "patterns": Reason("unusual neighborhoods", (KINDS, NEIGHBORS, SHARES)),
    "pattern_counts": Reason("unusual counts of neighborhoods", (KINDS, NEIGHBORS)),
    "attributes": Reason("an unusual mix of numbers", (NUMBERS,)),
    "extremes": Reason("an extreme number", (NUMBERS,)),
    "events": Reason("an unusual mix of events", _COUNTS),
    "steps": Reason("steps in an unusual mix or order", _COUNTS),
    "counts": Reason("an unusual combination of counts", _COUNTS),
    NUMBERS: Reason("an unusual combination of numbers", (NUMBERS,)),
    EDGE_NUMBERS: Reason("an unusual combination of numbers or times on edges", (EDGE_NUMBERS,)),
    CONTEXT: Reason("numbers that do not fit their surroundings", (CONTEXT,)),
    "motifs": Reason("unlike the normal graphs of its group"),
    "reconstruction": Reason("unusual errors in the network's reconstruction"),
    CLASSIFIER: Reason("like the labelled anomalies"),
}


class Finding(NamedTuple):
    cause: str  # the same for graphs that are unusual in the same way
    text: str
    node: int = -1


class Clues(NamedTuple):
    """For each graph, the value of one measurement that lies furthest outside its range."""

    family: str
    strength: FloatArray  # 0 where none lies outside
    tell: Callable[[int], Finding]


@dataclass(frozen=True)
class Explainer:
    """The normal ranges, and the names of the kinds and steps that normal graphs never lack."""

    ranges: Ranges
    expected: dict[str, dict[str, str]]  # by family, and by key as text

    @classmethod
    def of(cls, described: Description, trains: BoolArray) -> Self:
        candidates = np.flatnonzero(trains)
        sample = candidates[np.argsort(described.digests[candidates])[:SAMPLED_GRAPHS]]
        sampled = np.isin(np.arange(len(trains)), sample)
        parts, expected = [], {}
        for it in measurements(described):
            rows = np.flatnonzero(sampled[it.graph])
            keys, values = it.keys(it.kinds[rows]), it.values[rows].astype(np.float64)
            parts.append(ranges := Ranges.of(keys, values, len(sample) * it.is_count))
            if it.is_count:
                examples = rows[np.unique(keys, return_index=True)[1]]
                always = zip(ranges.keys[ranges.low > 0], examples[ranges.low > 0], strict=True)
                expected[it.family] = {str(key): it.subject(row) for key, row in always}
            elif it.family != SHARES:
                parts.append(Ranges.of(it.keys(ANY_KIND).repeat(len(rows)), values))
        return cls(Ranges.joined(parts), expected)

    def explain(
        self,
        described: Description,
        parts: Evidence,
        deviations: dict[str, FloatArray],
        evaluation: Evaluation | None,
    ) -> list[tuple[str, str, str, int]]:
        """Return each graph's evidence with the largest part, and a `Finding` that it has read.

        If it has read nothing that is out of range, other evidence that stands out is cited.
        """
        clues = list(self._clues(described, deviations, evaluation))
        names = list(parts)
        sizes = np.column_stack(list(parts.values()))
        best = np.column_stack(
            [_strongest(clues, REASONS[name].families, len(sizes)) for name in names]
        )
        reasons = sizes.argmax(axis=1)
        # The network and the classifier read all that the views do, even what is not notable.
        reads_all = np.array([not REASONS[name].families for name in names])[reasons]
        least = np.where(reads_all, 0, sizes.max(axis=1).clip(0, NOTABLE))
        citable = (best >= 0) & (sizes >= least[:, None])
        explanations = []
        for graph, cited in enumerate((sizes * citable).argmax(axis=1)):
            reason = names[reasons[graph]]
            found = Finding(words := REASONS[reason].words, words)
            if citable[graph, cited]:
                found = clues[best[graph, cited]].tell(graph)
                if reason == CLASSIFIER or (reads_all[graph] and sizes[graph, cited] < NOTABLE):
                    found = found._replace(text=f"{words}; {found.text}")
            explanations.append((reason, *found))
        return explanations

    def _clues(
        self,
        described: Description,
        deviations: dict[str, FloatArray],
        evaluation: Evaluation | None,
    ) -> Iterator[Clues]:
        graphs = len(described)
        blame = {name: _blame(z, described.readings[name].graph) for name, z in deviations.items()}
        for it in measurements(described):
            low, high = self.ranges.find(it.keys(it.kinds), 0 if it.is_count else np.nan)
            general = self.ranges.find(it.keys(ANY_KIND))
            low, high = np.where(np.isnan(low), general, [low, high])
            if it.family in blame:
                strength = blame[it.family][:, it.column]
            else:
                strength = np.abs(np.arcsinh(it.values) - np.arcsinh(it.values.clip(low, high)))
            if it.family == SHARES:  # a count says more, where both are out of range
                strength = strength / 10
            yield _outside(it.family, it, low, high, strength, graphs)
            if self.expected.get(it.family):
                yield self._missing(it, graphs)
            if evaluation and it.scale and described.graphs.masks:
                yield _out_of_context(it, it.scale.undo, described, evaluation)

    def _missing(self, it: Measurement, graphs: int) -> Clues:
        names = self.expected[it.family]
        keys = np.sort(np.array([int(key) for key in names], np.uint64))
        low, high = self.ranges.find(keys)
        lacks = np.ones((graphs, len(keys) + 1), bool)
        lacks[it.graph, lookup(keys, it.keys(it.kinds))] = False
        by_need = np.argsort(-low, kind="stable")
        worst = by_need[lacks[:, by_need].argmax(axis=1)]

        def tell(graph: int) -> Finding:
            name, normal = (
                names[str(keys[worst[graph]])],
                _span(low[worst[graph]], high[worst[graph]]),
            )
            return Finding(f"no {name}", f"count of {name} is 0; normal is {normal}")

        return Clues(it.family, lacks[np.arange(graphs), worst] * np.arcsinh(low[worst]), tell)


def _blame(deviations: FloatArray, graph: IntArray) -> FloatArray:
    """Return a strength for each number. One tick of a coarse clock says less than a node that is
    off in several columns, or a column that is off the same way throughout its graph."""
    size = np.arcsinh(deviations)
    shifts = np.column_stack([np.bincount(graph, column) for column in size.T])
    terms = size * (size + 3 * shifts[graph] / np.bincount(graph)[graph, None])
    return (terms + terms.sum(axis=1, keepdims=True)).clip(0)


def _out_of_context(
    it: Measurement,
    undo: Callable[[FloatArray], FloatArray],
    described: Description,
    evaluation: Evaluation,
) -> Clues:
    guesses = evaluation.node_guesses[:, it.column : it.column + 1]
    if it.family == EDGE_NUMBERS:
        rows, _ = described.graphs.edge_rows(np.arange(len(described)))
        guesses = evaluation.edge_guesses[np.argsort(rows)[: len(it.graph)], it.column, None]
    mean, spread, z = guesses[:, 0].T
    low, high = undo(mean - SPREADS * spread), undo(mean + SPREADS * spread)
    return _outside(CONTEXT, it, low, high, np.abs(z), len(described))


def _outside(
    family: str,
    it: Measurement,
    low: FloatArray,
    high: FloatArray,
    strength: FloatArray,
    graphs: int,
) -> Clues:
    # Rounding settles ties by the rows' order, not by their last bits.
    strength = strength.round(3)
    rows = np.flatnonzero((it.values < low) | (it.values > high))
    rows = rows[np.argsort(strength[rows], kind="stable")[::-1]]
    found, first = np.unique(it.graph[rows], return_index=True)
    best, strongest = np.zeros(graphs, np.int64), np.zeros(graphs)
    best[found], strongest[found] = rows[first], strength[rows[first]] + 1e-6

    def tell(graph: int) -> Finding:
        row = int(best[graph])
        subject, side = it.subject(row), "high" if it.values[row] > high[row] else "low"
        quantity = f"{it.name} of {subject}" if subject else it.name
        where = " for its surroundings" if family == CONTEXT else ""
        cause = f"{side} {quantity if it.family in _COUNTS else it.name}{where}"
        normal = f"normal{where} is {_span(low[row], high[row], it.values[row])}"
        value = _number(it.values[row], low[row], high[row])
        return Finding(cause, f"{quantity} is {value}; {normal}", int(it.nodes[row]))

    return Clues(family, strongest, tell)


def _strongest(clues: list[Clues], families: tuple[str, ...], graphs: int) -> IntArray:
    """Return for each graph the strongest of the clues in `families`, or -1 if it has none."""
    strengths = [clue.strength * (clue.family in families) for clue in clues]
    return np.argmax([np.zeros(graphs), *strengths], axis=0) - 1


def _span(low: float, high: float, beside: float = np.nan) -> str:
    ends = _number(low, beside), _number(high, beside)
    return ends[0] if ends[0] == ends[1] else " to ".join(ends)


def _number(value: float, *others: float) -> str:
    """Write three digits and all before the point, or as many more as tell it from the `others`."""
    digits = max(3, len(f"{abs(value):.0f}"))
    while digits < 15 and any(f"{value:.{digits}g}" == f"{other:.{digits}g}" for other in others):
        digits += 1
    return f"{value:,.{min(digits, 15)}g}"
