"""The failure that is particular to sealed sums."""

from fedcore.errors import TrellisError


class DamagedError(TrellisError):
    """A sealed term or total was altered, or does not belong to the sum that it was sent to."""
