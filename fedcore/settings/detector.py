"""The `detector.*` keys: how evidence becomes a score."""

from typing import Literal

from pydantic import Field

from fedcore.settings.section import Section


class DetectorSettings(Section):
    """The `detector.*` keys."""

    evidence: Literal["all", "profile", "reconstruction", "size", "raw"] = "all"
    """What the score combines. `size` is graph size alone, and `raw` is the paper's Eq. 6."""
    motifs: bool = True
    """Whether `all` includes the motifs, through which a site learns from others' graphs."""
    watched_graphs: int | None = Field(128, ge=2)
    """The most test graphs that a round's AUC and F1 are measured on; `null` for all."""

    @property
    def uses_profile(self) -> bool:
        return self.evidence in ("all", "profile", "size")

    @property
    def uses_network(self) -> bool:
        return self.evidence in ("all", "reconstruction", "raw")

    @property
    def uses_motifs(self) -> bool:
        return self.evidence == "all" and self.motifs
