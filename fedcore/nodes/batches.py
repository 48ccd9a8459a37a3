"""Cut a large site's graph into parts that a network takes one at a time, as in Cluster-GCN.

Edges between parts are left out, in training and in prediction alike.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from fedcore.arrays import IntArray

EDGES_PER_NODE = 32  # a batch of n nodes may have so many times n edges
CELLS_PER_BATCH = 4


def batches(adjacency: csr_array, edges: int, most_nodes: int | None) -> list[IntArray]:
    """Return the sorted nodes of each part. Nodes that are near one another mostly share one."""
    nodes = adjacency.shape[0]
    size = max(nodes, -(-edges // EDGES_PER_NODE))
    if most_nodes is None or (parts := min(-(-size // most_nodes), nodes)) <= 1:
        return [np.arange(nodes)]
    # Each node joins the nearest of some centres. One that reaches none stays with its component.
    centres = np.random.default_rng(0).permutation(nodes)[: CELLS_PER_BATCH * parts]
    *_, cell = dijkstra(
        adjacency, indices=centres, return_predecessors=True, unweighted=True, min_only=True
    )
    order = np.lexsort((connected_components(adjacency, directed=False)[1], cell))
    return [np.sort(part) for part in np.array_split(order, parts)]
