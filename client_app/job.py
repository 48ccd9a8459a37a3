"""What a task's code at a site is handed, and what it hands back.

A job deals in plain numbers. Encryption, routing and checkpoints happen around it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

import torch
from scipy.sparse import csr_array

from client_app.shelf import Shelf
from fedcore.arrays import Arrays, FloatArray
from fedcore.data.forms import Encoded, GraphPart, GraphSet
from fedcore.data.schema import Schema
from fedcore.measures import Measure
from fedcore.settings import Settings

Data = TypeVar("Data", GraphSet, GraphPart)


@dataclass(frozen=True)
class Setup(Generic[Data]):
    """Everything that stays the same at a site throughout a run."""

    name: str
    data: Data
    schema: Schema
    features: Encoded
    schema_peers: int  # how many sites have this schema, this one included
    # The sum over all sites of each count in `data.counts()`, and the number of `sites`.
    federation: dict[str, int]
    settings: Settings
    device: torch.device
    folder: Path  # where the site's results go
    shelf: Shelf
    warn: Callable[[str], None]  # writes to the site's own log

    @property
    def common_schema(self) -> bool:
        """Whether all sites have this schema, so that layers which depend on it can be shared."""
        return self.schema_peers == self.federation["sites"]


class Addend(NamedTuple):
    """A site's term in a sum over its group. Sites agree on shape, `limit` and `step`."""

    values: FloatArray
    limit: float  # no site's value is larger than this in magnitude
    step: float  # values are rounded to multiples of this; 1 sums integers exactly


class NeighborRows(NamedTuple):
    """A site's terms in a neighbor sum. Sites agree on the width and on all but `values`."""

    values: FloatArray | csr_array  # [own nodes + far ends, width]: what it adds to each node
    # No total is larger in magnitude than `limit`, the sum of all sites' `own_limit`.
    limit: float
    own_limit: float
    step: float
    signed: bool
    # Send own nodes' rows out to the adjacent sites, and not far ends' rows in to their owners.
    relay: bool = False


@dataclass(frozen=True)
class Inbox:
    """What the federation has for a site at the start of a step."""

    round: int = 0
    wants_embedding: bool = False
    # The group's latest weighted average, unless the site has already been handed it.
    weights: FloatArray | None = None
    # The group's sum of the last step's addends.
    total: FloatArray | None = None
    # [own nodes + far ends, width]: what the *other* sites added to the rows that this site is
    # owed. Those are its own nodes or, after a relay, its far ends. Sparse if the
    # site's own rows were.
    neighbors: FloatArray | csr_array | None = None
    # The sites in this step's group, and this one's share of their training data.
    group_size: int = 1
    share: float = 1


@dataclass(frozen=True)
class Outbox:
    """What a step sends. The coordinator reads the first three, and only adds the rest."""

    metrics: dict[str, Measure] = field(default_factory=dict)
    # Added over sites and logged where not zero; the key is a phrase such as "flagged graphs".
    counts: dict[str, int] = field(default_factory=dict)
    embedding: FloatArray | None = None
    weights: FloatArray | None = None  # flat, and within +-16
    addend: Addend | None = None
    neighbors: NeighborRows | None = None


class Job(Protocol):
    """A task at one site, built from a `Setup`.

    It has one method `(Inbox) -> Outbox` for each step name in its task's phases. PyTorch's
    generator is seeded from (seed, site name, step) before each call.
    """

    def state(self) -> Arrays:
        """Return all that steps have changed. It is checkpointed after each, so keep it small."""

    def restore(self, state: Arrays) -> None:
        """Make a newly built job the one that returned `state`."""
