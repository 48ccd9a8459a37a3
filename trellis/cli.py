"""The `trellis` command. Each subcommand imports its own needs, so that all start quickly."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import trellis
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
Device = Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.")]


@app.command()
def run(
    preset: Annotated[str | None, Argument(help="A built-in preset, or a YAML file.")] = None,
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
) -> None:
    """Train a federation. With no arguments, on the embedded example."""
    from fedcore.settings.loading import parse_assignments

    trellis.run(
        preset,
        sites=site or None,
        settings=parse_assignments(assignments or []),
        out=out,
        resume=resume,
        engine="flower" if engine == Engine.FLOWER else "local",
        federation=federation,
    )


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
    host: Annotated[str, Option(metavar="HOST:PORT", help="Where sites reach the coordinator.")],
    sites: Annotated[str, Option(metavar="a,b,c", help="The sites' names.")],
    out: Annotated[Path, Option(metavar="KITS", help="Where the kits go.")],
) -> None:
    """Write one kit of certificates and keys for each party of a real federation."""
    from trellis.federation.provision import provision

    print(*provision(host, [name.strip() for name in sites.split(",")], out), sep="\n")


@app.command()
def coordinator(kit: Annotated[Path, Argument(help="The coordinator's kit.")]) -> None:
    """Serve a real federation, until stopped."""
    from trellis.federation.coordinator import serve

    serve(kit)


@app.command()
def site(
    kit: Annotated[Path, Argument(help="This site's kit.")],
    data: Annotated[Path, Option(metavar="DIR", help="This site's folder.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Where its results go.")] = None,
    device: Device = None,
) -> None:
    """Take part in a real federation, until stopped."""
    from trellis.federation.site import serve

    serve(kit, data, out, device)


def main() -> None:
    log_to_console()
    try:
        app()
    except (trellis.TrellisError, OSError) as error:
        sys.exit(f"error: {error}")
