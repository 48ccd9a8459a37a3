"""What the sites of `nodes` learn together, besides the blend."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from torch import Tensor, nn

from fedcore.arrays import Arrays, FloatArray, IntArray
from fedcore.data.forms import Split
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.measures import Measure
from fedcore.nodes import scorer
from fedcore.nodes.architecture import Schedule
from fedcore.nodes.classifier import predictor
from fedcore.nodes.graph import Graph
from fedcore.nodes.metrics import fit_measures
from fedcore.nodes.trainer import Trainer
from fedcore.releases import LINEAR_WEIGHTS, NETWORK_WEIGHTS, VALIDATION_GAIN, Release
from fedcore.weights import flat_weights, load_flat_weights, module_state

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


class GraphNetwork(Learner):
    """Eq. 12 to 14 of GFL-SAR. It keeps the average that does best on validation nodes.

    Each site says how much better an average does than the best so far. So the two are compared on
    the same sites, whoever was away. The last average needs a step of its own for that.
    """

    name = "network"

    def __init__(
        self,
        network: nn.Module,
        graph: Graph,
        targets: FloatArray,
        labels: IntArray,
        split: IntArray,
        schedule: Schedule,
        rounds: int,
        proximal_mu: float = 0,
    ) -> None:
        start = flat_weights(network)
        super().__init__(rounds + 1, average=start, best=start, best_round=np.array(0))
        self.network = network
        self.graph = graph
        self.labels = labels
        self.split = split
        self.trainer = Trainer(network, graph, targets, schedule, proximal_mu)
        self._right: dict[int, int] = {}  # by round: the validation nodes that its average gets

    @property
    def best_round(self) -> int:
        return int(self.state["best_round"])

    def step(self, group: Group) -> Update:
        if self.best_round and self.best_round not in self._right:
            self._evaluate("best", self.best_round)
        metrics = fit_measures(self._evaluate("average", self.steps), self.labels, self.split)
        gain = self._right[self.steps] - self._right[self.best_round] if self.best_round else 0
        terms: dict[Release, FloatArray] = {VALIDATION_GAIN: np.array([gain])}
        if self.steps + 1 == self.most_steps:
            return Update(terms, metrics)
        if examples := np.count_nonzero(self.split == Split.TRAIN):
            metrics["loss"] = Measure(self.trainer.train().item(), int(examples))
        terms[NETWORK_WEIGHTS] = flat_weights(self.network)
        return Update(terms, metrics, round=self.steps + 1)

    def absorb(self, totals: Terms) -> None:
        if totals[VALIDATION_GAIN][0] >= 0:
            self.state |= {"best": self.state["average"], "best_round": np.array(self.steps)}
        self.state["average"] = totals.get(NETWORK_WEIGHTS, self.state["average"])

    def learned(self) -> Arrays:
        load_flat_weights(self.network, self.state["best"])
        return module_state(self.network, "network.")

    @cached_property
    def _predict(self) -> Callable[[], Tensor]:
        return predictor(self.network, self.graph, len(self.labels))

    def _evaluate(self, weights: str, round: int) -> FloatArray:
        load_flat_weights(self.network, self.state[weights])
        probabilities = self._predict().numpy(force=True)
        right = probabilities.argmax(axis=1) == self.labels
        self._right[round] = int(right[self.split == Split.VAL].sum())
        return probabilities
