"""The words under `allow:` in site.yaml, and the rule by which a site refuses a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fedcore.errors import PolicyError
from fedcore.releases import ENCRYPTED, catalogue

if TYPE_CHECKING:
    from fedcore.settings import Settings

RISKS = {
    "scores": "a site adjacent to a node can often tell its predicted class or risk level",
    "features": "other sites can solve the sums for the feature rows of this site's nodes",
    "labels": "other sites can read the true labels of this site's training nodes",
    "profile": "other sites can test whether this site holds a given graph",
    "anomalies": "other sites get a model of this site's labelled anomalies, which may be few",
    "plaintext": "the coordinator can read this site's weights and sums",
}
# The key that asks for each, where it is not the word itself.
KEYS = dict.fromkeys(["scores", "features", "labels"], "neighbors") | {"plaintext": "encrypt"}


def consents_needed(settings: "Settings") -> dict[str, str]:
    """Map each word that `site.yaml` must list under `allow:` to the setting that needs it."""
    releases, values = catalogue(settings).values(), settings.model_dump()
    words = [release.consent for release in releases if release.consent]
    if not settings.encrypt and any(release.route in ENCRYPTED for release in releases):
        words.append("plaintext")
    keys = {word: KEYS.get(word, word) for word in words}
    needed = {word: f"{key}={values[key]}".lower() for word, key in keys.items()}
    if needed.get("profile") == "profile=local":
        needed["profile"] = "detector.motifs=true"
    if "scores" in needed and not settings.classifier.fold_all:
        needed["labels"] = "classifier.fold-all=false"
    return needed


@dataclass(frozen=True)
class Policy:
    """What a site with its own folder agrees to, from its `site.yaml`."""

    allow: frozenset[str] = frozenset()
    # The only other sites that it works with, and their fingerprints.
    peers: Mapping[str, str] = field(default_factory=dict)
    epsilon: float | None = None  # the most privacy that it spends on this data, over all runs
    ledger: Path = Path()

    def settle(self, settings: "Settings") -> "Settings":
        """Return the settings of a run in which all sites have this policy."""
        return settings if "scores" in self.allow else settings.without_unasked_scores()

    def require_consent(self, site: str, settings: "Settings") -> None:
        """Refuse settings that disclose more than the site allows."""
        refusals = [
            f"{site} refuses {setting}: {RISKS[word]}. Use the default, or list `{word}` under "
            "`allow:` in its site.yaml."
            for word, setting in consents_needed(settings).items()
            if word not in self.allow
        ]
        if refusals:
            raise PolicyError("\n".join(refusals))
