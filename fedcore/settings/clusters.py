"""The `clusters.*` keys: the clustering of sites."""

from fedcore.settings.section import Section


class ClusterSettings(Section):
    """The `clusters.*` keys."""
