"""Failures that a user can act on. Commands print them without a traceback.

Only an error's class name leaves a site, so its text may quote the site's data.
"""


class TrellisError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


class SettingsError(TrellisError):
    """A key is unknown, or its value is not allowed."""


class DataError(TrellisError):
    """A site's data or a benchmark cannot be read."""


class SchemaError(TrellisError):
    """Feature columns are not the ones that were agreed."""


class PolicyError(TrellisError):
    """The run would disclose something that the site has not allowed."""


class DeviceError(TrellisError):
    """The requested device does not exist here."""


class StorageError(TrellisError):
    """A stored file is missing, damaged, or from a newer release."""


class DamagedFileError(StorageError):
    """A stored file is not as it was written."""


class DiskFullError(StorageError):
    """There is no room for a file."""


class WrongKeyError(TrellisError):
    """A ciphertext or a site belongs to another key than the run's."""


class OutOfRangeError(TrellisError):
    """A value is not finite, or too large for the sum that it was meant for."""


class RunError(TrellisError):
    """The run cannot go on."""


class VersionError(TrellisError):
    """A site and the coordinator run different code."""
