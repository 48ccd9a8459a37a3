"""What the sites of `anomaly` learn together, one step a round."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fedcore.anomaly import motifs
from fedcore.anomaly.trainer import Trainer
from fedcore.anomaly.views import Views
from fedcore.arrays import Arrays, FloatArray, IntArray
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.measures import Measure
from fedcore.releases import AUTOENCODER, MOTIFS
from fedcore.weights import module_state

# Many times any update.
MOST_NOISE = 0.5
# Noise adds up over the rounds, and weights travel within fixed bounds.
LARGEST_WEIGHT = 8


class FedCigar(Learner):
    """Local steps on the `taught` graphs, then the cluster's average of the shared weights.

    Beside few other graphs, a site's update shows which it trained on. So a site adds noise to its
    update, sized by `noise` over its number of graphs and for half the sites to be away. It then
    takes the average update in the place of its own only as far as that stands out from the noise.

    Once a round gains less than the schedule's `tolerance`, later rounds take one step. A masked
    decoder learns slowly and for long, and so gets all its steps.
    """

    name = "network"

    def __init__(
        self,
        trainer: Trainer,
        taught: IntArray,
        rounds: int,
        proximal_mu: float,
        noise: float = 0,
        seed: int = 0,
    ) -> None:
        first = trainer.weights()
        super().__init__(rounds, average=first, start=first, trust=np.zeros(1), losses=np.zeros(0))
        self.trainer = trainer
        self.taught = taught
        self.proximal_mu = proximal_mu
        self.noise = noise
        self.seed = seed

    @property
    def has_settled(self) -> bool:
        losses, tolerance = self.state["losses"], self.trainer.schedule.tolerance
        if tolerance is None or self.trainer.graphs.masks:
            return False
        return bool((losses[1:] > (1 - tolerance) * losses[:-1]).any())

    def step(self, group: Group) -> Update:
        loss = self.trainer.train(self.taught, self.proximal_mu, 1 if self.has_settled else None)
        self.state["losses"] = np.append(self.state["losses"], loss)
        weights = self.trainer.weights()
        if self.noise:
            # In learning rates, of which a round's update is about two.
            own = self.noise / len(self.taught) / (group.size // 2) ** 0.5 if group.size > 1 else 0
            in_average = own * group.share * group.size**0.5
            self.state["trust"] = np.array([1 / (1 + (in_average / 2) ** 2)])
            deviation = min(own * self.trainer.schedule.learning_rate, MOST_NOISE)
            draws = np.random.default_rng([self.seed, self.steps, 1]).standard_normal(len(weights))
            weights += self.state["average"] - self.state["start"] + deviation * draws
            weights = weights.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
        measure = Measure(loss, examples=self.trainer.graphs_in_round)
        return Update({AUTOENCODER: weights}, {"loss": measure})

    def absorb(self, totals: Terms) -> None:
        if AUTOENCODER not in totals:
            return
        weights = average = totals[AUTOENCODER].astype(np.float32)
        if self.noise:
            own, together = (
                self.trainer.weights(),
                self.state["start"] + average - self.state["average"],
            )
            weights = (own + self.state["trust"] * (together - own)).astype(np.float32)
        self.trainer.load_weights(weights)
        self.state |= {"average": average, "start": weights}

    def learned(self) -> Arrays:
        return module_state(self.trainer.network, "network.")

    def state_dict(self) -> Arrays:
        return super().state_dict() | self.trainer.state()

    def load_state_dict(self, state: Arrays) -> None:
        super().load_state_dict({key: state[key] for key in (*self.state, "steps")})
        self.trainer.restore(state)


class Motifs(Learner):
    """Federated PCA, in groups that are large enough to hide a single graph.

    Of its `train` graphs, a site adds the `taught` ones. Unless it is `heard`, it adds noise alone.
    """

    name = "motifs"

    def __init__(
        self, views: Views, taught: IntArray, train: int, rounds: int, seed: int, *, heard: bool
    ) -> None:
        super().__init__(rounds)
        self.views = views
        self.taught = taught
        self.heard = heard
        self.train = train
        self.seed = seed

    @cached_property
    def inputs(self) -> FloatArray:
        return motifs.motif_inputs(self.views)[self.taught] * self.heard

    def suits(self, group: Group) -> bool:
        graphs = round(self.train / group.share)
        return group.size >= motifs.FEWEST_SITES and graphs >= motifs.FEWEST_GRAPHS

    def step(self, group: Group) -> Update:
        if not self.suits(group):
            return Update({})
        weights = self.state.get("weights", motifs.untrained_motifs())
        random = np.random.default_rng([self.seed, self.steps])
        fewest = MOTIFS.fewest_terms(group.size)
        return Update({MOTIFS: motifs.motif_round(weights, self.inputs, fewest, random)})

    def absorb(self, totals: Terms) -> None:
        if MOTIFS in totals:
            self.state["weights"] = totals[MOTIFS]


class ClientEmbedding(Learner):
    """Eq. 9, for the rounds in which the coordinator clusters the sites."""

    name = "embedding"

    def __init__(self, embed: Callable[[], FloatArray], rounds: int) -> None:
        super().__init__(rounds)
        self.embed = embed

    def step(self, group: Group) -> Update:
        return Update({}, embedding=self.embed() if group.wants_embedding else None)

    def absorb(self, totals: Terms) -> None:
        """The clusters are the coordinator's to keep."""
