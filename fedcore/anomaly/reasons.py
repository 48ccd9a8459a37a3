"""Which nodes lie behind a score: those that are rare in the ways in which the graph is unusual."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.colors import pattern_colors, shape_colors
from fedcore.anomaly.detector import Evidence
from fedcore.anomaly.sketches import scramble
from fedcore.anomaly.trainer import Evaluation
from fedcore.anomaly.views import degree_bins, log_return_rates
from fedcore.anomaly.weighting import CONTEXT, RECONSTRUCTION
from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data.forms import Encoded

BUCKETS = 2**16
WALK_STEP = 0.15
ATTRIBUTE_STEP = 0.25

# For each view, [ways, nodes]: each node's bucket under several ways to sort nodes into kinds.
Kinds = dict[str, IntArray]


def node_kinds(graphs: Graphs, features: Encoded, views: Container[str]) -> Kinds:
    """Sort nodes by what each of `views` reads of them. Size is nobody's in particular."""
    degrees, (label, one_hop, two_hops, _) = degree_bins(graphs), pattern_colors(graphs, features)
    walks = np.floor(log_return_rates(graphs) / WALK_STEP).astype(np.int32)
    amounts = np.floor(features.continuous / ATTRIBUTE_STEP).astype(np.int32)
    keys: dict[str, list[IntArray]] = {
        "degrees": [degrees],
        "walks": [scramble(degrees) + scramble(column, 1) for column in walks.T[:3]],
        "shapes": [*shape_colors(graphs)[:2]] if "shapes" in views else [],
        "labels": [label],
        "rare_labels": [label],
        "patterns": [label, label + scramble(degrees), one_hop],
        "pattern_counts": [label, one_hop, two_hops],
        "attributes": list(amounts.T),
        "extremes": list(amounts.T),
        "events": [label],
        "steps": [label, one_hop],
    }
    return {
        name: np.stack([_bucket(key, way) for way, key in enumerate(ways)])
        for name, ways in keys.items()
        if name in views
    }


@dataclass(frozen=True)
class Census:
    """How many nodes of the normal graphs fall in each bucket, for each view."""

    counts: dict[str, IntArray]

    @classmethod
    def of(cls, kinds: Kinds, normal_nodes: BoolArray) -> Self:
        return cls({name: _count(ways[:, normal_nodes]) for name, ways in kinds.items()})

    def rarity(self, kinds: Kinds) -> Evidence:
        """Return each node's surprise in each view: minus the log of its kinds' counts."""
        surprises = {name: -np.log1p(self.counts[name], dtype=float) for name in kinds}
        return {name: table[kinds[name]].sum(axis=0) for name, table in surprises.items()}


def node_scores(
    ptr: IntArray, says: Evidence, oddity: Evidence, evaluation: Evaluation | None
) -> FloatArray:
    """Return each node's part in its graph's score, from 0 to 1.

    Each kind of evidence ranks the nodes by their `oddity`, and has its say in each graph.
    """
    rankings = {name: _within_graphs(values, ptr) for name, values in oddity.items()}
    if evaluation is not None:
        features = _within_graphs(evaluation.feature_error * evaluation.gate, ptr)
        edges = _within_graphs(evaluation.edge_error * evaluation.gate, ptr)
        rankings[RECONSTRUCTION] = (features + edges) / 2
        if evaluation.node_guesses.size:
            rankings[CONTEXT] = _within_graphs(abs(evaluation.node_guesses[..., 2]).max(1), ptr)
    total = np.zeros(ptr[-1])
    for name, ranking in rankings.items():
        if name in says:
            total += ranking * np.repeat(says[name], np.diff(ptr))
    return _within_graphs(total, ptr)


def top_nodes(ptr: IntArray, scores: FloatArray, count: int) -> IntArray:
    """Return [graphs, count]: each graph's highest nodes in order, or -1 where none stands out."""
    sizes = np.diff(ptr)
    # Rounding settles ties between twin nodes by their order, not by their last bits.
    ranked = np.lexsort([-scores.round(3), np.repeat(np.arange(len(sizes)), sizes)])
    ranks = np.arange(count)
    nodes = ranked[ptr[:-1, None] + np.minimum(ranks, sizes[:, None] - 1)]
    return np.where((ranks < sizes[:, None]) & (scores[nodes] >= 1e-3), nodes, -1)


def _bucket(keys: IntArray, way: int) -> IntArray:
    return (scramble(keys, way) % BUCKETS).astype(np.uint16)


def _count(buckets: IntArray) -> IntArray:
    return np.bincount(buckets.ravel(), minlength=BUCKETS).astype(np.uint32)


def _within_graphs(values: FloatArray, ptr: IntArray) -> FloatArray:
    """Stretch each graph's values from 0 to 1, unless they differ by rounding alone."""
    low, high = np.minimum.reduceat(values, ptr[:-1]), np.maximum.reduceat(values, ptr[:-1])
    sizes = np.diff(ptr)
    return (values - np.repeat(low, sizes)) / np.repeat(np.maximum(high - low, 0.01), sizes)
