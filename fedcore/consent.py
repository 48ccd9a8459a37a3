"""Which settings disclose more than the defaults, and so need a site's consent."""

from fedcore.settings import Settings


def consents_needed(settings: Settings) -> dict[str, str]:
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
