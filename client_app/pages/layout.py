"""Choose the part of a graph that fits a drawing, and place its nodes."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, floyd_warshall

from fedcore.arrays import BoolArray, FloatArray, IntArray

STRESS_STEPS = 40


def neighborhood(adjacency: csr_array, centers: IntArray, limit: int) -> IntArray:
    """Return all nodes if they are within `limit`, else those nearest to each of `centers`."""
    if adjacency.shape[0] <= limit:
        return np.arange(adjacency.shape[0])
    # Each center has its own share, so that one hub cannot crowd out the others.
    nearest = (breadth_first_order(adjacency, each, return_predecessors=False) for each in centers)
    return np.unique(np.concatenate([nodes[: limit // len(centers)] for nodes in nearest]))


def place(linked: BoolArray) -> FloatArray:
    """Return positions [nodes, 2] whose distances are close to the numbers of hops between nodes.

    This is stress majorization (Gansner, Koren and North, 2004), started from classical scaling.
    An edge is about 1 long, and the longer side of the result lies along the first axis.
    """
    nodes = len(linked)
    if nodes == 1:
        return np.zeros((1, 2))
    hops = _hops(linked)
    squares = hops**2 - np.mean(hops**2, axis=0)
    values, vectors = np.linalg.eigh((squares.mean(axis=1, keepdims=True) - squares) / 2)
    start = vectors[:, -2:] * np.sqrt(values[-2:].clip(0))
    # Nodes with the same neighbors start on one spot, where nothing would part them.
    points = (start + np.random.default_rng(0).normal(0, 0.05, start.shape)) @ [1j, 1]

    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1).astype(complex)
    for _ in range(STRESS_STEPS):
        pull = weights * hops / (np.abs(points[:, None] - points) + 1e-9)
        points = inverse @ (pull.sum(axis=1) * points - pull @ points)
    points *= np.exp(-0.5j * np.angle(np.sum(points**2)))
    return np.column_stack([points.real, points.imag])


def _hops(linked: BoolArray) -> FloatArray:
    """Return the lengths of shortest paths, and lengths that set separate pieces side by side."""
    # Edges between nodes with many neighbors are longer, or crowded parts would be a blot.
    degrees = linked.sum(axis=0)
    lengths = np.sqrt(np.minimum.outer(degrees, degrees).clip(3) / 3)
    hops = floyd_warshall(csr_array(linked * lengths))
    connected = np.isfinite(hops)
    reach = hops.max(axis=1, where=connected, initial=0)
    return np.where(connected, hops, (reach[:, None] + reach) / 2 + 1.5)
