"""The `trellis` command. Each subcommand imports its own needs, so that all start quickly."""

import atexit
import gc
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import trellis
from fedcore.errors import RunError
from fedcore.log import log_to_console

app = typer.Typer(
    help="Federated graph learning for organisations that cannot pool their data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
)


class Engine(StrEnum):
    LOCAL = "local"
    FLOWER = "flower"


class Task(StrEnum):
    ANOMALY = "anomaly"
    NODES = "nodes"


SiteFolder = Annotated[Path, Argument(metavar="DIR", help="A site's folder.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting. Repeatable.")
]
CoordinatorKit = Annotated[Path, Argument(metavar="COORDINATOR_KIT")]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.")]


@app.command()
def run(
    preset: Annotated[str | None, Argument()] = None,
    assignments: Assignments = None,
    site: Annotated[
        list[Path] | None, Option(metavar="DIR", help="One simulated site's folder. Repeatable.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run's folder.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    engine: Annotated[Engine, Option(help="In this process, or by `flwr run`.")] = Engine.LOCAL,
    federation: Annotated[
        Path | None, Option(metavar="KIT", help="The coordinator's kit: run on its real sites.")
    ] = None,
    rescore: Annotated[
        Path | None,
        Option(metavar="RUN_DIR", help="Do not train: score with this finished run's models."),
    ] = None,
) -> None:
    """Train a federation. With no arguments, on the embedded example.

    PRESET is a built-in preset, or a YAML file of settings.
    """
    from fedcore.settings.loading import parse_assignments

    result = trellis.run(
        preset,
        sites=site or None,
        settings=parse_assignments(assignments or []),
        out=out,
        resume=resume,
        engine="flower" if engine == Engine.FLOWER else "local",
        federation=federation,
        rescore=rescore,
    )
    if left := result.summary["left"]:
        raise RunError(f"The run is over, but {', '.join(left)} got no model.")


@app.command()
def check(
    folder: SiteFolder,
    task: Annotated[Task | None, Option(help="By default the files decide.")] = None,
    assignments: Assignments = None,
) -> None:
    """Say what a folder would be read as, and what is wrong with it."""
    from fedcore.settings.loading import parse_assignments

    print(trellis.check(folder, task and task.value, parse_assignments(assignments or [])))


@app.command()
def split(
    folder: SiteFolder,
    sites: Annotated[int, Option(metavar="N", help="How many sites to make.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where their folders go.")],
    seed: int = 0,
) -> None:
    """Deal one folder out to simulated sites."""
    print(*trellis.split(folder, sites, out, seed), sep="\n")


@app.command()
def score(
    model_dir: Annotated[Path, Argument(help="The `model` folder that a run left at the site.")],
    data_dir: Annotated[Path, Argument(help="A folder of data to score.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="Where the table goes.")],
    device: Device = None,
) -> None:
    """Score a folder with a saved model, offline."""
    from trellis.scoring import score_to_file

    rows = score_to_file(model_dir, data_dir, out, device or "auto")
    print(f"Wrote {rows:,} rows to {out}")


@app.command()
def report(run_dir: Annotated[Path, Argument(help="A run's folder.")]) -> None:
    """Write report.html for a run that is finished, failed or in progress."""
    from server_app.report.page import write_report

    print(f"Wrote {write_report(run_dir)}")


@app.command()
def provision(
    out: Annotated[Path, Option(metavar="KITS", help="The folder of the kits.")],
    host: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where sites reach the coordinator.")
    ] = None,
    sites: Annotated[str | None, Option(metavar="a,b,c", help="The sites' names.")] = None,
    add: Annotated[str | None, Option(metavar="SITE", help="Write one more site's kit.")] = None,
    revoke: Annotated[str | None, Option(metavar="SITE", help="Shut a site out.")] = None,
    renew: Annotated[bool, Option("--renew", help="Renew the coordinator's certificate.")] = False,
) -> None:
    """Write a kit for each party of a real federation, or change its members."""
    from trellis.federation import provision as kits

    match host, sites, add, revoke, renew:
        case str(address), str(names), None, None, False:
            listed = [name.strip() for name in names.split(",")]
            print(*kits.provision(address, listed, out), sep="\n")
        case None, None, str(name), None, False:
            print(kits.add_site(name, out))
        case None, None, None, str(name), False:
            kits.revoke_site(name, out)
        case None, None, None, None, True:
            kits.renew(out)
        case _:
            raise typer.BadParameter("Give --host and --sites, or one of --add, --revoke, --renew.")


@app.command()
def coordinator(kit: CoordinatorKit) -> None:
    """Serve a real federation, until stopped."""
    from trellis.federation.coordinator import serve

    serve(kit)


@app.command()
def status(
    kit: CoordinatorKit,
    as_json: Annotated[bool, Option("--json", help="For a monitor.")] = False,
) -> None:
    """Show who is connected, what is running, and when the certificate expires."""
    from trellis.federation.status import read_status

    found = read_status(kit)
    print(found.model_dump_json(indent=2) if as_json else found)
    raise typer.Exit(0 if found.serving else 1)


@app.command()
def stop(kit: CoordinatorKit) -> None:
    """Stop the federation's run, so that it can be resumed."""
    from trellis.federation.status import stop_run

    stop_run(kit)


@app.command()
def site(
    kit: Annotated[Path, Argument(metavar="SITE_KIT")],
    data: Annotated[Path, Option(metavar="DIR", help="This site's folder.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Where its results go.")] = None,
    device: Device = None,
    keep_days: Annotated[
        float, Option(min=1, metavar="DAYS", help="How long an unfinished run's keys are kept.")
    ] = 14,
) -> None:
    """Take part in a real federation, until stopped."""
    from trellis.federation.site import serve

    serve(kit, data, out, device, keep_days)


@app.command()
def runs(
    out: Annotated[Path | None, Option(metavar="DIR", help="As given to `trellis site`.")] = None,
    remove: Annotated[
        list[str] | None, Option(metavar="RUN", help="Delete a run, model and all. Repeatable.")
    ] = None,
) -> None:
    """List a site's runs, or remove some."""
    from trellis.federation.site_runs import describe_runs, remove_runs

    remove_runs(out, remove or [])
    print(describe_runs(out))


def main() -> None:
    if sys.getfilesystemencoding() == "ascii":  # as under LC_ALL=C: no other name could be opened
        python = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, python, os.environ | {"PYTHONUTF8": "1"})
    log_to_console()
    # Imports make a million objects that live to the end. Searching them for cycles, again and
    # again and once more at exit, took a quarter of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (trellis.TrellisError, OSError) as error:
        sys.exit(f"error: {error}")
