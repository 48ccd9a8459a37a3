"""Eq. 15 on class scores: each hop averages a node's scores with those of all its neighbors.

Each of the scorer's models has a chain of hops to itself. A node is silent in the chain of
its own fold's model, so nothing that it sends in any hop depends on its label, or on having one.

A row of terms is all chains' scores, then a count of the nodes that were added. Scores add up
to 1, so dividing a chain by its own total is the mean over those that were really added.
"""

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import FloatArray, IntArray
from fedcore.nodes.coarsening import coarsened
from fedcore.nodes.scorer import NO_FOLD

# In a hop, a node's own scores count as much as those of this many neighbors.
OWN_WEIGHT = 2


class Chains:
    """A site's `latest` scores [own nodes, folds, classes], and their `means` after each hop.

    With `disclose`, training nodes send their labels in place of scores.
    """

    def __init__(
        self,
        scores: FloatArray,
        detail: IntArray,
        adjacency: csr_array,
        folds: IntArray,
        labels: IntArray,
        *,
        disclose: bool = False,
    ) -> None:
        own = len(scores)
        self.means = [scores.mean(axis=1)]
        self.latest = coarsened(scores, detail)
        self.inward = adjacency[:own, :own]
        self.outward = adjacency[:, :own]
        self.folds = folds
        self.labels = labels
        self.disclose = disclose
        # The sums of the first hop, without the node itself.
        self.around = np.zeros_like(scores)

    def spoken(self) -> FloatArray:
        """Return what each node adds to its neighbors in the next hop: [own nodes, width]."""
        scores = self.latest.copy()
        members = np.flatnonzero(self.labels >= 0 if self.disclose else self.folds != NO_FOLD)
        if not self.disclose:
            scores[members, self.folds[members]] = 0
        else:
            scores[members] = np.eye(scores.shape[2])[self.labels[members], None]
        return np.hstack([scores.reshape(len(scores), -1), np.ones((len(scores), 1), np.float32)])

    def terms(self) -> FloatArray:
        """Return what the site adds to each known node in the next hop."""
        return self.outward @ self.spoken()

    def advance(self, received: FloatArray) -> None:
        """Complete a hop with what other sites added to this site's nodes."""
        sums = (self.inward @ self.spoken() + received)[:, :-1].reshape(self.latest.shape)
        if len(self.means) == 1:
            self.around = sums
        totals = sums + OWN_WEIGHT * self.latest
        self.latest = totals / totals.sum(axis=2, keepdims=True)
        self.means.append(self.latest.mean(axis=1))
