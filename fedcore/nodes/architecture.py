"""The classifier's shape and training, as plain values that need no PyTorch."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Neighbors = Literal["scores", "none", "labels", "features-1hop", "features-2hop"]
SCORE_SUMS = ("scores", "labels")
FEATURE_SUMS = ("features-1hop", "features-2hop")
BUILT_IN = ("gfl-sar", "gcn", "none")
LEAKY_SLOPE = 0.2


class Inputs(NamedTuple):
    """What a network is built to read."""

    width: int
    summed: bool = False  # whether `x` is already a mean over each node's neighbors at all sites
    directed: bool = False
    edge_dim: int = 0


@dataclass(frozen=True)
class Architecture:
    """See `ClassifierSettings` for what each value means."""

    network: str
    hidden: int
    heads: int
    cycles: int
    sia: bool
    arr: bool
    dropout: float
    own_row: bool = False
    edge_columns: bool = False
    most_columns: int | None = None
    batch_nodes: int | None = None


@dataclass(frozen=True)
class Schedule:
    """See `ClassifierSettings` for what each value means."""

    optimizer: Literal["sgd", "adam"]
    learning_rate: float
    weight_decay: float
    local_steps: int
    patience: int | None = None
