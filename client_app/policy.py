"""The site decides what leaves it."""

from fedcore.consent import RISKS, consents_needed
from fedcore.errors import PolicyError
from fedcore.settings import Settings


def enforce(site: str, allowed: frozenset[str], settings: Settings) -> None:
    """Refuse settings that disclose more than the site's `site.yaml` allows."""
    refusals = [
        f"{site} refuses {setting}: {RISKS[word]}. Use the default, or list `{word}` under "
        "`allow:` in its site.yaml."
        for word, setting in consents_needed(settings).items()
        if word not in allowed
    ]
    if refusals:
        raise PolicyError("\n".join(refusals))
