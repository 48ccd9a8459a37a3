"""Score new data with a saved model, offline."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pandas import DataFrame

from client_app.anomaly import model as anomaly
from client_app.anomaly.model_file import FORMAT as ANOMALY_FORMAT
from client_app.nodes import model as nodes
from fedcore import storage
from fedcore.data.folder import read_for_scoring
from fedcore.data.forms import GraphPart
from fedcore.data.problems import counted, listed
from fedcore.data.writing import write_table
from fedcore.device import choose_device
from fedcore.errors import DataError, SettingsError
from fedcore.log import log, log_to_console
from fedcore.nodes.custom import Factory, register
from fedcore.progress import showing

MODELS: dict[str, Any] = {"anomaly": anomaly.AnomalyModel, "nodes": nodes.NodesModel}


@dataclass(frozen=True)
class Model:
    """A site's delivered model."""

    task: str
    _model: anomaly.AnomalyModel | nodes.NodesModel

    @showing("Scoring")
    def score(self, data: Any, page: str | PathLike[str] | None = None) -> DataFrame:
        """Return the table of scores.csv or predictions.csv for a folder, or for objects.

        A detector of anomalies also writes its `page`, if a file is named for it.
        """
        log_to_console()
        schema = self._model.schema
        if isinstance(data, str | PathLike):
            site = read_for_scoring(Path(data), schema, self.task)
        else:
            from fedcore.data.objects import read_objects

            site = read_objects("this site", data, self.task, schema)
        for notice in site.notices:
            log.info("%s", notice)
        schema.require_values(site.data)
        data = site.data
        if isinstance(data, GraphPart) and isinstance(self._model, nodes.NodesModel):
            _require_known_neighbors(self._model, data)
        if isinstance(self._model, anomaly.AnomalyModel):
            return self._model.score(data, log.warning, Path(page) if page else None)
        return self._model.score(data, warn=log.warning)


def _require_known_neighbors(model: nodes.NodesModel, data: GraphPart) -> None:
    """An edge to a node of the run that is not listed would count as one to another site."""
    absent = sorted(set(data.far_names).intersection(model.sums.node_ids))
    if absent and not model.sums.is_for_another_graph(data):
        raise DataError(
            f"Edges lead to {counted(len(absent), 'node')} that this site had in the run and does "
            f"not list now: {listed(absent, 3)}. Add the new nodes and edges to the folder of the "
            "run, and score all of it."
        )


def load_model(
    model_dir: str | PathLike[str], device: str = "auto", network: Factory | None = None
) -> Model:
    """Open the `model` folder that a run left at a site.

    If the run had a `network` of your own that cannot be imported by its name, pass it again.
    """
    folder = Path(model_dir)
    facts = storage.load(folder / "model.safetensors", ANOMALY_FORMAT, nodes.FORMAT).facts
    if network is not None and "architecture" in facts:
        register(network, facts["architecture"]["network"])
    return Model(facts["task"], MODELS[facts["task"]].load(folder, choose_device(device)))


def score_to_file(model_dir: Path, data_dir: Path, out: Path, device: str) -> int:
    """Write the table for a folder, with any page beside it, and return its number of rows."""
    if out.is_dir():
        raise SettingsError(f"{out} is a folder. Give --out a file, such as {out / 'scores.csv'}.")
    page = out.with_name(f"{out.name}.html") if out.suffix == ".html" else out.with_suffix(".html")
    for folder in (data_dir, model_dir):
        if out.exists() and out.resolve().parent == folder.resolve():
            raise SettingsError(f"{out} is one of the files in {folder}. Choose another --out.")
    table = load_model(model_dir, device).score(data_dir, page)
    write_table(table, out)
    return len(table)
