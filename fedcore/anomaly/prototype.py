"""The prototype: one linear unit that learns to answer 1 for a normal graph's views.

It is how a site gains from graphs that only other sites hold, while its profile stays at home.
Its weights are trained and averaged like the network's, and it cannot rebuild a view.
"""

from dataclasses import dataclass, field

import numpy as np

from fedcore.anomaly.sketches import Hashes
from fedcore.anomaly.views import VIEWS, Views
from fedcore.arrays import FloatArray

# The views that it reads, and how loudly.
INPUTS = {"size": 0.5, "degrees": 1.0, "walks": 0.7, "patterns": 1.0, "attributes": 0.7}
WIDTH = sum(VIEWS[name].width for name in INPUTS)
FOLDS = 4
STEPS = 8
BATCH = 32
LEARNING_RATE = 0.5
MOMENTUM = 0.9
# Noise as long as the input itself keeps the unit from learning single graphs by heart, and takes
# its updates out of the span of the site's graphs, which would otherwise give them away.
NOISE = 1.0


def prototype_inputs(views: Views) -> FloatArray:
    """Return unit vectors [graphs, WIDTH], with zeros for a view that the data lacks."""
    graphs = len(views["size"])
    inputs = np.hstack(
        [
            gain * views.get(name, np.zeros((graphs, VIEWS[name].width), np.float32))
            for name, gain in INPUTS.items()
        ]
    )
    return inputs / np.linalg.norm(inputs, axis=1, keepdims=True)


@dataclass
class Prototype:
    """One copy of the unit for each fold, which never trains on that fold and alone scores it.

    A graph's digest decides its fold, so no graph, old or new, meets a copy that has seen it.
    """

    weights: FloatArray = field(default_factory=lambda: np.zeros((WIDTH, FOLDS), np.float32))

    def train(self, inputs: FloatArray, digests: Hashes, random: np.random.Generator) -> None:
        """Take a round's steps of gradient descent on the squared distance of the answer from 1."""
        others = (digests % FOLDS)[:, None] != np.arange(FOLDS)
        velocity = np.zeros_like(self.weights)
        for batch in random.integers(len(inputs), size=(STEPS, BATCH)):
            noise = random.standard_normal((BATCH, WIDTH), np.float32)
            noisy = inputs[batch] + noise * (NOISE / WIDTH**0.5)
            errors = (noisy @ self.weights - 1) * others[batch]
            velocity = MOMENTUM * velocity + noisy.T @ errors / BATCH
            self.weights = self.weights - LEARNING_RATE * velocity

    def novelty(self, inputs: FloatArray, digests: Hashes) -> FloatArray:
        """Return how far each graph's answer falls short of 1."""
        answers = inputs @ self.weights
        return 1 - answers[np.arange(len(inputs)), digests % FOLDS]
