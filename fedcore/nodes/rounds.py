"""The rounds in which sites train a graph network together (Eq. 12 to 14 of GFL-SAR)."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from torch import Tensor

from fedcore.arrays import Arrays, FloatArray, under
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.measures import Measure
from fedcore.nodes.classifier import predictor
from fedcore.nodes.graph import Graph
from fedcore.nodes.labels import Labels
from fedcore.nodes.metrics import fit_measures, losses
from fedcore.nodes.trainer import Trainer
from fedcore.releases import NETWORK_WEIGHTS, VALIDATION_GAIN, Release
from fedcore.weights import flat_weights, load_flat_weights, module_state

# A loss counts as lower only by this share or more.
LEAST_GAIN = 0.02


class GraphNetwork(Learner):
    """It keeps the average that does best on validation nodes.

    With `patience` that is by their loss, and it stops after so many rounds without a better one.
    Without, it is by their accuracy. Each site says how much better an average does than the best
    so far, so the two are compared on the same sites, whoever was away. The last average needs a
    step of its own for that. Buffers, such as BatchNorm's, stay at the site.

    A site that trains in batches is judged on one of them, and gives the trainer `of_round`.
    """

    name = "network"

    def __init__(
        self,
        trainer: Trainer,
        graph: Graph,
        labels: Labels,
        rounds: int,
        of_round: Callable[[int], Trainer] | None = None,
    ) -> None:
        self.of_round = of_round
        self.network = trainer.network
        self.trainer = trainer
        self.graph = graph
        self.labels = labels
        super().__init__(rounds + 1, best_round=np.array(0))
        start = self._buffers() | {"weights": flat_weights(self.network)}
        for version in ("average", "best"):
            self._keep(version, start)
        self._keep("trained", self._buffers())
        self._merits: dict[int, float] = {}  # by round

    @property
    def best_round(self) -> int:
        return int(self.state["best_round"])

    @property
    def done(self) -> bool:
        patience = self.trainer.schedule.patience
        return super().done or (patience is not None and self.steps - self.best_round > patience)

    def step(self, group: Group) -> Update:
        if self.best_round and self.best_round not in self._merits:
            self._evaluate("best", self.best_round)
        metrics = fit_measures(self._evaluate("average", self.steps), self.labels)
        gain = self._merits[self.steps] - self._to_beat() if self.best_round else 0
        terms: dict[Release, FloatArray] = {VALIDATION_GAIN: np.array([gain])}
        if self.steps + 1 == self.most_steps:
            return Update(terms, metrics)
        if examples := np.count_nonzero(self.labels.trains):
            train = self.of_round(self.steps).eager_round if self.of_round else self.trainer.train
            metrics["loss"] = Measure(train().item(), int(examples))
        self._keep("trained", self._buffers())
        terms[NETWORK_WEIGHTS] = flat_weights(self.network)
        return Update(terms, metrics, round=self.steps + 1)

    def absorb(self, totals: Terms) -> None:
        if totals[VALIDATION_GAIN][0] >= 0:
            self._keep("best", under("average.", self.state))
            self.state["best_round"] = np.array(self.steps)
        weights = totals.get(NETWORK_WEIGHTS, self.state["average.weights"])
        self._keep("average", under("trained.", self.state) | {"weights": weights})

    def learned(self) -> Arrays:
        self._load("best")
        return module_state(self.network, "network.")

    @cached_property
    def _predict(self) -> Callable[[], Tensor]:
        return predictor(self.network, self.graph, len(self.labels.split))

    def _evaluate(self, version: str, round: int) -> FloatArray:
        self._load(version)
        probabilities, labels = self._predict().numpy(force=True), self.labels
        by_loss = self.trainer.schedule.patience is not None
        right = probabilities.argmax(axis=1) == labels.classes
        merits = -losses(probabilities, labels.classes) if by_loss else right
        self._merits[round] = float(merits[labels.validates].sum(dtype=np.float64))
        return probabilities

    def _to_beat(self) -> float:
        best = self._merits[self.best_round]
        return best if self.trainer.schedule.patience is None else best * (1 - LEAST_GAIN)

    def _buffers(self) -> Arrays:
        named = self.network.named_buffers()
        return {f"buffer.{name}": buffer.numpy(force=True).copy() for name, buffer in named}

    def _keep(self, version: str, arrays: Arrays) -> None:
        self.state |= {f"{version}.{name}": array for name, array in arrays.items()}

    def _load(self, version: str) -> None:
        load_flat_weights(self.network, self.state[f"{version}.weights"])
        for name, buffer in self.network.named_buffers():
            buffer.copy_(buffer.new_tensor(self.state[f"{version}.buffer.{name}"]))
