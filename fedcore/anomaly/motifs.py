"""The motifs: a linear autoencoder that rebuilds a graph's views from a few common directions.

It gets good at graphs like those it trained on, at any site of the cluster, so a large error marks
a graph that none of them would find familiar. Its weights are trained and averaged like the
network's. That is how a site gains from others' graphs while every profile stays at home.

Training is the noisy power method (Hardt and Price, 2014). Its step is linear in the graphs, so
the average of the sites' steps is the step on all their graphs.
"""

import numpy as np
from scipy.linalg import polar

from fedcore.anomaly.sketches import fixed_draws
from fedcore.anomaly.views import VIEWS, Views
from fedcore.arrays import FloatArray

# The views that it reads, and how loudly.
INPUTS = {"shapes": 1.0, "walks": 0.7, "patterns": 1.4, "attributes": 0.5}
WIDTH = sum(VIEWS[name].width for name in INPUTS)
# So few directions can hold only what many graphs have in common.
DIRECTIONS = 8
BATCH = 1024
LEARNING_RATE = 0.2
# The deviation of the noise in the sum of the other sites' steps, in which one graph's part has a
# length of at most 1. It drowns most of what a single graph has to itself.
NOISE = 0.1
# In a smaller group, the motifs would be those of single graphs, or of the one other site.
FEWEST_GRAPHS, FEWEST_SITES = 100, 3
# Weights travel in fixed point. This lifts the weakest motif well above their rounding.
GAIN = 8


def motif_inputs(views: Views) -> FloatArray:
    """Return unit vectors [graphs, WIDTH], with zeros for a view that the data lacks."""
    graphs = len(next(iter(views.values())))
    inputs = np.hstack(
        [
            loudness * views.get(name, np.zeros((graphs, VIEWS[name].width), np.float32))
            for name, loudness in INPUTS.items()
        ]
    )
    return inputs / np.linalg.norm(inputs, axis=1, keepdims=True)


def untrained_motifs() -> FloatArray:
    """Return weights [WIDTH, DIRECTIONS] so small that the first step outweighs them."""
    return fixed_draws("motifs", WIDTH, DIRECTIONS) * np.float32(1e-4)


def motif_round(
    weights: FloatArray, inputs: FloatArray, sites: int, random: np.random.Generator
) -> FloatArray:
    """Move one of `sites`' weights towards X^T X Q / n, where Q is their orthonormal basis."""
    batch = inputs[random.permutation(len(inputs))[:BATCH]]
    noise = NOISE / (sites - 1) ** 0.5 * random.standard_normal(weights.shape, np.float32)
    step = (batch.T @ (batch @ _basis(weights)) + noise) * (GAIN / len(batch))
    return weights + LEARNING_RATE * (step - weights)


def motif_errors(weights: FloatArray, inputs: FloatArray) -> FloatArray:
    """Return [graphs]: the length of what the motifs leave of each input, x - x Q Q^T."""
    basis = _basis(weights)
    return np.linalg.norm(inputs - inputs @ basis @ basis.T, axis=1)


def _basis(weights: FloatArray) -> FloatArray:
    """The nearest orthonormal columns, which unlike QR's or SVD's never flip between rounds."""
    return polar(weights)[0]
