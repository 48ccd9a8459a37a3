"""The logistic regressions that the sites of `nodes` learn together."""

import numpy as np

from fedcore.arrays import Arrays
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.nodes import scorer
from fedcore.releases import LINEAR_WEIGHTS

SELF_TRAINING_EXCHANGES = 3


class Scorer(Learner):
    """One logistic regression for each set of examples: local steps, then the sites' average."""

    name = "scorer"

    def __init__(self, examples: list[scorer.Examples], exchanges: int) -> None:
        rows, targets = examples[0]
        zeros = np.zeros((len(examples), rows.shape[1], targets.shape[1]), np.float32)
        super().__init__(exchanges, first=zeros, previous=zeros, average=zeros)
        self.examples = examples
        self.local_steps = scorer.LOCAL_STEPS

    def step(self, group: Group) -> Update:
        start = scorer.look_ahead(self.state["average"], self.state["previous"])
        return Update({LINEAR_WEIGHTS: scorer.train_scorer(start, self.examples, self.local_steps)})

    def absorb(self, totals: Terms) -> None:
        previous = self.state["average"]
        average = totals.get(LINEAR_WEIGHTS, previous)
        first = self.state["first"] if self.steps else average
        self.state = {"first": first, "previous": previous, "average": average}

    def learned(self) -> Arrays:
        return {"scorer": self.state["average"]}


class SelfTraining(Scorer):
    """A logistic regression on labels and pseudo-labels."""

    name = "self-training"

    def __init__(self, examples: scorer.Examples) -> None:
        super().__init__([examples], SELF_TRAINING_EXCHANGES)
        self.local_steps = scorer.SELF_TRAINING_STEPS

    def learned(self) -> Arrays:
        """Keep the first average too: it is near each class's mean row, and overfits least."""
        return {"self_trained": np.concatenate([self.state["first"], self.state["average"]])}
