"""A site's edges as the models read them: summaries of each node's, and the links among nodes."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack

from fedcore.arrays import FloatArray
from fedcore.data.encoding import Scale
from fedcore.data.forms import Edges, Encoded, Features, GraphPart
from fedcore.data.layout import numbers_in
from fedcore.data.schema import Schema
from fedcore.nodes.graph import Links, side_by_side
from fedcore.nodes.summaries import category_shares, edge_summaries

# Rows of more 0/1 columns than this and nothing else are bags of words, and of more numbers than
# that are embeddings. Trees add nothing to linear models there.
MOST_FLAGS, MOST_NUMBERS = 64, 512
MOST_EDGE_BUCKETS = 32


def suits_trees(schema: Schema) -> bool:
    if len(schema.numeric) > MOST_NUMBERS:
        return False
    is_table = schema.edges or schema.numeric or schema.named("categorical")
    return bool(is_table) or schema.width <= MOST_FLAGS


def edges_from_each_end(schema: Schema, data: GraphPart) -> Edges:
    """Return the site's edges, with undirected ones listed both ways."""
    if (edges := schema.edges_of(data)) is None:
        return Edges(data.edge_index, False, None, Features(data.edge_index.shape[1]))
    return edges if edges.directed else replace(edges.both_ways(), directed=False)


def summarise(schema: Schema, data: GraphPart, edges: Edges) -> Features:
    """Return the numeric summaries of each own node's edges, in the site's units."""
    names, own = schema.edges.numeric if schema.edges else [], len(data.node_ids)
    numbers = {name: numbers_in(edges.features, name) for name in names}
    with np.errstate(over="ignore", invalid="ignore"):  # the scales tame what overflows
        columns = edge_summaries(edges, numbers, own, own + len(data.far_names))
    return Features(own, dict(sorted(columns.items())))


def with_summaries(
    features: Encoded, summaries: Features, scales: FloatArray, shares: list[csr_array]
) -> Encoded:
    """Append the summaries, each scaled by its row of `scales`, and the edges' category shares."""
    pairs = zip(summaries.numeric.values(), scales, strict=True)
    scaled = [Scale(int(scale[0]), *scale[1:]).apply(values) for values, scale in pairs]
    discrete = hstack([features.discrete, *shares], format="csr", dtype=np.float32)
    return Encoded(discrete, np.column_stack([features.continuous, *scaled]))


def shares_of_categories(schema: Schema, edges: Edges, own: int) -> list[csr_array]:
    return category_shares(edges, schema.encode_edges(edges).discrete, own)


def links_among(schema: Schema, edges: Edges, nodes: int) -> Links:
    """Return the edges among the first `nodes` known nodes, with their columns."""
    source, target = edges.index
    edges = edges.take(np.flatnonzero((source != target) & (np.maximum(source, target) < nodes)))
    discrete, continuous = schema.encode_edges(edges)
    # A network holds these densely, so further buckets share columns.
    width = min(discrete.shape[1], MOST_EDGE_BUCKETS)
    folding = eye_array(width, format="csr")[np.arange(discrete.shape[1]) % MOST_EDGE_BUCKETS]
    return Links(edges.index, side_by_side(discrete @ folding, continuous), edges.directed)
