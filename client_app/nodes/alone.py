"""A federation of one, in memory, with which a site finds out what it would have learned alone."""

import numpy as np
import torch

from fedcore.arrays import Arrays, FloatArray, IntArray
from fedcore.learner import Group, Learner
from fedcore.releases import Release
from fedcore.seeds import derive_seed


class Alone:
    """Answers a job as `Federation` does, with the site's own terms as the totals."""

    edges = None

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.learned: Arrays = {}

    async def fit(self, *learners: Learner) -> Learner:
        for learner in learners:
            torch.manual_seed(derive_seed(self.seed, learner.name))
            while not learner.done:
                learner.advance(learner.step(Group()).terms)
            self.learned |= learner.learned()
        return learners[0]

    async def sum(self, release: Release, values: FloatArray | IntArray) -> FloatArray:
        return values.astype(np.float64)
