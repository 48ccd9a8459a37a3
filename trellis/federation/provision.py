"""Write one kit for each party of a federation, and change who its members are."""

import re
import time
from collections import Counter
from pathlib import Path

from fedcore.errors import RunError, SettingsError, StorageError
from fedcore.log import log
from fedcore.settings.model import MAX_SITES
from fedcore.storage import write_atomically
from trellis.federation import certificates
from trellis.federation.certificates import Identity
from trellis.federation.kits import MANIFEST, Address, CoordinatorKit, SiteKit
from trellis.flower.supervisor import is_listening

COORDINATOR = "coordinator"
SITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
SUPERLINK_PORT = 19093
NOTICE_SECONDS = 20


def provision(host: str, sites: list[str], out: Path) -> list[Path]:
    """Return the kits' folders, the coordinator's first. No kit holds another party's secret."""
    address = Address.parse(host)
    _check_names(sites)
    folders = [out / name for name in (COORDINATOR, *sites)]
    _make_folders(folders)
    port = SUPERLINK_PORT + 1 if address.port == SUPERLINK_PORT else SUPERLINK_PORT
    hub = CoordinatorKit(out / COORDINATOR, address, port)
    authority = certificates.new_authority()
    write_atomically(hub.authority, authority.certificate)
    write_atomically(hub.authority_key, authority.key)
    _certify(hub)
    for name in sites:
        _equip(SiteKit(out / name, address, name), hub)
    hub.write_manifest()
    return folders


def add_site(name: str, out: Path) -> Path:
    """Write one more site's kit beside the coordinator's, and return its folder."""
    hub = _coordinator_in(out)
    _check_names([*hub.site_keys(), name])
    kit = SiteKit(hub.folder.parent / name, hub.address, name)
    _make_folders([kit.folder])
    _equip(kit, hub)
    _await_coordinator(hub, name, member=True)
    return kit.folder


def revoke_site(name: str, out: Path) -> None:
    hub = _coordinator_in(out)
    members = hub.site_keys()
    if name not in members:
        raise SettingsError(f"{name} is not in this federation. Its sites: {', '.join(members)}.")
    members[name].unlink()
    _await_coordinator(hub, name, member=False)
    if is_listening(hub.superlink_port) and hub.superlink.unfinished_runs():
        log.warning(
            "If the run in progress includes %s, it will wait for it until its `deadline`. To cut "
            "that short, use `trellis stop`, and resume with `--set deadline=60`.",
            name,
        )


def renew(out: Path) -> None:
    """Give the coordinator a new certificate and key, which the sites' kits already vouch for."""
    hub = _coordinator_in(out)
    if not hub.authority_key.exists():
        raise StorageError(
            f"{hub.authority_key} is missing. If you keep it elsewhere, put it back. A kit of "
            "release 0.1.0 never had one: then run `trellis provision` into a new folder, and hand "
            "out the new kits. Those can be renewed."
        )
    _certify(hub)
    end = certificates.expiry(hub.certificate)
    log.info("The new certificate is valid until %s. Restart the coordinator.", f"{end:%F}")


def _coordinator_in(out: Path) -> CoordinatorKit:
    """`out` is the folder of kits, or the coordinator's own."""
    return CoordinatorKit.open(out if (out / MANIFEST).exists() else out / COORDINATOR)


def _make_folders(folders: list[Path]) -> None:
    if taken := [str(folder) for folder in folders if folder.exists()]:
        raise SettingsError(f"Kits are never overwritten, and these exist: {', '.join(taken)}.")
    for folder in folders:
        folder.mkdir(mode=0o700, parents=True)
        write_atomically(folder / ".gitignore", b"# A kit holds a private key.\n*\n")


def _certify(hub: CoordinatorKit) -> None:
    authority = Identity(hub.authority.read_bytes(), hub.authority_key.read_bytes())
    try:
        server = certificates.new_server_identity(hub.address.host, authority)
    except (TypeError, ValueError):
        raise StorageError(f"{hub.authority_key} is not the key of {hub.authority}.") from None
    write_atomically(hub.key, server.key)
    write_atomically(hub.certificate, server.certificate)


def _equip(kit: SiteKit, hub: CoordinatorKit) -> None:
    identity = certificates.new_site_identity()
    write_atomically(kit.authority, hub.authority.read_bytes())
    write_atomically(kit.key, identity.key)
    kit.write_manifest()
    write_atomically(hub.site_key(kit.name), identity.public_key)
    log.info("The identity of %s is %s", kit.name, kit.identity())


def _await_coordinator(hub: CoordinatorKit, name: str, *, member: bool) -> None:
    """Return once the change is in force, if a coordinator runs here. It watches its own kit."""
    if not is_listening(hub.superlink_port):
        log.info("This takes effect once a coordinator runs from %s.", hub.folder)
        return
    deadline = time.monotonic() + NOTICE_SECONDS
    while any(node.name == name for node in hub.superlink.nodes()) != member:
        if time.monotonic() > deadline:
            raise RunError(
                f"{hub.folder} has changed, but the running coordinator has not. If it runs from "
                "a copy of this kit, make the same change in the copy's sites/ folder."
            )
        time.sleep(0.1)
    log.info("The coordinator %s %s from now on.", "admits" if member else "refuses", name)


def _check_names(sites: list[str]) -> None:
    if not 1 <= len(sites) <= MAX_SITES:
        raise SettingsError(f"A federation has 1 to {MAX_SITES} sites, not {len(sites)}.")
    for name in sites:
        if not SITE_NAME.fullmatch(name):
            raise SettingsError(
                f"{name!r} cannot name a site. Use up to 64 letters, digits, dots, hyphens and "
                "underscores, starting with a letter or digit."
            )
    # Names become folders, and some file systems ignore letter case.
    name, uses = Counter(name.lower() for name in (COORDINATOR, *sites)).most_common(1)[0]
    if uses > 1:
        raise SettingsError(f"Two parties are called {name}. Give each its own name.")
