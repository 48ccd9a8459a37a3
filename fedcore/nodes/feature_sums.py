"""Eq. 15 on feature rows, as in FedGCN: the sums replace the first layer's aggregation.

Two columns follow the features. One counts the terms of a sum, so a mean is right even where
sites disagree about an edge. The other is 1 in the term that a node's owner adds.
"""

import numpy as np
from scipy.sparse import csr_array, eye_array

from fedcore.arrays import FloatArray, IntArray
from fedcore.nodes.graph import View, divide_rows, side_by_side

COUNT, OWNED = -2, -1


def feature_terms(x: csr_array, adjacency: csr_array) -> csr_array:
    """Return what a site's rows `x` add to each known node: [known nodes, width + 2]."""
    own = x.shape[0]
    itself = eye_array(adjacency.shape[0], own, dtype=np.float32, format="csr")
    reach = adjacency[:, :own] + itself
    return side_by_side(reach @ side_by_side(x, np.ones((own, 1))), itself @ np.ones((own, 1)))


def term_counts(sums: csr_array) -> FloatArray:
    """Return how many nodes' features each row of `sums` holds."""
    return sums[:, [COUNT]].toarray().ravel()


def whole_nodes(totals: csr_array) -> IntArray:
    return np.flatnonzero(totals[:, [OWNED]].toarray())


def summed_view(totals: csr_array, adjacency: csr_array) -> View:
    """Return the view on all nodes whose `totals` are whole, because their owner added to them.

    Under 1-hop sums those are the site's own nodes. Under 2-hop sums the halo nodes are too.
    """
    whole = whole_nodes(totals)
    totals = totals[whole]
    means = divide_rows(totals[:, :COUNT], term_counts(totals))
    return View(means, adjacency[whole][:, whole], summed=True)
