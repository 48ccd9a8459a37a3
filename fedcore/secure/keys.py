"""The run's shared key, and the key pairs that carry it past the coordinator.

One site generates the run key and wraps it for each other site with HPKE (RFC 9180).
"""

import hashlib
import os
from typing import Self

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from fedcore.arrays import TextArray
from fedcore.errors import WrongKeyError
from fedcore.secure import ckks

FINGERPRINT_BYTES = 16
_ROOT_BYTES = 32
_NONCE_BYTES = 12
_WRAPPING = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_WRAPPING_LABEL = b"trellis run key 1"


class SiteKey:
    """A site's key pair for one run. Only `public` leaves the site."""

    def __init__(self, private: X25519PrivateKey) -> None:
        self.private = private
        self.public = private.public_key().public_bytes_raw()

    @classmethod
    def generate(cls) -> Self:
        return cls(X25519PrivateKey.generate())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(X25519PrivateKey.from_private_bytes(content))

    def to_bytes(self) -> bytes:
        return self.private.private_bytes_raw()


class RunKey:
    """The secrets that all sites of a run share, and that the coordinator never holds."""

    def __init__(self, root: bytes, ckks_secret: bytes) -> None:
        self._root = root
        self.ckks_secret = ckks_secret
        self.fingerprint = self._derive(b"fingerprint")[:FINGERPRINT_BYTES].hex()

    @classmethod
    def generate(cls) -> Self:
        return cls(os.urandom(_ROOT_BYTES), ckks.generate_secret())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(content[:_ROOT_BYTES], content[_ROOT_BYTES:])

    def to_bytes(self) -> bytes:
        return self._root + self.ckks_secret

    def wrap(self, public: bytes) -> bytes:
        """Encrypt this key for the site whose public key is `public`."""
        try:
            recipient = X25519PublicKey.from_public_bytes(public)
            return _WRAPPING.encrypt(self.to_bytes(), recipient, info=_WRAPPING_LABEL)
        except ValueError as error:
            raise WrongKeyError("A site's public key is not a valid X25519 key.") from error

    @classmethod
    def unwrap(cls, blob: bytes, site_key: SiteKey) -> Self:
        try:
            return cls.from_bytes(_WRAPPING.decrypt(blob, site_key.private, info=_WRAPPING_LABEL))
        except InvalidTag as error:
            raise WrongKeyError("The run key was wrapped for another site, or altered.") from error

    def seal_note(self, note: bytes) -> bytes:
        """Encrypt a message for the other sites. The coordinator learns its length."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + AESGCM(self._derive(b"notes")).encrypt(nonce, note, None)

    def open_note(self, blob: bytes) -> bytes:
        nonce, sealed = blob[:_NONCE_BYTES], blob[_NONCE_BYTES:]
        try:
            return AESGCM(self._derive(b"notes")).decrypt(nonce, sealed, None)
        except (InvalidTag, ValueError) as error:
            raise WrongKeyError("A note was sealed under another key, or altered.") from error

    def pseudonyms(self, names: TextArray) -> NDArray[np.uint64]:
        """Return each name's keyed BLAKE2 hash: the same at every site, and new in every run."""
        keyed = hashlib.blake2s(key=self._derive(b"pseudonyms"), digest_size=8)
        digests = bytearray()
        for name in names:
            digest = keyed.copy()
            digest.update(name.encode())
            digests += digest.digest()
        return np.frombuffer(digests, "<u8")

    def _derive(self, purpose: bytes) -> bytes:
        return HKDF(SHA256(), length=32, salt=None, info=purpose).derive(self.to_bytes())
