"""The `network.*` keys: FedCIGAR's network and its training."""

from typing import Literal

from pydantic import Field

from fedcore.anomaly.architecture import Architecture, Schedule
from fedcore.settings.section import Section

ANOMALY_ROUNDS = 20


class NetworkSettings(Section):
    """The `network.*` keys."""

    hidden: int = Field(32, ge=1, le=1024)
    """The width of every layer."""
    encoder_layers: int = Field(2, ge=1, le=32)
    """Graph convolutions in each of the two encoders."""
    decoder_layers: int = Field(1, ge=1, le=32)
    """Graph convolutions in each of the two decoders."""
    activation: Literal["tanh", "sigmoid"] = "tanh"
    """What follows each convolution."""
    batch_norm: bool = False
    """Whether each layer ends in BatchNorm, whose statistics stay at the site."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The share of each layer's outputs that training drops."""
    structure: bool = True
    """Whether the network reads the structure encoding. `false` is the paper's w/o Struct."""
    degree_bins: int = Field(16, ge=1, le=1024)
    """The width of the one-hot degree in the structure encoding."""
    walk_steps: int = Field(16, ge=1, le=256)
    """The longest random walk in the structure encoding."""
    density_prior: bool = True
    """Whether the edge decoder starts from each graph's density, or from even odds as published."""
    gate: Literal["balanced", "paper", "none"] = "balanced"
    """A gate whose weights average 1, Eq. 7 as published, or the paper's w/o Gate."""
    gate_layers: int = Field(2, ge=2, le=32)
    """Graph convolutions in the gate."""
    tau: float = Field(1.0, gt=0)
    """The gate's temperature."""
    alpha: float = Field(0.5, ge=0, le=1)
    """The share of the loss that is for features; the rest is for edges."""
    beta: float = Field(0.5, ge=0)
    """The weight of the errors' deviation beside their mean."""
    exact_nodes: int = Field(256, ge=64)
    """In larger graphs, the pair loss and the walk encoding are estimated."""
    masking: bool = True
    """Whether a masked decoder also guesses each number of a node or an edge from its context."""

    learning_rate: float = Field(0.005, gt=0)
    """Adam's step size."""
    noise: float = Field(600, ge=0)
    """Hides single graphs in shared weights: so many learning rates, over the site's graphs."""
    epochs: int = Field(4, ge=1)
    """Passes over a site's training graphs in a round, unless `max-steps` ends it first."""
    max_steps: int | None = Field(4, ge=1)
    """The most batches that a site trains on in a round; `null` for no limit."""
    tolerance: float | None = Field(0.04, ge=0, le=1)
    """After a round that lowers the loss by less than this share, a site that has no numbers to
    mask takes one step a round; `null` for never."""
    batch_graphs: int = Field(32, ge=1)
    """The most graphs in a batch."""
    batch_nodes: int | None = Field(2048, ge=1)
    """A batch takes no further graph once it has this many nodes; `null` for no limit."""

    def architecture(self) -> Architecture:
        return Architecture(**self._values_for(Architecture))

    def schedule(self) -> Schedule:
        return Schedule(**self._values_for(Schedule))
