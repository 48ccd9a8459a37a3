"""The views: ways to describe a graph, each as a vector in which near means alike.

A description depends on that graph alone, and so means the same at every site. Only `summarize`
reads something fitted: z-scores, which say how far a graph is from its own site's normal ones.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.blocks import offsets
from fedcore.anomaly.colors import PATTERN_HOPS, pattern_colors, shape_colors
from fedcore.anomaly.sketches import fourier_features, scramble
from fedcore.anomaly.transitions import Tally
from fedcore.anomaly.weighting import DEGREES, EXTREMES, NUMBERS
from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data.forms import Encoded


class View(NamedTuple):
    width: int
    ridge: float  # added to G's diagonal: the lower, the finer the differences that count
    binned: bool = False  # judged by how rare its bins are, and not by its distance from others


VIEWS = {
    "size": View(width=321, ridge=0.0075),
    "density": View(width=32, ridge=0.3),
    "degrees": View(width=32, ridge=0.03, binned=True),
    "walks": View(width=256, ridge=0.01),
    "shapes": View(width=256, ridge=0.03),
    "labels": View(width=128, ridge=10),
    "rare_labels": View(width=512, ridge=0.3, binned=True),
    "patterns": View(width=512, ridge=0.01),
    "pattern_counts": View(width=512, ridge=0.1),
    "attributes": View(width=256, ridge=0.01),
    "extremes": View(width=65, ridge=0.01),
    "events": View(width=256, ridge=0.03),
    "steps": View(width=512, ridge=0.03),
    "counts": View(width=512, ridge=0.03),
    # These two summarise deviations from a site's `Norms`.
    "numbers": View(width=129, ridge=0.05),
    "edge_numbers": View(width=129, ridge=0.05),
}

# A bin for each degree up to 8, then three for each doubling.
DEGREE_FLOORS = np.concatenate([np.arange(8), 8 * 2 ** (np.arange(24) / 3)])
WALK_LENGTHS = np.array([2, 3, 4, 6, 8, 12, 16])
# Counts are in this unit, which gives a small molecule about unit length, as in the other views.
TYPICAL_NODES = 25
# Extremes are in this many deviations, which keeps those of most graphs within +-1.
EXTREME_UNIT = 8
# The natural logarithms at which a ruler for counts has its marks: up to about 7 million.
RULER_STEP = 1 / 6
RULER_MARKS = np.arange(-1, 95) * RULER_STEP
NODE_FEATURES = 128
SKETCH_WIDTH = 1024
NODES_AT_ONCE = 2**13

Views = dict[str, FloatArray]


def describe(graphs: Graphs, features: Encoded, names: Iterable[str]) -> Views:
    """Return [graphs, width] for each of `names` that is a fixed map of a simple graph."""
    sizes, discrete, continuous = graphs.sizes[:, None], *features
    edges = graphs.edge_counts
    colors = cache(lambda: np.stack(pattern_colors(graphs, features)[1:]))
    makers: dict[str, Callable[[int], FloatArray | BoolArray]] = {
        "size": lambda _: _size(graphs, edges),
        "density": lambda width: fourier_features(
            np.log1p(2 * edges[:, None] / sizes), "density", width, 0.1, spread=4
        ),
        # A node counts by its degree, so that one hub is not lost among its leaves.
        DEGREES: lambda width: _unit(
            np.sqrt(_histogram(graphs, degree_bins(graphs), width, graphs.degrees + 1))
        ),
        "walks": lambda _: _distribution(graphs, log_return_rates(graphs), "walks", 1 / 12, 0.3),
        "shapes": lambda width: _unit(np.sign(_histogram(graphs, shape_colors(graphs)[-1], width))),
        "labels": lambda width: _label_shares(graphs, discrete, width),
        "rare_labels": lambda _: _held_and_lacked(graphs, discrete),
        "patterns": lambda width: np.sqrt(
            _histogram(graphs, colors(), width) / (sizes * PATTERN_HOPS)
        ),
        "pattern_counts": lambda width: np.sqrt(
            _histogram(graphs, colors()[-1], width) / TYPICAL_NODES
        ),
        "attributes": lambda _: _distribution(graphs, continuous, "attributes", 1 / 4, 0.5),
        EXTREMES: lambda _: _extremes(graphs, continuous),
    }
    lacking = ["patterns"] * (not discrete.shape[1]) + ["attributes"] * (not continuous.shape[1])
    wanted = (name for name in names if name in makers and name not in lacking)
    return {name: makers[name](VIEWS[name].width).astype(np.float32) for name in wanted}


def describe_transitions(grams: list[Tally], graphs: int) -> Views:
    """Return the views of direction, counts and order, from `Transitions.grams`."""
    shares = [gram.sketch(np.sqrt(gram.counts), graphs, SKETCH_WIDTH) for gram in grams]
    width = VIEWS["counts"].width
    counts = [gram.sketch(np.log1p(gram.counts), graphs, width) for gram in grams[:2]]
    return {
        "events": fourier_features(_unit(shares[0]), "events", VIEWS["events"].width, 0.4, 2),
        "steps": fourier_features(
            _unit(sum(shares[1:], shares[0])), "steps", VIEWS["steps"].width, 0.6, 2
        ),
        "counts": (counts[0] + counts[1]) / TYPICAL_NODES**0.5,
    }


def summarize(deviations: FloatArray, graph: IntArray, graphs: int) -> FloatArray:
    """Describe graphs by each column's mean, root mean square, highest and lowest z-score.

    Where there are more columns than places, those that share a place count as one.
    """
    places, columns = VIEWS[NUMBERS].width // 4, deviations.shape[1]
    # Heavy tails are common, and one must not drown a steady shift in another column.
    values = np.arcsinh(deviations).ravel()
    cell = (graph[:, None] * places + np.arange(columns) % places).ravel()
    cells = graphs * places
    count = np.maximum(np.bincount(cell, minlength=cells), 1)
    mean, square = (np.bincount(cell, power, cells) / count for power in (values, values**2))
    highest, lowest = np.zeros((2, cells), values.dtype)
    np.maximum.at(highest, cell, values)
    np.minimum.at(lowest, cell, values)
    parts = [part.reshape(graphs, places) for part in (mean, square**0.5, highest / 4, lowest / 4)]
    summary = np.hstack(parts) * 2 / min(columns, places) ** 0.5
    return np.column_stack([summary, np.full(graphs, 2)]).astype(np.float32)


def subtree_counts(graphs: Graphs, features: Encoded, width: int) -> FloatArray:
    """Count the labels within 0, 1 and 2 hops of each node; without labels, the degrees."""
    colors = (
        pattern_colors(graphs, features) if features.discrete.shape[1] else shape_colors(graphs)
    )
    tally = Tally.of(np.tile(graphs.owners, 3), scramble(np.concatenate(colors[:3]), 4))
    return tally.sketch(np.sqrt(tally.counts / TYPICAL_NODES), len(graphs.sizes), width)


def degree_bins(graphs: Graphs) -> IntArray:
    """Return each node's bin among `DEGREE_FLOORS`."""
    return np.searchsorted(DEGREE_FLOORS, graphs.degrees, side="right") - 1


