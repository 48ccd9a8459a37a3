"""The `detector.*` keys: how evidence becomes a score."""

from fedcore.settings.section import Section


class DetectorSettings(Section):
    """The `detector.*` keys."""
