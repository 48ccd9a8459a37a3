"""The one model that sites share under differential privacy: a logistic regression.

Each node's input depends on its own row and on noisy totals alone, so replacing one node's row and
label changes one term of each sum, and that by a bounded amount.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from fedcore.arrays import Arrays, FloatArray, IntArray
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.nodes.graph import divide_rows, side_by_side
from fedcore.releases import GRADIENT_STEPS, NOISY_GRADIENT, NOISY_HISTOGRAMS

# The histograms' bins are fixed: three to a doubling, from 2^-12 to 2^36, of either sign.
_POSITIVE = np.exp2(np.arange(-36, 109) / 3)
BORDERS = np.concatenate([-_POSITIVE[::-1], _POSITIVE])
WAVES = 6
LEARNING_RATE = 8
MOMENTUM = 0.8


class PrivateLinear(Learner):
    """The first step ranks each numeric column by a noisy histogram. The others descend.

    `numbers` are unscaled, with NaN for a blank, and `labels` is -1 for a node without one.
    `noise` is the deviation of the noise in the histograms' total.
    """

    name = "private"

    def __init__(
        self, discrete: csr_array, numbers: FloatArray, labels: IntArray, classes: int, noise: float
    ) -> None:
        super().__init__(1 + GRADIENT_STEPS)
        self.discrete = discrete
        self.numbers = numbers
        self.labels = labels
        self.classes = classes
        self.noise = noise
        self._rows: csr_array | None = None

    def step(self, group: Group) -> Update:
        if "ranks" not in self.state:
            return Update({NOISY_HISTOGRAMS: self.histograms()} if not self.steps else {})
        return Update({NOISY_GRADIENT: self.gradient()})

    def histograms(self) -> FloatArray:
        """Return each column's counts, then the classes'. A node's part has at most unit length."""
        bins = len(BORDERS) + 1
        counts = [np.bincount(_bins(c)[~np.isnan(c)], minlength=bins) for c in self.numbers.T]
        by_class = np.bincount(self.labels[self.labels >= 0], minlength=self.classes)
        return np.concatenate(
            [*(each * self._column_weight for each in counts), by_class * 0.5**0.5]
        )

    def gradient(self) -> FloatArray:
        """Return the sum of the labelled nodes' gradients, each of at most unit length."""
        labelled = np.flatnonzero(self.labels >= 0)
        if self._rows is None:
            self._rows = _inputs(
                self.state["ranks"], self.discrete[labelled], self.numbers[labelled]
            )
        errors = softmax(self._rows @ self._ahead() + self.state["bias"], axis=1)
        errors[np.arange(len(labelled)), self.labels[labelled]] -= 1
        errors /= np.maximum(np.linalg.norm(errors, axis=1, keepdims=True), 1)
        return self._rows.T @ errors

    def absorb(self, totals: Terms) -> None:
        if NOISY_HISTOGRAMS in totals:
            self._begin(totals[NOISY_HISTOGRAMS])
        elif NOISY_GRADIENT in totals:
            step = LEARNING_RATE * totals[NOISY_GRADIENT] / self.state["examples"]
            self.state |= {"previous": self.state["weights"], "weights": self._ahead() - step}

    def learned(self) -> Arrays:
        return {f"private.{k}": self.state[k] for k in ("ranks", "weights", "bias") if self.state}

    def _begin(self, total: FloatArray) -> None:
        counts, by_class = total[: -self.classes], total[-self.classes :] / 0.5**0.5
        counts = np.where(counts > 3 * self.noise, counts, 0).reshape(-1, len(BORDERS) + 1)
        below = counts.cumsum(axis=1) - counts / 2
        ranks = below / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
        by_class = np.maximum(by_class, self.noise)
        zeros = np.zeros((self.discrete.shape[1] + WAVES * len(ranks), self.classes))
        self.state = {
            "ranks": ranks,
            "examples": np.array(by_class.sum()),
            "bias": np.log(by_class / by_class.sum()),
            "weights": zeros,
            "previous": zeros,
        }

    def _ahead(self) -> FloatArray:
        weights = self.state["weights"]
        return weights + MOMENTUM * (weights - self.state["previous"])

    @property
    def _column_weight(self) -> float:
        return (2 * self.numbers.shape[1]) ** -0.5


def private_scores(learned: Arrays, discrete: csr_array, numbers: FloatArray) -> FloatArray:
    """Return class probabilities [nodes, classes]."""
    rows = _inputs(learned["private.ranks"], discrete, numbers)
    return softmax(rows @ learned["private.weights"] + learned["private.bias"], axis=1)


def _inputs(ranks: FloatArray, discrete: csr_array, numbers: FloatArray) -> csr_array:
    """Return rows of at most unit length. Cosines of a rank let a linear model follow any curve."""
    ranked = ranks[np.arange(len(ranks)), _bins(numbers)]
    waves = np.arange(1, WAVES + 1)
    curves = np.cos(np.pi * ranked[:, :, None] * waves) / waves * ~np.isnan(numbers)[:, :, None]
    rows = side_by_side(
        _unit(discrete), _unit(csr_array(curves.reshape(len(numbers), WAVES * len(ranks))))
    )
    return _unit(rows)


def _unit(rows: csr_array) -> csr_array:
    return divide_rows(rows, np.sqrt(rows.multiply(rows).sum(axis=1)))


def _bins(values: FloatArray) -> IntArray:
    return np.searchsorted(BORDERS, values)
