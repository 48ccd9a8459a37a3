"""Write one kit for each party of a federation."""

import re
from collections import Counter
from pathlib import Path

from fedcore.errors import SettingsError
from fedcore.settings.model import MAX_SITES
from fedcore.storage import write_atomically
from trellis.federation.certificates import new_server_identity, new_site_identity
from trellis.federation.kits import Address, CoordinatorKit, SiteKit

COORDINATOR = "coordinator"
SITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
SUPERLINK_PORT = 19093


def provision(host: str, sites: list[str], out: Path) -> list[Path]:
    """Return the kits' folders, the coordinator's first. No kit holds another party's secret."""
    address = Address.parse(host)
    _check_names(sites)
    folders = [out / name for name in (COORDINATOR, *sites)]
    if taken := [str(folder) for folder in folders if folder.exists()]:
        raise SettingsError(f"Kits are never overwritten, and these exist: {', '.join(taken)}.")
    for folder in folders:
        folder.mkdir(mode=0o700, parents=True)

    port = SUPERLINK_PORT + 1 if address.port == SUPERLINK_PORT else SUPERLINK_PORT
    coordinator = CoordinatorKit(out / COORDINATOR, address, port)
    server = new_server_identity(address.host)
    write_atomically(coordinator.authority, server.authority)
    write_atomically(coordinator.certificate, server.certificate)
    write_atomically(coordinator.key, server.key)
    for name in sites:
        kit, identity = SiteKit(out / name, address, name), new_site_identity()
        write_atomically(kit.authority, server.authority)
        write_atomically(kit.key, identity.key)
        write_atomically(coordinator.site_key(name), identity.public_key)
        kit.write_manifest()
    coordinator.write_manifest()
    return folders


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
