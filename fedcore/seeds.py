"""Seeds that depend on names, never on the order in which things happen."""

import hashlib
import json


def derive_seed(*parts: int | str) -> int:
    """Return a 32-bit seed for one purpose, such as `(seed, site name, round)`."""
    digest = hashlib.blake2b(json.dumps(parts).encode(), digest_size=4).digest()
    return int.from_bytes(digest)
