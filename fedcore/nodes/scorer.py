"""Logistic regressions on nodes' rows. They are convex, so a few exchanges train them.

Under score sums theirs are the scores that leave a site: nodes are dealt into folds, and one
model learns from each. They ignore edges, so no label reaches a score through a neighbor.
A further one is self-trained on all labels and the blend's pseudo-labels. Its scores never leave.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from scipy.special import softmax
from torch import Tensor

from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data.forms import Encoded
from fedcore.layers import SparseMatrix
from fedcore.nodes.graph import divide_rows, placed, side_by_side
from fedcore.nodes.sampling import thinned

FOLDS = 4
NO_FOLD = -1
RANDOM_UNITS = 64
# Lower counts are withheld, or another site could look up whether a guessed rare value occurs.
FEWEST_COUNTED = 3
LOCAL_STEPS = 15
SELF_TRAINING_STEPS = 25
MOST_LABELLED_ROWS = 2**15
MOST_SELF_TRAINING_ROWS = 8192
LEARNING_RATE = 12.0
WEIGHT_DECAY = 1e-4
MOMENTUM = 0.7
POWER_ITERATIONS = 4
BIAS_INPUT = 0.25
LARGEST_WEIGHT = 16


class Examples(NamedTuple):
    rows: csr_array  # from `scorer_inputs`
    targets: FloatArray  # [rows, classes]: each row's label or guess, times its share of the loss


def deal_folds(nodes: int, seed: int) -> IntArray:
    """Return each node's fold. Neither its label nor whether it has one has a say in it."""
    return np.random.default_rng(seed).integers(FOLDS, size=nodes, dtype=np.int8)


def halve(trains: BoolArray, seed: int) -> IntArray:
    """Deal only the training nodes, into two folds. The others get `NO_FOLD`."""
    rng = np.random.default_rng(seed)
    folds = np.full(len(trains), NO_FOLD, np.int8)
    members = rng.permutation(np.flatnonzero(trains))
    folds[members] = (np.arange(len(members)) + rng.integers(2)) % 2
    return folds


def draw_projection(columns: int, seed: int) -> FloatArray:
    """Return fixed random units [columns + 1, units], which let a linear model follow curves."""
    shape = (columns + 1, RANDOM_UNITS if columns else 0)
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def column_counts(features: Encoded) -> IntArray:
    """Return how many of the site's nodes have each discrete feature, or 0 if very few do."""
    counts = np.bincount(features.discrete.indices, minlength=features.discrete.shape[1])
    return np.where(counts >= FEWEST_COUNTED, counts, 0)


def rarity(counts: FloatArray, nodes: float, sites: int) -> FloatArray:
    """Return each discrete feature's inverse document frequency over the whole federation."""
    # About one node a site goes uncounted.
    return np.log1p(nodes / (counts + sites)).astype(np.float32)


def scorer_inputs(features: Encoded, rarity: FloatArray, projection: FloatArray) -> csr_array:
    """Return rows whose blocks have about unit length, so that one step size suits any data."""
    discrete, continuous = features.discrete @ diags_array(rarity), features.continuous
    lengths = np.sqrt(discrete.multiply(discrete).sum(axis=1))
    continuous = continuous / np.sqrt(max(continuous.shape[1], 1))
    curves = np.cos(continuous @ projection[1:] + np.pi * projection[0]) * np.sqrt(2 / RANDOM_UNITS)
    bias = np.full((len(lengths), 1), BIAS_INPUT)
    return side_by_side(divide_rows(discrete, lengths), continuous / 2, curves, bias)


class Regression:
    """Gradient descent on one set of examples, on the site's device."""

    def __init__(self, examples: Examples, device: torch.device) -> None:
        rows, targets = examples
        self.rate = min(LEARNING_RATE, 2 / _curvature(rows)) if len(targets) else 0
        self.rows = placed(rows, device)
        self.targets = torch.as_tensor(targets, dtype=torch.float32, device=device)

    def descend(self, start: FloatArray, steps: int) -> Tensor:
        """Return the weights [width, classes] that lie so many `steps` from `start`."""
        weights, shares = self.targets.new_tensor(start), self.targets.sum(dim=1, keepdim=True)
        # Written out, since autograd's bookkeeping would take longer than these small products.
        rows, columns = _products(self.rows)
        for _ in range(steps if len(shares) else 0):
            errors = (rows(weights).T.softmax(dim=0).T * shares).sub_(self.targets)
            weights.mul_(1 - self.rate * WEIGHT_DECAY).sub_(columns(errors), alpha=self.rate)
        return weights.clamp_(-LARGEST_WEIGHT, LARGEST_WEIGHT)


def labelled_sample(one_hot: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the nodes that a model learns from, and their targets, which add up to 1."""
    targets = thinned(one_hot, MOST_LABELLED_ROWS)
    chosen = np.flatnonzero(targets.any(axis=1))
    return chosen, targets[chosen] / max(targets.sum(), 1)


def self_training_sample(
    targets: FloatArray, trains: BoolArray, seed: int
) -> tuple[IntArray, FloatArray]:
    """Return the nodes that self-training learns from, and their targets.

    A large site samples labelled and other nodes apart, so that few labels keep their share.
    """
    random, kept = np.random.default_rng(seed), np.zeros_like(targets)
    for kind in filter(np.any, (trains, ~trains)):
        sample = random.permutation(np.flatnonzero(kind))[:MOST_SELF_TRAINING_ROWS]
        kept[sample] = targets[sample] * (np.count_nonzero(kind) / len(sample))
    chosen = np.flatnonzero(kept.any(axis=1))
    return chosen, kept[chosen] / kept[chosen].sum()


def look_ahead(average: FloatArray, previous: FloatArray) -> FloatArray:
    """Nesterov's momentum on the federation's averages, which makes a few exchanges enough."""
    return average + MOMENTUM * (average - previous)


def class_scores(weights: FloatArray, x: csr_array) -> FloatArray:
    """Return each model's class probabilities: [nodes, models, classes]."""
    return softmax(np.stack([x @ model for model in weights], axis=1), axis=2)


def _products(x: Tensor | SparseMatrix) -> list[Callable[[Tensor], Tensor]]:
    """Return the products with `x` and with its transpose."""
    return [x.matmul, x.T.matmul] if isinstance(x, Tensor) else [x.rows.times, x.columns.times]


def _curvature(rows: csr_array) -> float:
    """Estimate the top eigenvalue of X^T X / n. Steps much longer than its inverse oscillate."""
    vector = np.ones(rows.shape[0], np.float32)
    for _ in range(POWER_ITERATIONS):
        vector = rows @ (vector / np.linalg.norm(vector) @ rows)
    return float(np.linalg.norm(vector)) / rows.shape[0]
