"""A SuperLink on this machine's loopback address: start it, and use its control API."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from flwr.proto.control_pb2 import (
    ListNodesRequest,
    ListRunsRequest,
    RegisterNodeRequest,
    StopRunRequest,
    UnregisterNodeRequest,
)
from flwr.proto.node_pb2 import NodeInfo
from flwr.proto.run_pb2 import Run
from flwr.supercore.control import ControlHttpClient

from fedcore.errors import RunError
from trellis.flower.environment import LOOPBACK, keep_loopback_direct
from trellis.flower.supervisor import Command, Listener, Supervisor


@dataclass(frozen=True)
class SuperLink:
    """Where a SuperLink listens, and the authority behind its certificate if it uses TLS."""

    port: int
    authority: Path | None = None

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    def start(
        self, supervisor: Supervisor, options: Command, listener: Listener | None = None
    ) -> None:
        """Start the SuperLink, and the SuperExec that runs its ServerApps.

        Its state stays in memory, so no message ever reaches the disk.
        """
        where: Command = ["--host", LOOPBACK, "--port", self.port]
        supervisor.start(
            "The SuperLink",
            ["flower-superlink", *where, "--isolation", "process", *options],
            listener,
            environment=log_level("ERROR"),
        )
        supervisor.wait_for_port(self.port)
        trust: Command = (
            ["--root-certificates", self.authority] if self.authority else ["--insecure"]
        )
        supervisor.start(
            "The SuperExec",
            ["flower-superexec", "--runtime-api-address", self.address, *trust],
            listener,
            # A ServerApp inherits this. Its failure is read from the run's status instead.
            environment=log_level("CRITICAL"),
        )

    def register(self, name: str, public_key: bytes) -> None:
        """Admit the SuperNode that holds this PEM key."""
        with self._control() as control:
            control.RegisterNode(RegisterNodeRequest(public_key=public_key, name=name))

    def unregister(self, node_id: int) -> None:
        """Refuse a SuperNode's every call from now on, and its key until the next start."""
        with self._control() as control:
            control.UnregisterNode(UnregisterNodeRequest(node_id=node_id))

    def nodes(self) -> list[NodeInfo]:
        """Return the SuperNodes that are registered."""
        with self._control() as control:
            nodes = control.ListNodes(ListNodesRequest()).nodes_info
        return [node for node in nodes if node.status != "unregistered"]

    def online(self) -> set[str]:
        """Return the names of the SuperNodes that are connected."""
        return {node.name for node in self.nodes() if node.status == "online"}

    def runs(self) -> dict[int, Run]:
        with self._control() as control:
            return dict(control.ListRuns(ListRunsRequest()).run_dict)

    def unfinished_runs(self) -> list[Run]:
        return [run for run in self.runs().values() if run.status.status != "finished"]

    def stop_run(self, run_id: int) -> None:
        with self._control() as control:
            control.StopRun(StopRunRequest(run_id=run_id))

    @contextmanager
    def _control(self) -> Iterator[ControlHttpClient]:
        keep_loopback_direct()
        authority = self.authority.read_bytes() if self.authority else None
        client = ControlHttpClient.from_server_address(self.address, not authority, authority, [])
        try:
            with closing(client):
                yield client
        except httpx.HTTPError as error:
            raise RunError(f"The SuperLink at {self.address} does not answer: {error}") from error


def log_level(level: str) -> dict[str, str]:
    """Return the environment that sets Flower's log level, unless the user has chosen one."""
    return {"FLWR_LOG_LEVEL": os.environ.get("FLWR_LOG_LEVEL", level)}
