"""Sites sign their keys for a run, so that the coordinator can neither add one nor replace one."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

import msgpack
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA384

from fedcore.errors import WrongKeyError

_SCHEME = ec.ECDSA(SHA384())


class Credential(NamedTuple):
    """A site's public key for one run, signed with its identity."""

    public_key: bytes
    identity: bytes  # the public half, in OpenSSH's format
    signature: bytes


Credentials = Mapping[str, Credential]


class Identity:
    """The key that a site is known by: its kit's, or else one that lasts for a run."""

    def __init__(self, content: bytes) -> None:
        key = serialization.load_ssh_private_key(content, None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise WrongKeyError("A site's identity must be an ECDSA key.")
        self._key = key
        formats = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        self.public = key.public_key().public_bytes(*formats)

    @classmethod
    def of_kit(cls, kit: Path) -> Self:
        return cls((kit / "site.key").read_bytes())

    @staticmethod
    def generate() -> bytes:
        formats = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
        key = ec.generate_private_key(ec.SECP256R1())
        return key.private_bytes(*formats, serialization.NoEncryption())

    def vouch(self, run: str, name: str, public_key: bytes) -> Credential:
        signature = self._key.sign(_about_site(run, name, public_key), _SCHEME)
        return Credential(public_key, self.public, signature)

    def sign_run_key(self, run: str, key_fingerprint: str, sites: Credentials) -> bytes:
        """Say that this site has made the key, and has wrapped it for these sites alone."""
        return self._key.sign(_about_key(run, key_fingerprint, sites), _SCHEME)


def fingerprint(identity: bytes) -> str:
    """Return what `ssh-keygen -l` prints for this public key."""
    digest = hashlib.sha256(base64.b64decode(identity.split()[1])).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"


def check_sites(run: str, sites: Credentials, pinned: Mapping[str, str]) -> None:
    """Refuse a key that its site has not signed and, where any are `pinned`, any other site."""
    for name, (public_key, identity, signature) in sites.items():
        if not _is_signed(identity, signature, _about_site(run, name, public_key)):
            raise WrongKeyError(f"The public key of {name} does not bear its signature.")
        if pinned and pinned.get(name) != fingerprint(identity):
            raise WrongKeyError(
                f"The run has a site {name} with the identity {fingerprint(identity)}, which is "
                "not under `peers:` in site.yaml. Ask its owner for its fingerprint."
            )


def check_run_key(
    run: str, key_fingerprint: str, sites: Credentials, maker: str, signature: bytes
) -> None:
    about = _about_key(run, key_fingerprint, sites)
    if maker not in sites or not _is_signed(sites[maker].identity, signature, about):
        raise WrongKeyError("The run's key was not made by one of its sites, for these sites.")


def _about_site(run: str, name: str, public_key: bytes) -> bytes:
    return bytes(msgpack.packb(["trellis site key", run, name, public_key]))


def _about_key(run: str, key_fingerprint: str, sites: Credentials) -> bytes:
    listed = sorted((name, each.public_key, each.identity) for name, each in sites.items())
    return bytes(msgpack.packb(["trellis run key", run, key_fingerprint, listed]))


def _is_signed(identity: bytes, signature: bytes, statement: bytes) -> bool:
    try:
        key = serialization.load_ssh_public_key(identity)
        if isinstance(key, ec.EllipticCurvePublicKey):
            key.verify(signature, statement, _SCHEME)
            return True
    except (InvalidSignature, ValueError):
        pass
    return False
