"""The `classifier.*` keys: the node classifier and its training."""

from fedcore.settings.section import Section


NODES_ROUNDS = 30


class ClassifierSettings(Section):
    """The `classifier.*` keys."""
