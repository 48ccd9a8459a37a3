"""Score a site's current data with the model that an earlier run left it. Nothing is trained."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from client_app.anomaly.metrics import final_metrics, labels_of_tests
from client_app.anomaly.model import AnomalyModel
from client_app.anomaly.model_file import FORMAT as ANOMALY_FORMAT
from client_app.federation import Federation
from client_app.job import Outcome, Site, meet
from client_app.nodes import model as nodes
from client_app.nodes.delivery import deliver
from client_app.nodes.training import labels_of
from fedcore import storage
from fedcore.data.forms import GraphPart, GraphSet, Split
from fedcore.data.schema import Schema
from fedcore.data.writing import write_table
from fedcore.errors import DataError
from fedcore.pages.templates import PAGE_NAME


def load_schema(model_dir: Path) -> Schema:
    """Return the schema by which the site's current data is read."""
    if not (path := model_dir / nodes.FILE).is_file():
        raise DataError(
            f"There is no model to rescore with in {model_dir}. A site must have the name, and a "
            "real one the results folder, that it had in that run."
        )
    return Schema.model_validate(storage.load(path, ANOMALY_FORMAT, nodes.FORMAT).facts["schema"])


async def rescore(site: Site[Any], federation: Federation, model_dir: Path) -> Outcome:
    site.schema.require_values(site.data)
    if site.settings.task == "anomaly":
        return _rescore_graphs(site, federation, model_dir)
    await meet(site.shared, site.settings, federation)
    return await _rescore_nodes(site, federation, model_dir)


async def _rescore_nodes(site: Site[GraphPart], federation: Federation, model_dir: Path) -> Outcome:
    """Take part in the model's neighbor sums anew, and keep those with it."""
    frozen = nodes.NodesModel.load(model_dir, site.device)
    labels = labels_of(site.data, site.schema, frozen.positive)
    # A new week's transactions may share hardly an edge with the old ones.
    if not frozen.has_labels_like(site.data, labels.classes):
        frozen = frozen.for_graph(site.data, site.warn)
    pipeline = frozen.pipeline(site.shared, shared=site.shared is not site.data)
    await pipeline.exchange(federation.edges)
    model = nodes.NodesModel.of(pipeline, federation.edges.received, frozen.usual)

    # Any label that the models did not see tests them.
    seen = np.isin(pipeline.learned.get("split", site.data.split), [Split.TRAIN, Split.VAL])
    split = np.where((labels.split == Split.NONE) | seen, Split.NONE, Split.TEST)
    return Outcome(deliver(site, model, labels._replace(split=split)))


def _rescore_graphs(site: Site[GraphSet], federation: Federation, model_dir: Path) -> Outcome:
    """A detector needs nothing of other sites."""
    page = site.folder / PAGE_NAME if site.settings.pages else None
    table = AnomalyModel.load(model_dir, site.device).score(site.data, site.warn, page)
    shutil.copytree(model_dir, site.folder / "model", dirs_exist_ok=True)
    write_table(table, site.folder / "scores.csv")
    rows = table.set_index("graph").loc[site.data.graph_ids]
    scores, flagged = rows["score"].to_numpy(), rows["flagged"].to_numpy()
    federation.counts = {"flagged graphs": int(flagged.sum())}
    return Outcome(final_metrics(labels_of_tests(site.data), scores, flagged))
