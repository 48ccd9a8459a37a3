"""The classifier's shape and training, as plain values that need no PyTorch."""

from dataclasses import dataclass
from typing import Literal

Neighbors = Literal["scores", "none", "labels", "features-1hop", "features-2hop"]
SCORE_SUMS = ("scores", "labels")
FEATURE_SUMS = ("features-1hop", "features-2hop")
LEAKY_SLOPE = 0.2


@dataclass(frozen=True)
class Architecture:
    """See `ClassifierSettings` for what each value means."""

    network: Literal["gfl-sar", "gcn"]
    hidden: int
    heads: int
    cycles: int
    sia: bool
    arr: bool
    dropout: float


@dataclass(frozen=True)
class Schedule:
    """See `ClassifierSettings` for what each value means."""

    optimizer: Literal["sgd", "adam"]
    learning_rate: float
    weight_decay: float
    local_steps: int
