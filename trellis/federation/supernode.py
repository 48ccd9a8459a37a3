"""Start Flower's SuperNode from a kit, and keep of its log what a site's owner needs."""

import re
from collections.abc import Mapping

from fedcore.log import log
from trellis.federation.kits import SiteKit
from trellis.flower.runs import plain
from trellis.flower.supervisor import Command, Supervisor, free_port

RECORD = re.compile(r"(DEBUG|INFO|WARNING|ERROR|CRITICAL) *: *(.*)")
ENVIRONMENT = {
    "FLWR_LOG_LEVEL": "INFO",
    # How often to look for a message to start a ClientApp for. The default is 1 s.
    "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.1",
}
# The time to say goodbye, without which the SuperLink would refuse the site for a minute.
GRACE_SECONDS = 5


class SuperNode:
    def __init__(
        self, supervisor: Supervisor, kit: SiteKit, node_config: Mapping[str, str]
    ) -> None:
        self.kit = kit
        self.joined = False
        self.refused = False
        self._level = "INFO"
        self.service = supervisor.start(
            "The SuperNode",
            supernode_command(kit, node_config),
            self._hear,
            environment=ENVIRONMENT,
            grace=GRACE_SECONDS,
        )

    def _hear(self, line: str) -> None:
        text = plain(line)
        if record := RECORD.match(text):
            self._level, text = record.groups()
        if text.startswith("SuperNode ID:"):
            self.joined = True
            log.info("Connected to %s as %s.", self.kit.address, self.kit.name)
        elif "Failed to initialize the connection" in text:
            self.refused = True
        elif text and self.joined and self._level in ("ERROR", "CRITICAL"):
            log.warning("Flower: %s", text)


def supernode_command(kit: SiteKit, node_config: Mapping[str, str]) -> Command:
    return [
        "flower-supernode",
        *("--superlink", str(kit.address)),
        *("--root-certificates", kit.authority),
        *("--auth-supernode-private-key", kit.key),
        *("--port", free_port()),
        *(
            "--node-config",
            " ".join(f"{key}={_quote(value)}" for key, value in node_config.items()),
        ),
    ]


def _quote(text: str) -> str:
    """Write a TOML string with no quote inside: Flower cuts at the first, even if escaped."""
    escaped = re.sub(r'["\\\x00-\x1f\x7f]', lambda match: f"\\u{ord(match[0]):04x}", text)
    return f'"{escaped}"'
