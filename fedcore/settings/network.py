"""The `network.*` keys: FedCIGAR's network and its training."""

from fedcore.settings.section import Section


ANOMALY_ROUNDS = 30


class NetworkSettings(Section):
    """The `network.*` keys."""
