"""Start a run in any of the three engines."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from client_app.checkpoints import Checkpoints
from client_app.source import SIMULATED, Source, frozen_schema, read_source, results_folder
from fedcore.data.benchmarks import count_sites
from fedcore.data.forms import GraphPart
from fedcore.data.ownership import Part, require_a_shared_edge, require_one_owner
from fedcore.data.schema import Outline, agree
from fedcore.data.site_names import name_problem
from fedcore.errors import DataError, PolicyError, RunError, SettingsError
from fedcore.log import log, log_to_console
from fedcore.measures import combine, load_figures
from fedcore.nodes.architecture import BUILT_IN
from fedcore.progress import counted, showing
from fedcore.settings import Settings, resolve
from server_app.clock import Wait
from server_app.rescoring import rescoring_settings
from server_app.round_log import headlines
from server_app.run_folder import RunFolder, new_run_id
from server_app.standing import describe_step
from server_app.wording import list_names

Folder = str | PathLike[str]


@dataclass(frozen=True)
class Result:
    """A completed run."""

    folder: Path
    summary: dict[str, Any]
    """The content of summary.json."""
    history: list[dict[str, Any]]
    """The rows of metrics.jsonl, one a round."""

    @property
    def metrics(self) -> dict[str, Any]:
        """The figures of the delivered models, overall and under `by_site`.

        A simulation has the sites' folders at hand, so it includes what they did not send.
        """
        found = {site: load_figures(self.folder / "sites" / site) for site in self.summary["sites"]}
        own = {site: figures for site, figures in found.items() if figures is not None}
        if own.keys() != found.keys():
            return dict(self.summary["metrics"])
        by_site = {site: combine([figures]) for site, figures in own.items()}
        return combine(own.values()) | {"by_site": by_site}

    def model_dir(self, site: str) -> Path:
        """The folder to give to `trellis.load_model`."""
        return self.folder / "sites" / site / "model"


def run(
    preset: Folder | None = None,
    *,
    sites: Sequence[Folder] | Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    out: Folder | None = None,
    resume: bool = False,
    engine: Literal["local", "flower"] = "local",
    federation: Folder | None = None,
    network: Callable[..., Any] | None = None,
    rescore: Folder | None = None,
) -> Result:
    """Train a federation, and return its result or raise a `TrellisError`.

    Args:
        preset: a built-in preset, or a YAML file of settings.
        sites: one folder for each site. The local engine also takes a mapping from a site's name
            to its folder, or to PyG, NetworkX or pandas objects.
            By default `dataset` is dealt out to simulated sites.
        settings: single keys, such as `{"task": "nodes", "rounds": 10}`.
        out: the run's folder; by default a new one under `runs/`.
        resume: continue the run in `out`.
        engine: simulate in this process, or through `flwr run`.
        federation: the coordinator's kit, to run on its real sites instead.
        network: for `nodes`, the class of a PyG module to use in place of GFL-SAR.
        rescore: a finished run's folder, whose frozen models score the sites' current data.
    """
    log_to_console()
    keys = dict(settings or {})
    given = {"preset": preset and str(preset), "out": out and str(out), "resume": resume}
    given["rescore"] = rescore and str(rescore)
    keys |= {key: value for key, value in given.items() if value}
    if network is not None:
        from fedcore.nodes.custom import register

        keys["classifier.network"] = register(network)
    _check_sites(sites)
    named = dict(sites) if isinstance(sites, Mapping) else {}
    if sites and not named:
        keys["site-dirs"] = [str(site) for site in sites]
    if named:
        keys["site-names"] = sorted(named)
    if (named and engine != "local") or (sites and federation):
        raise SettingsError("Named sites need the local engine, and a federation has its own.")

    chosen, folder = _prepare(keys, named)
    with showing(lambda: describe_step(folder)):
        if federation:
            from trellis.federation.submit import run_federation

            run_federation(chosen, Path(federation))
        else:
            _simulate(chosen, named, engine)
    if not folder.summary.exists():
        raise RunError(f"The run did not complete. Its log is {folder.log}.")
    result = Result(folder.path, json.loads(folder.summary.read_text()), folder.history())
    if result.metrics != result.summary["metrics"]:
        log.info("With what the sites kept to themselves: %s", headlines(result.metrics))
    return result


def _check_sites(sites: object) -> None:
    folders = isinstance(sites, list | tuple) and all(isinstance(s, str | PathLike) for s in sites)
    if sites is not None and not (sites and (folders or isinstance(sites, Mapping))):
        raise SettingsError(
            "`sites` must be a list of one or more folders, or map names to folders or objects."
        )


def _prepare(keys: dict[str, Any], named: Mapping[str, Any]) -> tuple[Settings, RunFolder]:
    """Settle the settings, with absolute paths, and refuse a folder that is in use."""
    settings = resolve(keys)
    keys["out"] = _absolute(settings.out or Path("runs") / new_run_id())
    keys["data-dir"] = _absolute(settings.data_root)
    if settings.site_dirs:
        keys["site-dirs"] = [_absolute(path) for path in settings.site_dirs]
    if settings.rescore:
        keys["rescore"] = _absolute(settings.rescore)
    folder = RunFolder(Path(keys["out"]))
    if settings.resume:
        return folder.resumed_settings(resolve(keys)), folder
    folder.check_unused()
    if settings.rescore:
        return rescoring_settings(resolve(keys)), folder
    first = next(iter([*named.values(), *settings.site_dirs]), None)
    if first is not None and "task" not in settings.model_fields_set:
        keys["task"] = _task_of(first)
    return resolve(keys), folder


def _simulate(settings: Settings, named: Mapping[str, Any], engine: str) -> None:
    if settings.site_names and not (named or settings.site_dirs):
        raise SettingsError(
            f"This run is for the sites {', '.join(settings.site_names)}. Give their data, or "
            "their federation's kit."
        )
    if RunFolder(Path(str(settings.out))).is_complete():
        log.info("The run in %s is complete, and every site has its model.", settings.out)
        return
    if settings.task == "nodes" and settings.classifier.network not in BUILT_IN:
        from fedcore.nodes.custom import find

        find(settings.classifier.network)
    sources = _read_all(settings, named)
    if settings.resume:
        _refuse_changed_data(settings, sources)
    sites = len(sources) or count_sites(settings)
    if engine == "local":
        from trellis.local import node_configs, run_locally
        from trellis.workers import grid_for

        with grid_for(node_configs(sites, sources), settings) as grid:
            run_locally(settings, grid)
    elif engine == "flower":
        from trellis.flower.simulation import run_simulation

        del sources  # each simulated SuperNode reads its own
        run_simulation(settings, sites)
    else:
        raise SettingsError(f"The engine is `local` or `flower`, not {engine!r}.")


def _refuse_changed_data(settings: Settings, sources: list[Source]) -> None:
    """Stop at once, or the others would finish the run without that site."""
    for source in sources:
        checkpoints = Checkpoints(results_folder("", source.name, settings, {SIMULATED: True}))
        if "checksum" in checkpoints:
            checkpoints.require_same_data(source.name, source.data)


def _read_all(settings: Settings, named: Mapping[str, Any]) -> list[Source]:
    """Check every site's data before anything starts, and report all problems at once."""
    sources, problems = [], []
    given: list[tuple[str | None, Any]] = [(None, path) for path in settings.site_dirs]
    given += named.items()
    wait = Wait("Reading")
    for index, (name, data) in enumerate(counted(given, "sites read")):
        wait.show_progress([f"{len(given) - index} of {len(given)} sites"])
        try:
            sources.append(source := _read(name, data, settings))
            source.require_consent(settings, Path(str(settings.out), "sites", source.name))
        except (DataError, PolicyError) as error:
            problems.append(error)
    if problems:
        raise type(problems[0])("\n".join(map(str, problems)))
    for notice in dict.fromkeys(notice for source in sources for notice in source.notices):
        log.info("%s: %s", list_names(s.name for s in sources if notice in s.notices), notice)
    for name, uses in Counter(source.name for source in sources).items():
        if uses > 1:
            raise SettingsError(f"{uses} sites are called {name}. Rename their folders.")
    _require_one_graph(sources, settings)
    return sources


