"""`trellis coordinator`: a SuperLink on loopback that knows the sites' keys, behind a proxy."""

import contextlib
import math
import socket
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NoReturn

from fedcore.errors import RunError, StorageError
from fedcore.log import log
from trellis.federation.certificates import expiry, read_site_key
from trellis.federation.kits import CoordinatorKit
from trellis.federation.proxy import find_nginx, start_proxy
from trellis.federation.relay import relay_polls
from trellis.flower.environment import LOOPBACK
from trellis.flower.runs import pass_on
from trellis.flower.superlink import SuperLink
from trellis.flower.supervisor import Command, Supervisor, supervise

EXPIRY_NOTICE = timedelta(days=30)
RENEW = "Run `trellis provision --renew`, and restart the coordinator."
WATCH_SECONDS = 1
REPEAT_SECONDS = 600


def serve(kit: Path) -> None:
    """Serve until Ctrl-C or SIGTERM."""
    opened = CoordinatorKit.open(kit)
    with contextlib.suppress(KeyboardInterrupt), supervise() as supervisor:
        link = start_superlink(supervisor, opened)
        with relay_polls(link) as relay_port:
            start_proxy(supervisor, opened, relay_port, pass_on)
            log.info("Serving at %s for %s.", opened.address, ", ".join(opened.site_keys()))
            _watch(supervisor, opened)


def start_superlink(supervisor: Supervisor, kit: CoordinatorKit) -> SuperLink:
    """Check all that can be checked first, then start the SuperLink and register the sites."""
    keys = {name: read_site_key(path) for name, path in kit.site_keys().items()}
    if len(set(keys.values())) < len(keys):
        raise StorageError(f"Two files in {kit.folder / 'sites'} hold the same key.")
    if (end := expiry(kit.certificate)) < datetime.now(UTC):
        raise StorageError(f"The coordinator's certificate expired on {end:%F}. {RENEW}")
    _check_port(kit.address.port, "Stop what uses it.")
    _check_port(kit.superlink_port, "Stop what uses it, or change superlink-port in kit.json.")
    find_nginx()

    link = kit.superlink
    tls: Command = [
        *("--ssl-ca-certfile", kit.authority),
        *("--ssl-certfile", kit.certificate),
        *("--ssl-keyfile", kit.key),
    ]
    link.start(supervisor, ["--enable-supernode-auth", *tls], SuperLinkLog().hear)
    for name, key in keys.items():
        link.register(name, key)
    return link


class SuperLinkLog:
    """A refused site tries again every few seconds, and under systemd it never gives up."""

    def __init__(self) -> None:
        self.said: dict[str, float] = {}

    def hear(self, line: str) -> None:
        if "[/v1/fleet/activate-node]" not in line:
            pass_on(line)
            return
        unknown = "No SuperNode found" in line
        reason = "key is not in this kit" if unknown else "site still counts as connected"
        if time.monotonic() > self.said.get(reason, -math.inf) + REPEAT_SECONDS:
            self.said[reason] = time.monotonic()
            log.warning("Refused a SuperNode whose %s.", reason)


def _watch(supervisor: Supervisor, kit: CoordinatorKit) -> NoReturn:
    """Keep the SuperLink's members those of the kit, and log what an operator should know."""
    end, reminded = expiry(kit.certificate), None
    present: set[str] = set()
    followed = None
    while True:
        supervisor.check()
        now = datetime.now(UTC)
        if end < now + EXPIRY_NOTICE and reminded != now.date():
            reminded = now.date()
            log.warning("The coordinator's certificate expires on %s. %s", f"{end:%F}", RENEW)
        # A busy SuperLink is asked again later, and so is a folder that changes under our eyes.
        with contextlib.suppress(RunError, FileNotFoundError):
            files = {name: path.stat().st_ctime_ns for name, path in kit.site_keys().items()}
            if files != followed:
                _follow_kit(kit)
                followed = files
            online = kit.superlink.online()
            for site in sorted(online ^ present):
                log.info("%s has %s.", site, "connected" if site in online else "gone")
            present = online
        time.sleep(WATCH_SECONDS)


def _follow_kit(kit: CoordinatorKit) -> None:
    """Register and unregister SuperNodes. One bad file keeps no other from taking effect."""
    link, listed = kit.superlink, set()
    for name, path in kit.site_keys().items():
        try:
            listed.add((name, read_site_key(path)))
        except (OSError, StorageError) as error:
            log.warning("%s", error)
    registered = {(node.name, node.public_key): node.node_id for node in link.nodes()}
    for name, key in registered.keys() - listed:
        link.unregister(registered[name, key])
        log.info("The key of %s is revoked.", name)
    for name, key in listed - registered.keys():
        try:
            link.register(name, key)
            log.info("%s may join.", name)
        except RunError:
            log.warning("Cannot admit %s: its key is another's, or revoked until a restart.", name)


def _check_port(port: int, advice: str) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except PermissionError:
        raise RunError(
            f"This user may not listen on port {port}. Provision with a port above 1023, or "
            "grant CAP_NET_BIND_SERVICE."
        ) from None
    except OSError:
        raise RunError(f"Port {port} is in use, perhaps by another coordinator. {advice}") from None
