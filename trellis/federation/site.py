"""`trellis site`: a SuperNode and its resident executor, each started again when it stops."""

import contextlib
import json
import re
import sys
import tempfile
import time
from pathlib import Path

from fedcore import errors
from fedcore.errors import DeviceError, RunError, StorageError
from fedcore.log import log
from fedcore.progress import showing
from fedcore.settings.model import DEVICE_PATTERN, default_runs_folder
from trellis.federation.certificates import new_authority, new_server_identity
from trellis.federation.kits import SiteKit
from trellis.federation.preflight import check_connection
from trellis.federation.site_runs import Sweeper
from trellis.federation.supernode import SuperNode
from trellis.flower.environment import LOOPBACK
from trellis.flower.executor import Line
from trellis.flower.runs import pass_on
from trellis.flower.supervisor import Command, Service, Supervisor, free_port, supervise

VERDICT = "verdict.json"  # where the executor says what is wrong with data or device, or null
RETRY_SECONDS = 2
# After a crash, the SuperLink counts a site as connected, and refuses it, for up to 60 s.
REFUSED_SECONDS = 75


def serve(kit: Path, data: Path, out: Path | None, device: str | None, keep_days: float) -> None:
    """Take part in every run of the kit's federation, until Ctrl-C or SIGTERM."""
    opened = SiteKit.open(kit)
    if device and not re.fullmatch(DEVICE_PATTERN, device):
        raise DeviceError(f"The device is auto, cpu, cuda or cuda:N, not {device!r}.")
    log.info("The identity of %s is %s", opened.name, opened.identity())
    with contextlib.suppress(KeyboardInterrupt), supervise() as supervisor:
        check_connection(opened)
        node_config = {
            "name": opened.name,
            "kit": str(opened.folder),
            "data": str(data.expanduser().resolve()),
            "out": str(_writable(out or default_runs_folder())),
            **({"device": device} if device else {}),
        }
        line = Line(supervisor.folder, free_port())
        authority = new_authority()
        line.write(authority.certificate, *new_server_identity(LOOPBACK, authority))
        sweeper = Sweeper(Path(node_config["out"]), opened.name, keep_days)
        sweeper.sweep()
        executor = _Executor(supervisor, line, node_config)
        log.info("Results will be in %s", node_config["out"])
        _stay_connected(supervisor, opened, executor, sweeper)


class _Executor:
    def __init__(self, supervisor: Supervisor, line: Line, node_config: dict[str, str]) -> None:
        self.supervisor = supervisor
        self.line = line
        self.node_config = node_config
        self.service = self._start()

    def revive(self) -> None:
        status = self.supervisor.dismiss(self.service)
        log.warning("The executor stopped with status %s. Starting it again.", status)
        self.service = self._start()

    def _start(self) -> Service:
        """Return once the executor has checked data and device."""
        verdict = self.line.folder / VERDICT
        verdict.unlink(missing_ok=True)
        arguments: Command = [self.line.folder, self.line.port, json.dumps(self.node_config)]
        command = [sys.executable, "-m", "trellis.federation.resident", *arguments]
        service = self.supervisor.start("The executor", command, pass_on)
        with showing(f"Reading {self.node_config['data']}"):
            while service.running and not verdict.exists():
                time.sleep(0.05)
        if not verdict.exists():
            raise service.failure()
        if refusal := json.loads(verdict.read_text()):
            raise getattr(errors, refusal["kind"])(refusal["message"])
        return service


def _stay_connected(
    supervisor: Supervisor, kit: SiteKit, executor: _Executor, sweeper: Sweeper
) -> None:
    refused_since = None
    while True:
        node = SuperNode(supervisor, kit, executor.line)
        while node.serving and executor.service.running:
            sweeper.sweep()
            time.sleep(0.2)
        # Even one that still runs: it would wait for the reply of an executor that has gone.
        supervisor.dismiss(node.service)
        if not executor.service.running:
            executor.revive()
        elif node.joined:
            log.warning("The connection to the coordinator ended. Joining again.")
            refused_since = None
        elif not node.refused:
            raise node.service.failure()
        elif refused_since is None:
            refused_since = time.monotonic()
            log.warning(
                "The coordinator refused %s. That is normal for a minute after a crash, so this "
                "site keeps trying.",
                kit.name,
            )
        elif time.monotonic() - refused_since > REFUSED_SECONDS:
            raise RunError(
                f"The coordinator keeps refusing {kit.name}. Either this kit is in use on another "
                "machine, or its key was revoked. Ask the operator."
            )
        time.sleep(RETRY_SECONDS)
        _wait_for_coordinator(kit, sweeper)


def _wait_for_coordinator(kit: SiteKit, sweeper: Sweeper) -> None:
    """A site that has reached its coordinator once waits for it for as long as it takes."""
    said = set()
    while True:
        try:
            return check_connection(kit)
        except RunError as problem:
            if (cause := type(problem.__cause__)) not in said:
                said.add(cause)
                log.warning("%s", problem)
        sweeper.sweep()
        time.sleep(RETRY_SECONDS)


def _writable(folder: Path) -> Path:
    folder = folder.expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error.strerror}. Change --out.") from None
    return folder
