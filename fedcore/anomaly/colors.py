"""Hashes of neighborhoods and of whole graphs, by Weisfeiler-Lehman refinement."""

import numpy as np
from scipy.sparse import csr_array

from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.blocks import positions
from fedcore.anomaly.sketches import Hashes, row_hashes, run_sums, scramble
from fedcore.arrays import TextArray
from fedcore.data.forms import Encoded
from fedcore.seeds import derive_seed

PATTERN_HOPS = 3


def digests(graphs: Graphs, features: Encoded) -> Hashes:
    """Hash each graph's content, whatever its ids and the order of its nodes."""
    return run_sums(_refine(graphs, _refine(graphs, _node_hashes(features))), graphs.ptr)


def fine_digests(graphs: Graphs, features: Encoded) -> Hashes:
    """Tell apart most graphs that `digests` cannot, such as isomers. Rounding may part twins."""
    rates = np.log(graphs.walks + np.float32(0.003)).sum(axis=1, dtype=np.float64)
    walks = scramble((np.add.reduceat(rates, graphs.ptr[:-1]) * 1000).astype(np.int64))
    return walks + run_sums(pattern_colors(graphs, features)[-1], graphs.ptr)


def identities(graphs: Graphs, features: Encoded, ids: TextArray) -> Hashes:
    """Hash each graph's id with its content, in which the order of the nodes counts."""
    colors = scramble(positions(graphs.sizes), 3) + _node_hashes(features)
    content = run_sums(_refine(graphs, colors), graphs.ptr)
    return content + scramble(np.array([derive_seed(graph) for graph in ids], np.uint64))


def pattern_colors(graphs: Graphs, features: Encoded) -> list[Hashes]:
    """Return Weisfeiler-Lehman colors: hashes of the labels within 0, 1, ... hops of each node."""
    return _refinements(graphs, row_hashes(features.discrete))


def shape_colors(graphs: Graphs) -> list[Hashes]:
    """Return the same for degrees in the place of labels, which leaves the wiring alone."""
    return _refinements(graphs, graphs.degrees.astype(np.uint64))


def _node_hashes(features: Encoded) -> Hashes:
    return row_hashes(features.discrete) + scramble(row_hashes(csr_array(features.continuous)))


def _refinements(graphs: Graphs, first: Hashes) -> list[Hashes]:
    colors = [first]
    for _ in range(PATTERN_HOPS):
        colors.append(_refine(graphs, colors[-1]))
    return colors


def _refine(graphs: Graphs, colors: Hashes) -> Hashes:
    neighbors = run_sums(scramble(colors, 1)[graphs.adjacency.indices], graphs.adjacency.indptr)
    return scramble(scramble(colors, 2) + neighbors)
