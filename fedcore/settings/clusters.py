"""The `clusters.*` keys: the clustering of sites."""

from typing import Literal

from pydantic import Field

from fedcore.settings.section import Section


class ClusterSettings(Section):
    """The `clusters.*` keys."""

    count: int | None = Field(None, ge=1)
    """The number of clusters K. By default it is chosen from the embeddings."""
    embedding: Literal["anchored", "trained"] = "anchored"
    """Embed sites with an encoder that all have in common, or with each one's trained model."""
    window: int = Field(5, ge=1)
    """How many clusterings in a row must agree before a silent phase: L."""
    silence: int = Field(10, ge=0)
    """The rounds of a silent phase, in which no embedding is computed or sent: P."""
    threshold: float = Field(0.5, ge=-1, le=1)
    """The adjusted Rand index from which two clusterings agree: theta."""
