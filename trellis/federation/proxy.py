"""nginx in front of the SuperLink."""

import os
import shutil
from pathlib import Path

import jinja2

from fedcore.errors import RunError
from trellis.federation.kits import Address, CoordinatorKit
from trellis.flower.environment import LOOPBACK
from trellis.flower.supervisor import Listener, Supervisor

TEMPLATE = Path(__file__).with_name("nginx.conf.jinja")


def find_nginx() -> str:
    # Debian keeps it off the path of ordinary users.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin"])
    if found := shutil.which("nginx", path=path):
        return found
    raise RunError("The coordinator needs nginx. On Debian or Ubuntu: apt install nginx-light")


def proxy_configuration(address: Address, superlink_port: int, relay_port: int | None) -> str:
    """A federation on one machine listens on loopback, and any other on every interface."""
    listen = [f"{LOOPBACK if address.host in (LOOPBACK, 'localhost') else '*'}:{address.port}"]
    if address.host == "::1":
        listen = [f"{LOOPBACK}:{address.port}", str(address)]
    elif ":" in address.host:
        listen.append(f"[::]:{address.port}")
    template = jinja2.Template(TEMPLATE.read_text(), trim_blocks=True, keep_trailing_newline=True)
    return template.render(listen=listen, superlink_port=superlink_port, relay_port=relay_port)


def start_proxy(
    supervisor: Supervisor, kit: CoordinatorKit, relay_port: int | None, listener: Listener
) -> None:
    folder = supervisor.folder / "proxy"
    folder.mkdir()
    # Links keep the kit's path, which may hold any character, out of the configuration.
    for path in (kit.authority, kit.certificate, kit.key):
        (folder / path.name).symlink_to(path)
    configuration = folder / "nginx.conf"
    configuration.write_text(proxy_configuration(kit.address, kit.superlink_port, relay_port))
    command = [find_nginx(), "-p", str(folder), "-c", str(configuration)]
    supervisor.start("nginx", command, listener)
    supervisor.wait_for_port(kit.address.port)
