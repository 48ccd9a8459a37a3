"""Which settings disclose more than the defaults, and so need a site's consent."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `trellis check` reads RISKS, and starts sooner without the settings model
    from fedcore.settings import Settings

RISKS = {
    "scores": "a site adjacent to a node can often tell its predicted class",
    "features": "other sites can solve the sums for the feature rows of this site's nodes",
    "labels": "other sites can read the true labels of this site's training nodes",
    "profile": "other sites can test whether this site holds a given graph",
    "anomalies": "other sites get a model of this site's labelled anomalies, which may be few",
    "plaintext": "the coordinator can read this site's weights and sums",
}


def consents_needed(settings: "Settings") -> dict[str, str]:
    """Map each word that `site.yaml` must list under `allow:` to the setting that needs it."""
    needed = {}
    if settings.task == "nodes" and settings.neighbors.startswith("features"):
        needed["features"] = f"neighbors={settings.neighbors}"
    if settings.task == "nodes" and settings.neighbors == "labels":
        needed["labels"] = "neighbors=labels"
    if settings.task == "anomaly" and settings.profile == "shared":
        needed["profile"] = "profile=shared"
    if not settings.encrypt and settings.strategy != "alone":
        needed["plaintext"] = "encrypt=false"
    return needed
