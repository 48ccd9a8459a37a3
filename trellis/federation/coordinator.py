"""`trellis coordinator`: a SuperLink on loopback that knows the sites' keys, behind a proxy."""

import contextlib
import socket
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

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
ROLL_CALL_SECONDS = 2


def serve(kit: Path) -> None:
    """Serve until Ctrl-C or SIGTERM."""
    opened = CoordinatorKit.open(kit)
    with contextlib.suppress(KeyboardInterrupt), supervise() as supervisor:
        link = start_superlink(supervisor, opened)
        sites = list(opened.site_keys())
        with relay_polls(link, len(sites)) as relay_port:
            start_proxy(supervisor, opened, relay_port, pass_on)
            log.info("Serving at %s for %s.", opened.address, ", ".join(sites))
            for news in _comings_and_goings(supervisor, link):
                log.info("%s", news)


def start_superlink(supervisor: Supervisor, kit: CoordinatorKit) -> SuperLink:
    """Check all that can be checked first, then start the SuperLink and register the sites."""
    keys = {name: read_site_key(path) for name, path in kit.site_keys().items()}
    if len(set(keys.values())) < len(keys):
        raise StorageError(f"Two files in {kit.folder / 'sites'} hold the same key.")
    _check_expiry(kit)
    _check_port(kit.address.port, "Stop what uses it.")
    _check_port(kit.superlink_port, "Stop what uses it, or change superlink-port in kit.json.")
    find_nginx()

    link = SuperLink(kit.superlink_port, kit.authority)
    tls: Command = [
        *("--ssl-ca-certfile", kit.authority),
        *("--ssl-certfile", kit.certificate),
        *("--ssl-keyfile", kit.key),
    ]
    link.start(supervisor, ["--enable-supernode-auth", *tls], _hear)
    link.register(keys)
    return link


def _hear(line: str) -> None:
    if "[/v1/fleet/activate-node]" not in line:
        pass_on(line)
    elif "No SuperNode found" in line:
        log.warning("Refused a SuperNode whose key is not in this kit.")
    else:
        log.warning("Refused a SuperNode whose site still counts as connected.")


def _comings_and_goings(supervisor: Supervisor, link: SuperLink) -> Iterator[str]:
    present: set[str] = set()
    while True:
        time.sleep(ROLL_CALL_SECONDS)
        supervisor.check()
        with contextlib.suppress(RunError):  # a busy SuperLink is asked again later
            online = link.online()
            yield from (f"{site} has connected." for site in sorted(online - present))
            yield from (f"{site} has gone." for site in sorted(present - online))
            present = online


def _check_expiry(kit: CoordinatorKit) -> None:
    end = expiry(kit.certificate)
    advice = "Run `trellis provision` again, and hand out the new kits."
    if end < datetime.now(UTC):
        raise StorageError(f"The coordinator's certificate expired on {end:%F}. {advice}")
    if end < datetime.now(UTC) + EXPIRY_NOTICE:
        log.warning("The coordinator's certificate expires on %s. %s", f"{end:%F}", advice)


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
