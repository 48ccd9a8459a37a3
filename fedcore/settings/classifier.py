"""The `classifier.*` keys: the node classifier and its training."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from fedcore.nodes.architecture import Architecture, Schedule
from fedcore.settings.section import Section

NODES_ROUNDS = 30
NETWORK_PATTERN = r"^(gfl-sar|gcn|none|[\w.]+:[\w.]+)$"


def _unless_gcn(keys: dict[str, Any]) -> bool:
    """The GCN is the papers' baseline, and stays as they have it."""
    return keys.get("network") != "gcn"


class ClassifierSettings(Section):
    """The `classifier.*` keys."""

    network: str = Field("gfl-sar", pattern=NETWORK_PATTERN)
    """`gfl-sar`; `gcn`, which on feature sums is FedGCN; `none`; or your `package.module:Class`."""
    hidden: int = Field(16, ge=2, le=1024)
    """The GCN's width. GFL-SAR's branches are twice as wide until their last layer."""
    heads: int = Field(2, ge=1, le=64)
    """Attention heads in ARR."""
    cycles: int = Field(3, ge=0, le=32)
    """How often each branch applies its middle layer. 1 ablates the cycles."""
    sia: bool = True
    """Whether GFL-SAR has its convolution branch."""
    arr: bool = True
    """Whether GFL-SAR has its attention branch."""
    own_row: bool = Field(default_factory=_unless_gcn)
    """Whether the network keeps a node's own row apart from its neighbors'."""
    edge_columns: bool = Field(default_factory=_unless_gcn)
    """Whether the network reads the edges' direction, repeats and columns."""
    most_columns: int | None = Field(
        default_factory=lambda keys: 512 if keys.get("network") == "gfl-sar" else None, ge=1
    )
    """Without feature sums, a blended network reads the linear models' scores for wider rows."""
    batch_nodes: int | None = Field(
        default_factory=lambda keys: 16384 if _unless_gcn(keys) else None, ge=16
    )
    """A site with more nodes gives the network one part at a time; `null` for no limit."""
    dropout: float = Field(
        default_factory=lambda keys: 0.2 if _unless_gcn(keys) else 0.5, ge=0, lt=1
    )
    """The share of each layer's outputs that training drops."""

    optimizer: Literal["sgd", "adam"] = "adam"
    """What takes the local steps. It starts afresh in each round."""
    learning_rate: float = Field(0.01, gt=0)
    """The optimiser's step size."""
    weight_decay: float = Field(5e-4, ge=0)
    """The L2 penalty."""
    local_steps: int = Field(default_factory=lambda keys: 5 if _unless_gcn(keys) else 3, ge=1)
    """Full-batch steps that a site takes in a round."""
    patience: int | None = Field(
        default_factory=lambda keys: 4 if _unless_gcn(keys) else None, ge=1
    )
    """Rounds without a lower validation loss that end training. `null` goes by accuracy instead."""

    blend: bool = True
    """Whether the network is blended with other models. Score sums are blended regardless."""
    trees: bool = True
    """Whether the blend has edge summaries and boosted trees, unless rows are bags of words."""
    tree_steps: int = Field(25, ge=1)
    """The most exchanges that grow the trees."""
    compare_alone: bool = True
    """With a positive class, whether a site also trains alone, to show what joining gained."""
    scorer_steps: int = Field(7, ge=1)
    """Exchanges that train the linear models whose scores travel."""
    fold_all: bool = True
    """Whether all nodes are dealt into folds. Otherwise score sums show which have a label."""
    hops: int = Field(6, ge=1, le=32)
    """How far the linear models' scores travel. Under score sums each hop is an exchange."""

    @model_validator(mode="after")
    def _check_branches(self) -> Self:
        if self.network == "gfl-sar" and not (self.sia or self.arr):
            raise ValueError("GFL-SAR needs a branch: leave sia or arr on")
        if self.network == "gfl-sar" and self.arr and 2 * self.hidden % self.heads:
            raise ValueError("heads must divide 2 x hidden")
        if self.network == "none" and not self.blend:
            raise ValueError("network=none leaves only the blend, so leave that on")
        return self

    def architecture(self) -> Architecture:
        return Architecture(**self._values_for(Architecture))

    def schedule(self) -> Schedule:
        return Schedule(**self._values_for(Schedule))
