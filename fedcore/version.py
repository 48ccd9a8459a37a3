"""The version that every party of a run must share."""

RELEASE = "0.1.0"


def code_version() -> str:
    """Return the release."""
    return RELEASE
