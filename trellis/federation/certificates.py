"""Make the coordinator's TLS certificate, and the keys that identify SuperNodes."""

import ipaddress
import secrets
import ssl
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
AUTHORITY_LIFETIME = 15 * LIFETIME
UNENCRYPTED = serialization.NoEncryption()


class Identity(NamedTuple):
    """In PEM."""

    certificate: bytes
    key: bytes


class SiteIdentity(NamedTuple):
    """In OpenSSH's formats, as Flower wants them."""

    key: bytes
    public_key: bytes


def new_authority() -> Identity:
    """Return the certificate that sites trust, and the key that signs the coordinator's."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"Trellis federation {secrets.token_hex(4)}")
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
    certificate = (
        _draft(name, name, key, AUTHORITY_LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(key, hashes.SHA256())
    )
    return _identity(certificate, key)


def new_server_identity(host: str, authority: Identity) -> Identity:
    """Raise ValueError unless `authority` is a certificate and its own key."""
    issuer = x509.load_pem_x509_certificate(authority.certificate)
    authority_key = serialization.load_pem_private_key(authority.key, None)
    if not isinstance(authority_key, ec.EllipticCurvePrivateKey) or (
        authority_key.public_key() != issuer.public_key()
    ):
        raise ValueError("The key is not the certificate's.")
    key = ec.generate_private_key(ec.SECP256R1())
    # The proxy and the SuperExec reach the SuperLink on the loopback address.
    hosts = map(_general_name, dict.fromkeys([host, "localhost", LOOPBACK]))
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
    certificate = (
        _draft(_name("Trellis coordinator"), issuer.subject, key, LIFETIME)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .add_extension(signer, critical=False)
        .sign(authority_key, hashes.SHA256())
    )
    return _identity(certificate, key)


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
        return _end(certificate.read_bytes())
    except ValueError:
        raise StorageError(f"{certificate} is not a certificate. Copy the kit again.") from None


def served_expiry(port: int) -> datetime:
    """Of the certificate in use on a loopback port, which until a restart is not a renewed one."""
    return _end(ssl.get_server_certificate((LOOPBACK, port), timeout=30).encode())


def _end(certificate: bytes) -> datetime:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc


def _identity(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Identity:
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, UNENCRYPTED)
    return Identity(certificate.public_bytes(Encoding.PEM), private)


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, lifetime: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        # A site whose clock is behind should hear about its clock, not about the certificate.
        not_valid_before=now - timedelta(days=2),
        not_valid_after=now + lifetime,
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
