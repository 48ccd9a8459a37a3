"""Start Flower's SuperNode from a kit, and keep of its log what a site's owner needs."""

import re
import sys

from fedcore.log import log
from trellis.federation.kits import SiteKit
from trellis.flower.executor import Line
from trellis.flower.runs import plain
from trellis.flower.supervisor import Command, Supervisor

RECORD = re.compile(r"(DEBUG|INFO|WARNING|ERROR|CRITICAL) *: *(.*)")
HALF_RECEIVED = re.compile(r"^Failed to receive message|status\. Ignoring message")
# The time to say goodbye, without which the SuperLink would refuse the site for a minute.
GRACE_SECONDS = 5


class SuperNode:
    def __init__(self, supervisor: Supervisor, kit: SiteKit, line: Line) -> None:
        self.kit = kit
        self.joined = False
        self.refused = False
        self._out_of_step = False
        self._level = "INFO"
        program = [sys.executable, "-m", Line.__module__]
        self.service = supervisor.start(
            "The SuperNode",
            [*program, *connection_options(kit), *line.supernode_options()],
            self._hear,
            environment={"FLWR_LOG_LEVEL": "INFO"},
            grace=GRACE_SECONDS,
        )

    @property
    def serving(self) -> bool:
        return self.service.running and not self._out_of_step

    def _hear(self, line: str) -> None:
        text = plain(line)
        if record := RECORD.match(text):
            self._level, text = record.groups()
        if text.startswith("SuperNode ID:"):
            self.joined = True
            log.info("Connected to %s as %s.", self.kit.address, self.kit.name)
        elif "Failed to initialize the connection" in text:
            self.refused = True
        elif HALF_RECEIVED.search(text):
            # The executor would wait for the rest, or leave a reply that delays every later one.
            self._out_of_step = True
        elif text and self.joined and self._level in ("ERROR", "CRITICAL"):
            log.warning("Flower: %s", text)


def connection_options(kit: SiteKit) -> Command:
    return [
        *("--superlink", str(kit.address)),
        *("--root-certificates", kit.authority),
        *("--auth-supernode-private-key", kit.key),
    ]
