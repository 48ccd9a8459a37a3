"""Make the coordinator's TLS certificate, and the keys that identify SuperNodes."""

import ipaddress
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedcore.errors import StorageError
from trellis.flower.environment import LOOPBACK

LIFETIME = timedelta(days=730)
UNENCRYPTED = serialization.NoEncryption()


class ServerIdentity(NamedTuple):
    """In PEM."""

    authority: bytes
    certificate: bytes
    key: bytes


class SiteIdentity(NamedTuple):
    """In OpenSSH's formats, as Flower wants them."""

    key: bytes
    public_key: bytes


def new_server_identity(host: str) -> ServerIdentity:
    """The authority signs this one certificate and its key is dropped, so it signs no other."""
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer = _name(f"Trellis federation {secrets.token_hex(4)}")
    signs_certificates = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    authority = (
        _draft(issuer, issuer, authority_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(authority_key, hashes.SHA256())
    )
    # The proxy and the SuperExec reach the SuperLink on the loopback address.
    hosts = map(_general_name, dict.fromkeys([host, "localhost", LOOPBACK]))
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
    certificate = (
        _draft(_name("Trellis coordinator"), issuer, key)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .add_extension(signer, critical=False)
        .sign(authority_key, hashes.SHA256())
    )
    return ServerIdentity(
        authority.public_bytes(Encoding.PEM),
        certificate.public_bytes(Encoding.PEM),
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, UNENCRYPTED),
    )


def new_site_identity() -> SiteIdentity:
    key = ec.generate_private_key(ec.SECP384R1())
    return SiteIdentity(
        key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, UNENCRYPTED),
        key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n",
    )


def read_site_key(path: Path) -> bytes:
    """Return a site's public key in PEM, as the SuperLink registers it."""
    try:
        key = serialization.load_ssh_public_key(path.read_bytes())
    except (UnsupportedAlgorithm, ValueError):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise StorageError(f"{path} is not a public key from `ssh-keygen -t ecdsa`.")
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def expiry(certificate: Path) -> datetime:
    try:
        return x509.load_pem_x509_certificate(certificate.read_bytes()).not_valid_after_utc
    except ValueError:
        raise StorageError(f"{certificate} is not a certificate. Copy the kit again.") from None


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        # A site whose clock is behind should hear about its clock, not about the certificate.
        not_valid_before=now - timedelta(days=2),
        not_valid_after=now + LIFETIME,
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
