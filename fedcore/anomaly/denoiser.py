"""The denoiser: a linear layer that recovers a short summary of a graph from its blurred views.

It gets good at graphs like those it trained on, at any site of the group, so a large error marks
a graph that none of them would find familiar. Its weights are trained and averaged like the
network's. That is how a site gains from others' graphs while every profile stays at home.
"""

import numpy as np

from fedcore.anomaly.sketches import fixed_draws
from fedcore.anomaly.views import VIEWS, Views
from fedcore.arrays import FloatArray

# The views that it reads, and how loudly.
INPUTS = {"size": 0.3, "degrees": 1.0, "walks": 0.4, "patterns": 1.0, "attributes": 0.5}
WIDTH = sum(VIEWS[name].width for name in INPUTS)
SUMMARY = 16
STEPS = 5
BATCH = 32
LEARNING_RATE = 0.5
MOMENTUM = 0.9
# The length of the noise, beside an input's length of 1. It limits what is learned of any single
# graph, and takes the updates out of the span of a site's graphs, which would give them away.
NOISE = 1.6


def denoiser_inputs(views: Views) -> FloatArray:
    """Return unit vectors [graphs, WIDTH], with zeros for a view that the data lacks."""
    graphs = len(views["size"])
    inputs = np.hstack(
        [
            gain * views.get(name, np.zeros((graphs, VIEWS[name].width), np.float32))
            for name, gain in INPUTS.items()
        ]
    )
    return inputs / np.linalg.norm(inputs, axis=1, keepdims=True)


def untrained_weights() -> FloatArray:
    return np.zeros((WIDTH, SUMMARY), np.float32)


def denoising_round(
    weights: FloatArray, inputs: FloatArray, random: np.random.Generator
) -> FloatArray:
    """Return the weights after a round's steps of gradient descent on the squared error."""
    velocity = np.zeros_like(weights)
    for batch in random.integers(len(inputs), size=(STEPS, BATCH)):
        clean = inputs[batch]
        noisy = clean + random.standard_normal(clean.shape, np.float32) * (NOISE / WIDTH**0.5)
        velocity = MOMENTUM * velocity + noisy.T @ (noisy @ weights - _summary(clean)) / BATCH
        weights = weights - LEARNING_RATE * velocity
    return weights


def denoising_errors(weights: FloatArray, inputs: FloatArray) -> FloatArray:
    """Return [graphs]: how far the layer misses each summary, even without noise."""
    return np.linalg.norm(inputs @ weights - _summary(inputs), axis=1)


def _summary(inputs: FloatArray) -> FloatArray:
    return inputs @ fixed_draws("summary", WIDTH, SUMMARY)
