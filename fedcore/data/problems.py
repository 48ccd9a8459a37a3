"""Word what is wrong with a site's data."""

from collections.abc import Sequence

MOST_CHARACTERS = 60


def shown(value: object) -> str:
    """Quote a user's text, with control characters escaped and a long text cut."""
    text = str(value)
    return repr(text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}...")


def listed(values: Sequence[object], most: int = 8) -> str:
    """Quote the first few of `values`."""
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + rest