def _require_one_graph(sources: list[Source], settings: Settings) -> None:
    """The coordinator can check only the nodes on edges between sites. Here all are at hand."""
    from pandas.util import hash_array

    parts = {
        source.name: Part(hash_array(data.far_names), hash_array(data.node_names))
        for source in sources
        if isinstance(data := source.data, GraphPart)
    }
    require_one_owner(parts)
    if parts and settings.strategy != "alone":
        first, *others = (Outline.of(source.data) for source in sources)
        agree(first, others)  # raises what every site would raise of the classes
    if settings.neighbors != "none":
        require_a_shared_edge(parts)


def _read(name: str | None, data: Any, settings: Settings) -> Source:
    if name is not None and (problem := name_problem(str(name))):
        raise SettingsError(problem)
    if isinstance(data, str | PathLike):
        return read_source(Path(data), settings, name)
    from fedcore.data.objects import read_objects

    schema = frozen_schema(str(name), settings) if settings.rescore else None
    site = read_objects(str(name), data, settings.task, schema)
    return Source(str(name), site.data, site.device, site.notices)


def _task_of(data: Any) -> str:
    if isinstance(data, str | PathLike):
        from fedcore.data.folder import infer_task

        return infer_task(Path(data))
    from fedcore.data.objects import task_of

    return task_of("the first site", data)


def _absolute(path: Folder) -> str:
    return str(Path(path).expanduser().resolve())
