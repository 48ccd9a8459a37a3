"""A kit is the folder that one party needs to join: addresses, certificates and its own key."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fedcore.errors import RunError, SettingsError, StorageError
from fedcore.secure.identity import Identity, fingerprint
from fedcore.storage import Format, write_atomically
from trellis.flower.superlink import SuperLink
from trellis.flower.supervisor import is_listening

COORDINATOR_KIT = Format("coordinator kit", 2)  # version 1 has no ca.key
SITE_KIT = Format("site kit", 1)
MANIFEST = "kit.json"
HOST_PATTERN = re.compile(r"([A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?|\[[0-9A-Fa-f:]+\]):\d+")


@dataclass(frozen=True)
class Address:
    """Where sites reach the coordinator."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        try:
            parts = urlsplit(f"//{text}")
            if HOST_PATTERN.fullmatch(text) and parts.hostname and parts.port:
                return cls(parts.hostname, parts.port)
        except ValueError:
            pass
        raise SettingsError(f"{text!r} is not of the form HOST:PORT, such as hub.example.org:8443.")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Kit:
    folder: Path
    address: Address

    @property
    def authority(self) -> Path:
        """The certificate that vouches for the coordinator's."""
        return self.folder / "ca.crt"


@dataclass(frozen=True)
class CoordinatorKit(Kit):
    superlink_port: int

    @classmethod
    def open(cls, folder: Path) -> "CoordinatorKit":
        folder = folder.expanduser().resolve()
        facts = _read_manifest(folder, COORDINATOR_KIT, {"address": str, "superlink-port": int})
        kit = cls(folder, Address.parse(facts["address"]), facts["superlink-port"])
        _check_files(kit.key, kit.authority, kit.certificate)
        return kit

    def write_manifest(self) -> None:
        _write_manifest(self, COORDINATOR_KIT, {"superlink-port": self.superlink_port})

    @property
    def certificate(self) -> Path:
        return self.folder / "server.crt"

    @property
    def key(self) -> Path:
        return self.folder / "server.key"

    @property
    def authority_key(self) -> Path:
        """Needed only to renew the certificate."""
        return self.folder / "ca.key"

    @property
    def latest_run(self) -> Path:
        """Names the folder of the run that was last submitted."""
        return self.folder / "latest-run"

    @property
    def superlink(self) -> SuperLink:
        return SuperLink(self.superlink_port, self.authority)

    def running_superlink(self) -> SuperLink:
        if not is_listening(self.superlink_port):
            raise RunError(
                "No coordinator runs on this machine. "
                f"Start `trellis coordinator {self.folder}` first."
            )
        return self.superlink

    def site_key(self, name: str) -> Path:
        return self.folder / "sites" / f"{name}.pub"

    def site_keys(self) -> dict[str, Path]:
        """These files are the federation's list of members."""
        return {path.stem: path for path in sorted(self.folder.glob("sites/*.pub"))}


@dataclass(frozen=True)
class SiteKit(Kit):
    name: str

    @classmethod
    def open(cls, folder: Path) -> "SiteKit":
        folder = folder.expanduser().resolve()
        facts = _read_manifest(folder, SITE_KIT, {"address": str, "name": str})
        kit = cls(folder, Address.parse(facts["address"]), facts["name"])
        _check_files(kit.key, kit.authority)
        return kit

    def write_manifest(self) -> None:
        _write_manifest(self, SITE_KIT, {"name": self.name})

    @property
    def key(self) -> Path:
        """The key that the SuperNode signs its requests with. It opens no data and no sum."""
        return self.folder / "site.key"

    def identity(self) -> str:
        """The fingerprint that other sites can list under `peers:`."""
        try:
            return fingerprint(Identity.of_kit(self.folder).public)
        except (TypeError, ValueError):
            raise StorageError(f"{self.key} is not a private key. Copy the kit again.") from None


def _write_manifest(kit: Kit, format: Format, facts: dict[str, Any]) -> None:
    manifest = {"kind": format.kind, "version": format.version, "address": str(kit.address)} | facts
    write_atomically(kit.folder / MANIFEST, f"{json.dumps(manifest, indent=2)}\n".encode())


def _read_manifest(folder: Path, format: Format, fields: dict[str, type]) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest = dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise StorageError(f"{folder} is not a kit from `trellis provision`: {error}") from None
    if manifest.get("kind") != format.kind:
        raise StorageError(f"{folder} is a {manifest.get('kind')}, and not a {format.kind}.")
    format.check(manifest.get("version"), path)
    for field, kind in fields.items():
        if not isinstance(manifest.get(field), kind):
            raise StorageError(f"{path} lacks a valid {field!r}.")
    return manifest


def _check_files(private_key: Path, *others: Path) -> None:
    for path in (private_key, *others):
        if not path.is_file():
            raise StorageError(f"{path} is missing. Copy the kit again, whole.")
    if private_key.stat().st_mode & 0o077:
        raise StorageError(f"Other users can read {private_key}. Run `chmod 600` on it.")
