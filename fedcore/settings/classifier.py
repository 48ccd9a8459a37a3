"""The `classifier.*` keys: the node classifier and its training."""

from typing import Literal, Self

from pydantic import Field, model_validator

from fedcore.nodes.architecture import Architecture, Schedule
from fedcore.settings.section import Section

NODES_ROUNDS = 15


class ClassifierSettings(Section):
    """The `classifier.*` keys."""

    network: Literal["gfl-sar", "gcn"] = "gfl-sar"
    """GFL-SAR, or a two-layer GCN, which on feature sums is FedGCN."""
    hidden: int = Field(16, ge=2, le=1024)
    """The GCN's width. GFL-SAR's branches are twice as wide until their last layer."""
    heads: int = Field(4, ge=1, le=64)
    """Attention heads in ARR."""
    cycles: int = Field(3, ge=0, le=32)
    """How often each branch applies its middle layer. 1 ablates the cycles."""
    sia: bool = True
    """Whether GFL-SAR has its convolution branch."""
    arr: bool = True
    """Whether GFL-SAR has its attention branch."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """The share of each layer's outputs that training drops."""

    optimizer: Literal["sgd", "adam"] = "adam"
    """What takes the local steps. It starts afresh in each round."""
    learning_rate: float = Field(0.01, gt=0)
    """The optimiser's step size."""
    weight_decay: float = Field(5e-4, ge=0)
    """The L2 penalty."""
    local_steps: int = Field(3, ge=1)
    """Full-batch steps that a site takes in a round."""

    blend: bool = True
    """Whether GFL-SAR is blended with linear models. Score sums are blended regardless."""
    scorer_steps: int = Field(7, ge=1)
    """Exchanges that train the linear models whose scores travel."""
    hops: int = Field(6, ge=1, le=32)
    """How far the linear models' scores travel. Under score sums each hop is an exchange."""

    @model_validator(mode="after")
    def _check_branches(self) -> Self:
        if self.network == "gfl-sar" and not (self.sia or self.arr):
            raise ValueError("GFL-SAR needs a branch: leave sia or arr on")
        if self.network == "gfl-sar" and self.arr and 2 * self.hidden % self.heads:
            raise ValueError("heads must divide 2 x hidden")
        return self

    def architecture(self) -> Architecture:
        return Architecture(**self._values_for(Architecture))

    def schedule(self) -> Schedule:
        return Schedule(**self._values_for(Schedule))
