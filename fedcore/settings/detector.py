"""The `detector.*` keys: how evidence becomes a score."""

from typing import Literal

from pydantic import Field

from fedcore.anomaly import weighting
from fedcore.anomaly.weighting import Form, Rule
from fedcore.settings.section import Section


class DetectorSettings(Section):
    """The `detector.*` keys."""

    evidence: Literal["all", "profile", "reconstruction", "size", "raw"] = "all"
    """What the score combines. `size` is graph size alone, and `raw` is the paper's Eq. 6."""
    weights: Rule = "equal"
    """Equal weights for the views that suit the data, or those that release 0.1.0 tuned."""
    motifs: bool = False
    """Whether `all` includes the motifs, a federated PCA. Sites must allow `profile`."""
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

    def weights_for(self, form: Form) -> dict[str, float]:
        """Return the weights of the evidence that `evidence` selects, for graphs of this form."""
        if self.evidence in ("size", "raw"):
            return {self.evidence: 1}
        weights = weighting.evidence_weights(form, self.weights)
        uses = {True: self.uses_network, False: self.uses_profile}
        return {name: w for name, w in weights.items() if uses[name in weighting.OF_THE_NETWORK]}

    @property
    def slacks(self) -> tuple[dict[str, float], float]:
        """Each tripwire's slack, and that of a view in which all normal graphs are alike."""
        if self.weights == "tuned":
            return weighting.TUNED_SLACKS, 0
        return (weighting.TRIPWIRES, weighting.TRIPWIRE) if self.uses_profile else ({}, 0)
