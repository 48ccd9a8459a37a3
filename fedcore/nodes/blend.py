"""Weigh the evidence: a logistic model with one weight a piece, and one bias a class.

Sites fit it together on validation nodes by Newton's method, one encrypted sum a step. Each sum
holds loss, gradient and Hessian at several step lengths, so the line search costs no exchange.
A weight may come out as zero or negative, which is what happens where neighbors differ.
"""

import numpy as np
from scipy.special import log_softmax, softmax

from fedcore.arrays import FloatArray, IntArray

STEP_LENGTHS = np.array([0, 0.125, 0.5, 1, 2])
# How strongly the weights are pulled towards the first guess.
PULL = 1.0
MOST_EXAMPLES = 4096
# The Hessian grows with the square of this.
MOST_CLASSES = 256
# No site's term is larger than this, since its examples and their evidence are bounded.
LARGEST_TERM = 2.0**22
# Added to probabilities before taking logarithms, as a share of an even guess.
SMOOTHING = 0.07


class Blend:
    """The best `weights` so far, and the `direction` in which the next sum looks for better."""

    def __init__(self, first_guess: FloatArray, classes: int) -> None:
        self.guess = np.concatenate([first_guess, np.zeros(classes)])
        self.weights = self.guess.copy()
        self.direction = np.zeros_like(self.guess)

    def terms(self, evidence: FloatArray, labels: IntArray) -> FloatArray:
        """Return this site's part of the next sum: [step lengths, numbers]."""
        stride = len(labels) // MOST_EXAMPLES + 1
        evidence, labels = evidence[::stride].astype(np.float64), labels[::stride]
        terms = [_derivatives(evidence, labels, weights) for weights in self._candidates()]
        return np.stack(terms).clip(-LARGEST_TERM, LARGEST_TERM)

    def improve(self, total: FloatArray) -> None:
        """Move to the best step length, and aim a Newton step from there."""
        size, candidates = len(self.weights), self._candidates()
        total = total.reshape(len(candidates), -1)
        penalties = PULL / 2 * np.square(candidates - self.guess).sum(axis=1)
        best = np.argmin(total[:, 0] + penalties)
        self.weights = candidates[best]
        gradient = total[best, 1 : size + 1] + PULL * (self.weights - self.guess)
        hessian = total[best, size + 1 :].reshape(size, size) + PULL * np.eye(size)
        self.direction = -np.linalg.solve(hessian, gradient)

    def _candidates(self) -> FloatArray:
        return self.weights + STEP_LENGTHS[:, None] * self.direction


def blended(evidence: FloatArray, weights: FloatArray) -> FloatArray:
    """Map evidence [nodes, classes, pieces] to class probabilities."""
    return softmax(_logits(evidence, weights.astype(np.float32)), axis=1)


def log_odds(probabilities: FloatArray) -> FloatArray:
    """Return smoothed logarithms that are about 0 for an even guess."""
    return np.log(probabilities * probabilities.shape[1] + SMOOTHING)


def _logits(evidence: FloatArray, weights: FloatArray) -> FloatArray:
    pieces = evidence.shape[2]
    return evidence @ weights[:pieces] + weights[pieces:]


def _derivatives(evidence: FloatArray, labels: IntArray, weights: FloatArray) -> FloatArray:
    """Return the cross-entropy, its gradient and its Hessian, end to end."""
    nodes, pieces = np.arange(len(labels)), evidence.shape[2]
    logs = log_softmax(_logits(evidence, weights), axis=1)
    p = np.exp(logs)
    centred = evidence - np.einsum("nc,ncp->np", p, evidence)[:, None]
    weighted = centred * p[:, :, None]
    among_pieces = weighted.reshape(-1, pieces).T @ centred.reshape(-1, pieces)
    across = weighted.sum(axis=0)
    hessian = np.block([[among_pieces, across.T], [across, np.diag(p.sum(axis=0)) - p.T @ p]])
    by_piece = -centred[nodes, labels].sum(axis=0)
    by_class = p.sum(axis=0) - np.bincount(labels, minlength=p.shape[1])
    return np.concatenate([[-logs[nodes, labels].sum()], by_piece, by_class, hessian.ravel()])
