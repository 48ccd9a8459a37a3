"""`trellis status` and `trellis stop`: look at a federation from its coordinator's machine."""

import os
import time
from datetime import UTC, datetime
from pathlib import Path

from flwr.proto.node_pb2 import NodeInfo
from flwr.proto.run_pb2 import Run
from pydantic import BaseModel

from fedcore.errors import RunError
from fedcore.log import log
from server_app.run_folder import RunFolder
from server_app.standing import Standing
from server_app.wording import list_names, resume_advice
from trellis.federation.certificates import expiry, served_expiry
from trellis.federation.kits import CoordinatorKit
from trellis.flower.supervisor import is_listening

STOP_SECONDS = 60


class SiteStatus(BaseModel):
    connected: bool
    since: datetime | None
    """When it came or went. None if it has not been seen since the coordinator started."""

    @classmethod
    def of(cls, node: NodeInfo | None) -> "SiteStatus":
        connected = bool(node and node.status == "online")
        since = node and (node.last_activated_at if connected else node.last_deactivated_at)
        return cls(connected=connected, since=datetime.fromisoformat(since) if since else None)

    def __str__(self) -> str:
        if not self.since:
            return "not connected"
        return f"{'connected' if self.connected else 'gone'} since {self.since.astimezone():%F %T}"


class Status(BaseModel):
    address: str
    serving: bool
    certificate_expires: datetime
    sites: dict[str, SiteStatus]
    busy: bool
    run: Standing | None
    """The run in progress, or else the latest."""

    def __str__(self) -> str:
        days = (self.certificate_expires - datetime.now(UTC)).days
        left = f"in {days} days" if days >= 0 else "which has passed"
        rows = [
            ("Coordinator", f"serving at {self.address}" if self.serving else "not running"),
            ("Certificate", f"expires on {self.certificate_expires:%F}, {left}"),
            *((f"Site {name}", str(site)) for name, site in self.sites.items()),
            *self._run_rows(),
        ]
        width = max(len(label) for label, _ in rows)
        return "\n".join(f"{label:{width}}  {text}" for label, text in rows)

    def _run_rows(self) -> list[tuple[str, str]]:
        if not (run := self.run):
            return [("Run", "one that was started with `flwr run`" if self.busy else "none")]
        rows = [("Run", f"{run.status}, with {run.rounds} rounds done, in {run.folder}")]
        if step := run.waiting:
            seconds = (datetime.now(UTC) - step.since).total_seconds()
            whom = f", waiting for {list_names(step.sites)}" if step.sites else ""
            rows.append(("Step", f"{step.step}, for {seconds:.0f} s{whom}"))
        if run.error:
            rows.append(("Error", " ".join(run.error.split())))
        return rows


def read_status(kit: Path) -> Status:
    opened = CoordinatorKit.open(kit)
    link, serving = opened.superlink, is_listening(opened.superlink_port)
    nodes = {node.name: node for node in link.nodes()} if serving else {}
    active = link.unfinished_runs()[:1] if serving else []
    folder = _folder_of(active[0]) if active else _latest(opened)
    run = Standing.read(folder) if folder else None
    if run and active and run.status != "running" and not _has_begun(active[0], run):
        run.status, run.error = "starting", None
    return Status(
        address=str(opened.address),
        serving=serving,
        certificate_expires=served_expiry(link.port) if serving else expiry(opened.certificate),
        sites={name: SiteStatus.of(nodes.get(name)) for name in opened.site_keys()},
        busy=bool(active),
        run=run,
    )


def stop_run(kit: Path) -> None:
    """Return once the run's folder is free for a resume."""
    link = CoordinatorKit.open(kit).running_superlink()
    if not (runs := link.unfinished_runs()):
        log.info("No run is in progress.")
    for run in runs:
        link.stop_run(run.run_id)
        folder, deadline = _folder_of(run), time.monotonic() + STOP_SECONDS
        while folder and RunFolder(folder).is_claimed():
            if time.monotonic() > deadline:
                raise RunError("The run does not react. Restart the coordinator to end it.")
        advice = f" {resume_advice(folder)}" if folder else ""
        log.info("The run has stopped.%s", advice)


def _folder_of(run: Run) -> Path | None:
    out = run.override_config["out"].string
    return Path(out) if out else None


def _latest(kit: CoordinatorKit) -> Path | None:
    if not kit.latest_run.exists():
        return None
    folder = Path(os.fsdecode(kit.latest_run.read_bytes()))
    return folder if folder.exists() else None


def _has_begun(run: Run, standing: Standing) -> bool:
    """Flower takes a minute to notice a ServerApp that was killed, which is not starting."""
    written = RunFolder(standing.folder).log
    submitted = datetime.fromisoformat(run.pending_at).timestamp()
    return written.exists() and written.stat().st_mtime > submitted
