"""Submit a run with `flwr run`, follow its log, and find out how it really ended."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from fedcore.errors import RunError
from fedcore.log import log
from fedcore.settings import Settings
from fedcore.settings.run_config import to_run_config
from fedcore.version import RELEASE
from trellis.flower.superlink import SuperLink, log_level
from trellis.flower.supervisor import Command, Supervisor

COLOR = re.compile(r"\x1b\[[\d;]*m")
ACTOR_PREFIX = re.compile(r"^\(ClientAppActor pid=\d+\) ")
STARTED = re.compile(r"Successfully started run (\d+)")
# Greetings, a boxed error that is raised anyway, and the last calls of a run that was stopped.
CHATTER = re.compile(
    r"(🎊 )?Successfully installed |[╭│╰]|.*(Runtime task-token authentication|Run is finished)"
)
FAILURE_PREFIX = re.compile(r"^\w+ failed with exception: ")


def write_app(folder: Path, server: str, client: str, config: Mapping[str, Any]) -> Path:
    """Write a Flower app that holds no code, so that each party runs what it has installed."""
    manifest = {
        "project": {
            "name": "trellis",
            "version": RELEASE,
            "description": "Runs the installed Trellis",
            "license": "Apache-2.0",
            "dependencies": [],
        },
        "tool": {
            "flwr": {
                "app": {
                    "publisher": "trellis",
                    "components": {"serverapp": server, "clientapp": client},
                    "config": config,
                }
            }
        },
    }
    folder.mkdir(exist_ok=True)
    (folder / "pyproject.toml").write_text(tomli_w.dumps(manifest), encoding="utf-8")
    return folder


def run_trellis(
    supervisor: Supervisor, link: SuperLink, settings: Settings, options: Command = ()
) -> None:
    """Run the installed ServerApp and ClientApp with `settings`."""
    # `out` is given as an override, which the SuperLink shows to `trellis status`.
    config = to_run_config(settings) | {"out": ""}
    override = supervisor.folder / "override.toml"
    override.write_text(tomli_w.dumps({"out": settings.out}), encoding="utf-8")
    app = write_app(supervisor.folder / "app", "server_app.app:app", "client_app.app:app", config)
    run_app(supervisor, link, app, ["--run-config", override, *options])


def run_app(supervisor: Supervisor, link: SuperLink, app: Path, options: Command = ()) -> None:
    """Run the Flower app in the folder `app` to its end. Ctrl-C stops the run itself."""
    _write_connection(Path(supervisor.environment["FLWR_HOME"]), link)
    run = _RunLog()
    command: Command = ["flwr", "run", app, "--stream", *options]
    stream = supervisor.start("flwr run", command, run.hear, environment=log_level("CRITICAL"))
    try:
        supervisor.wait_for_end(stream)
    except KeyboardInterrupt:
        supervisor.dismiss(stream)
        if run.id is not None:
            with contextlib.suppress(RunError):
                link.stop_run(run.id)
        raise
    supervisor.dismiss(stream)
    if run.id is None:
        raise stream.failure()
    # `flwr run` exits with 0 whatever became of the run.
    ended = link.runs().get(run.id)
    if ended is None or (status := ended.status).status != "finished":
        raise RunError("The connection to the SuperLink broke before the run ended.")
    if status.sub_status != "completed":
        raise RunError(FAILURE_PREFIX.sub("", status.details) or f"The run {status.sub_status}.")


def plain(line: str) -> str:
    """Return a line of Flower's output without its decoration."""
    return ACTOR_PREFIX.sub("", COLOR.sub("", line))


def pass_on(line: str) -> None:
    """Log a line that another program printed."""
    if not CHATTER.match(text := plain(line)):
        log.info("%s", text)


class _RunLog:
    """Learns the run's id from what `flwr run` prints, and passes on the rest."""

    id: int | None = None

    def hear(self, line: str) -> None:
        if self.id is None:
            if started := STARTED.search(line):
                self.id = int(started[1])
        else:
            pass_on(line)


def _write_connection(home: Path, link: SuperLink) -> None:
    trust = {"root-certificates": str(link.authority)} if link.authority else {"insecure": True}
    connections = {"default": "trellis", "trellis": {"address": link.address, **trust}}
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(tomli_w.dumps({"superlink": connections}), encoding="utf-8")
