"""A learner is state and a step. It knows no network, so it is tested without one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fedcore.arrays import Arrays, FloatArray
from fedcore.measures import Measure
from fedcore.releases import Release

# By release: what a site adds, or what all sites' terms came to.
Terms = Mapping[Release, FloatArray]


class Group(NamedTuple):
    """The sites that this one is summed with, itself included."""

    size: int = 1
    share: float = 1  # this site's, of their training examples
    wants_embedding: bool = False


class Update(NamedTuple):
    """What a step sends. The coordinator adds the terms, and reads the rest."""

    terms: Terms
    metrics: Mapping[str, Measure] = {}
    round: int = 0  # from 1, if this step is one of the run's rounds
    embedding: FloatArray | None = None


class Learner(ABC):
    """Fitted by the sites together: each takes a `step`, and all `absorb` the totals.

    A site that was away absorbs what it missed without having stepped. So `done` must follow from
    the totals alone, and be the same in all groups.
    """

    name: str

    def __init__(self, most_steps: int, **state: FloatArray) -> None:
        self.most_steps = most_steps
        self.steps = 0
        self.state: Arrays = dict(state)

    @property
    def done(self) -> bool:
        return self.steps >= self.most_steps

    @abstractmethod
    def step(self, group: Group) -> Update:
        """Work on the site's own data. PyTorch's generator is seeded for each step."""

    @abstractmethod
    def absorb(self, totals: Terms) -> None:
        """Take a step's totals. One is missing if too few added to it, or a later one follows."""

    def advance(self, totals: Terms) -> None:
        self.absorb(totals)
        self.steps += 1

    def learned(self) -> Arrays:
        """Return what the site's model keeps, under names that no other learner has."""
        return {f"{self.name}.{key}": array for key, array in self.state.items()}

    def state_dict(self) -> Arrays:
        """Return all that steps have changed. It is saved after each, so keep it small."""
        return self.state | {"steps": np.array(self.steps)}

    def load_state_dict(self, state: Arrays) -> None:
        self.state = {key: array for key, array in state.items() if key != "steps"}
        self.steps = int(state["steps"])
