"""The plain arguments of FedCIGAR's network and training. `network.*` settings explain each."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Architecture:
    """All that, with the weights, determines a graph's errors and its score."""

    hidden: int
    encoder_layers: int
    decoder_layers: int
    activation: Literal["tanh", "sigmoid"]
    batch_norm: bool
    dropout: float
    structure: bool
    degree_bins: int
    walk_steps: int
    density_prior: bool
    gate: Literal["balanced", "paper", "none"]
    gate_layers: int
    tau: float
    alpha: float
    beta: float
    exact_nodes: int
    masking: bool

    @property
    def structure_width(self) -> int:
        """The number of columns of S."""
        return self.degree_bins + self.walk_steps


@dataclass(frozen=True)
class Schedule:
    """What a site does in one round."""

    learning_rate: float
    epochs: int
    max_steps: int | None
    tolerance: float | None
    batch_graphs: int
    batch_nodes: int | None
