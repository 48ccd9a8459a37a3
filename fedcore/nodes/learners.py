"""The logistic regressions that the sites of `nodes` learn together."""

import numpy as np
import torch

from fedcore.arrays import Arrays, BoolArray, FloatArray
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.nodes import scorer
from fedcore.releases import LINEAR_WEIGHTS

SELF_TRAINING_EXCHANGES = 3


class Scorer(Learner):
    """One logistic regression for each set of examples: local steps, then the sites' average.

    Columns that are not `used` at any site keep the weight 0, and are not sent.
    """

    name = "scorer"

    def __init__(
        self,
        examples: list[scorer.Examples],
        exchanges: int,
        device: torch.device,
        used: BoolArray | None = None,
    ) -> None:
        rows, targets = examples[0]
        self.used = np.ones(rows.shape[1], bool) if used is None else used
        zeros = np.zeros((len(examples), self.used.sum(), targets.shape[1]), np.float32)
        super().__init__(exchanges, previous=zeros, average=zeros)
        self.regressions = [
            scorer.Regression(each._replace(rows=each.rows[:, self.used]), device)
            for each in examples
        ]
        self.local_steps = scorer.LOCAL_STEPS

    def step(self, group: Group) -> Update:
        starts = scorer.look_ahead(self.state["average"], self.state["previous"])
        pairs = zip(self.regressions, starts, strict=True)
        trained = torch.stack([each.descend(start, self.local_steps) for each, start in pairs])
        return Update({LINEAR_WEIGHTS: trained.numpy(force=True)})

    def absorb(self, totals: Terms) -> None:
        previous = self.state["average"]
        self.state |= {"previous": previous, "average": totals.get(LINEAR_WEIGHTS, previous)}

    def learned(self) -> Arrays:
        return {"scorer": widened(self.state["average"], self.used)}


class SelfTraining(Scorer):
    """A logistic regression on labels and pseudo-labels."""

    name = "self-training"

    def __init__(self, examples: scorer.Examples, device: torch.device, used: BoolArray) -> None:
        super().__init__([examples], SELF_TRAINING_EXCHANGES, device, used)
        self.local_steps = scorer.SELF_TRAINING_STEPS

    def absorb(self, totals: Terms) -> None:
        super().absorb(totals)
        self.state.setdefault("first", self.state["average"])

    def learned(self) -> Arrays:
        """Keep the first average too: it is near each class's mean row, and overfits least."""
        both = np.concatenate([self.state["first"], self.state["average"]])
        return {"self_trained": widened(both, self.used)}


def widened(weights: FloatArray, used: BoolArray) -> FloatArray:
    """Put zeros into `weights` [models, used columns, classes] for all other columns."""
    whole = np.zeros((len(weights), len(used), weights.shape[2]), weights.dtype)
    whole[:, used] = weights
    return whole
