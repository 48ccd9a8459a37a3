"""The version that every party of a run must share."""

import zlib
from functools import cache
from pathlib import Path

RELEASE = "0.2.0"
SITE_PACKAGES = ("fedcore", "client_app")


@cache
def code_version() -> str:
    """Return the release, and a checksum of the code that sites run.

    The release alone would not do: Flower can pair one checkout's ServerApp with another's
    ClientApp.
    """
    root, checksum = Path(__file__).parents[1], 0
    for package in SITE_PACKAGES:
        for path in sorted((root / package).rglob("*.py"), key=Path.as_posix):
            checksum = zlib.crc32(path.read_text(encoding="utf-8").encode(), checksum)
    return f"{RELEASE}+{checksum:08x}"