def log_return_rates(graphs: Graphs) -> FloatArray:
    """Return [nodes, lengths]. The offset drowns the noise of estimated rates near zero."""
    columns = np.minimum(WALK_LENGTHS, graphs.walks.shape[1]) - 1
    return np.log(graphs.walks[:, columns] + np.float32(0.003))


def _size(graphs: Graphs, edges: FloatArray) -> FloatArray:
    """Place graphs by their numbers of nodes, edges and independent cycles, on a log scale.

    Fourier features tell combinations of the three apart, but find all distant graphs equally far.
    On the two rulers, novelty goes on growing with the gap to the nearest normal graph.
    """
    # With both directions stored, strong components are the same, and need no transpose.
    _, component = connected_components(graphs.adjacency, connection="strong")
    _, first_nodes = np.unique(component, return_index=True)
    components = np.diff(np.searchsorted(np.sort(first_nodes), graphs.ptr))
    counts = np.column_stack([graphs.sizes, 1 + edges, 1 + edges - graphs.sizes + components])
    logs = np.log(counts) * [1, 1, 0.5]
    # Without this, the two ends of a ruler would be opposite vectors, which count as alike.
    constant = np.ones((len(logs), 1))
    rulers = np.hstack([0.3 * _ruler(logs[:, 0]), 0.4 * _ruler(logs[:, 1]), constant])
    width = VIEWS["size"].width - rulers.shape[1]
    return np.hstack([0.05 * fourier_features(logs, "size", width, scale=0.4, spread=6), rulers])


