"""Stacking: a logistic model with one weight a feature, and one bias a class.

Sites fit it together on validation nodes by Newton's method, one encrypted sum a step. Each sum
holds loss, gradient and Hessian at several step lengths, so the line search costs no exchange.
A weight may come out as zero or negative, which is what happens where neighbors differ.
"""

import numpy as np
from scipy.special import log_softmax, softmax

from fedcore.arrays import Arrays, FloatArray, IntArray
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.releases import BLEND_STATISTICS

STEP_LENGTHS = np.array([0, 0.125, 0.5, 1, 2])
MOST_STEPS = 4
# The fit has converged once a Newton step would lower the summed loss by less than this.
LEAST_GAIN = 0.5
# How strongly the weights are pulled towards the first guess.
PULL = 1.0
MOST_EXAMPLES = 4096
# No site's term is larger than this, since its examples and their features are bounded.
LARGEST_TERM = 2.0**22
# Added to probabilities before taking logarithms, as a share of an even guess.
SMOOTHING = 0.07


class Blend(Learner):
    """Its state is the best `weights` so far, and the `direction` in which to look for better."""

    name = "blend"

    def __init__(
        self,
        features: FloatArray,
        labels: IntArray,
        first_guess: FloatArray,
        start: FloatArray | None = None,
    ) -> None:
        self.guess = np.concatenate([first_guess, np.zeros(features.shape[1])])
        weights, direction = self.guess if start is None else start, np.zeros_like(self.guess)
        super().__init__(MOST_STEPS, weights=weights, direction=direction, gain=np.array(np.inf))
        chosen, shares = stratified_sample(labels)
        self.examples = features[chosen].astype(np.float64), labels[chosen], shares

    @property
    def done(self) -> bool:
        return super().done or bool(self.state["gain"] < LEAST_GAIN)

    def step(self, group: Group) -> Update:
        terms = np.stack([_derivatives(*self.examples, weights) for weights in self._candidates()])
        return Update({BLEND_STATISTICS: terms.clip(-LARGEST_TERM, LARGEST_TERM)})

    def absorb(self, totals: Terms) -> None:
        """Move to the best step length, and aim a Newton step from there."""
        size, candidates, total = len(self.guess), self._candidates(), totals[BLEND_STATISTICS]
        penalties = PULL / 2 * np.square(candidates - self.guess).sum(axis=1)
        weights = candidates[best := np.argmin(total[:, 0] + penalties)]
        gradient = total[best, 1 : size + 1] + PULL * (weights - self.guess)
        hessian = total[best, size + 1 :].reshape(size, size) + PULL * np.eye(size)
        direction = -np.linalg.solve(hessian, gradient)
        gain = np.array(-gradient @ direction / 2)
        self.state = {"weights": weights, "direction": direction, "gain": gain}

    def learned(self) -> Arrays:
        return {"blend": self.state["weights"]}

    def _candidates(self) -> FloatArray:
        return self.state["weights"] + STEP_LENGTHS[:, None] * self.state["direction"]


def stratified_sample(labels: IntArray) -> tuple[IntArray, FloatArray]:
    """Return up to `MOST_EXAMPLES` examples that keep a rare class whole, and their weights."""
    if len(labels) <= MOST_EXAMPLES:
        return np.arange(len(labels)), np.ones(len(labels))
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    kept = [members[:: -(-len(members) * len(classes) // MOST_EXAMPLES)] for members in classes]
    weights = [np.full(len(k), len(m) / len(k)) for k, m in zip(kept, classes, strict=True)]
    return np.concatenate(kept), np.concatenate(weights) * MOST_EXAMPLES / len(labels)


def blended(features: FloatArray, weights: FloatArray) -> FloatArray:
    """Map features [nodes, classes, pieces] to class probabilities."""
    return softmax(_logits(features, weights.astype(np.float32)), axis=1)


def log_odds(probabilities: FloatArray) -> FloatArray:
    """Return smoothed logarithms that are about 0 for an even guess."""
    return np.log(probabilities * probabilities.shape[1] + SMOOTHING)


def _logits(features: FloatArray, weights: FloatArray) -> FloatArray:
    pieces = features.shape[2]
    return features @ weights[:pieces] + weights[pieces:]


def _derivatives(
    features: FloatArray, labels: IntArray, shares: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the cross-entropy, its gradient and its Hessian, end to end."""
    nodes, pieces = np.arange(len(labels)), features.shape[2]
    logs = log_softmax(_logits(features, weights), axis=1)
    p = np.exp(logs)
    mass = p * shares[:, None]
    centred = features - np.einsum("nc,ncp->np", p, features)[:, None]
    weighted = centred * mass[:, :, None]
    among_pieces = weighted.reshape(-1, pieces).T @ centred.reshape(-1, pieces)
    across, among_classes = weighted.sum(axis=0), np.diag(mass.sum(axis=0)) - mass.T @ p
    hessian = np.block([[among_pieces, across.T], [across, among_classes]])
    by_piece = -shares @ centred[nodes, labels]
    by_class = mass.sum(axis=0) - np.bincount(labels, shares, minlength=p.shape[1])
    return np.concatenate([[-shares @ logs[nodes, labels]], by_piece, by_class, hessian.ravel()])