def _ruler(values: FloatArray) -> FloatArray:
    """Say on which side of each mark a value lies. Squared distances are then differences."""
    return np.clip((values[:, None] - RULER_MARKS) / RULER_STEP, -0.5, 0.5) * RULER_STEP**0.5


def _unit(rows: FloatArray) -> FloatArray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)


def _label_shares(graphs: Graphs, discrete: csr_array, width: int) -> FloatArray:
    totals = _label_totals(graphs, discrete, width)
    return np.sqrt(totals / np.maximum(totals.sum(axis=1), graphs.sizes)[:, None])


def _label_totals(graphs: Graphs, discrete: csr_array, width: int) -> FloatArray:
    """Add up each discrete feature within each graph, folded into [graphs, width]."""
    entries = discrete.tocoo()
    places = graphs.owners[entries.row] * width + entries.col % width
    totals = np.bincount(places, np.abs(entries.data), len(graphs.sizes) * width)
    return totals.astype(np.float32).reshape(-1, width)


def _held_and_lacked(graphs: Graphs, discrete: csr_array) -> BoolArray:
    """Say of each folded feature whether some node holds it, and whether some node lacks it."""
    places, nodes = VIEWS["rare_labels"].width // 2, discrete.shape[0]
    entries = discrete.tocoo()
    held = np.ones(entries.nnz, bool), (entries.row, entries.col % places)
    holders = _label_totals(graphs, csr_array(held, shape=(nodes, places)), places)
    return np.hstack([holders > 0, holders < graphs.sizes[:, None]])


def _extremes(graphs: Graphs, continuous: FloatArray) -> FloatArray:
    """Return each column's highest and lowest value, which one node can set, and a constant.

    Where there are more columns than places, those that share a place give their most extreme.
    """
    places = VIEWS[EXTREMES].width // 2
    extremes = np.zeros((len(graphs.sizes), 2 * places + 1))
    for place in range(min(places, continuous.shape[1])):
        columns = continuous[:, place::places]
        extremes[:, place] = np.maximum.reduceat(columns.max(axis=1), graphs.ptr[:-1])
        extremes[:, places + place] = np.minimum.reduceat(columns.min(axis=1), graphs.ptr[:-1])
    extremes[:, -1] = EXTREME_UNIT
    return extremes / EXTREME_UNIT


def _distribution(
    graphs: Graphs, rows: FloatArray, name: str, node_scale: float, graph_scale: float
) -> FloatArray:
    """Describe how a graph's node `rows` are distributed: a kernel mean embedding, under a second
    kernel. Nodes count as alike if each column differs by about `node_scale`."""
    owners = graphs.owners
    sums = np.zeros((len(graphs.sizes), NODE_FEATURES))
    scale = node_scale * rows.shape[1] ** 0.5
    for start in range(0, len(rows), NODES_AT_ONCE):
        part = slice(start, start + NODES_AT_ONCE)
        present, counts = np.unique(owners[part], return_counts=True)
        mapped = fourier_features(rows[part], f"{name} of nodes", NODE_FEATURES, scale)
        nodes = np.arange(len(mapped))
        sums[present] += csr_array((np.ones(len(nodes)), nodes, offsets(counts))) @ mapped
    return fourier_features(sums / graphs.sizes[:, None], name, VIEWS[name].width, graph_scale)


def _histogram(
    graphs: Graphs, kinds: IntArray, width: int, weights: IntArray | None = None
) -> IntArray:
    """Count `kinds` [..., nodes] within each graph, folded into [graphs, width]."""
    places = graphs.owners * width + (kinds % width).astype(np.int64)
    return np.bincount(places.ravel(), weights, len(graphs.sizes) * width).reshape(-1, width)
