"""Read what a Python program hands over as a site: PyG, NetworkX or pandas objects."""

from collections.abc import Mapping
from typing import Any

import networkx as nx
import pandas as pd

from fedcore.consent import Policy
from fedcore.data.cells import Table
from fedcore.data.folder import SiteFolder, build
from fedcore.data.graphml import graph_tables
from fedcore.data.problems import Findings, printable
from fedcore.data.roles import ROLES
from fedcore.data.schema import Schema
from fedcore.data.site_file import column_key, site_from_keys
from fedcore.data.source import Inputs
from fedcore.data.typed import as_table, from_values
from fedcore.errors import DataError


def task_of(name: str, objects: Any) -> str:
    """Return the task that the objects are for."""
    if _is_tabular(objects):
        return _inputs(name, objects).task()
    from fedcore.data import pyg  # PyG takes seconds to import

    return pyg.task_of(objects)


def read_objects(name: str, objects: Any, task: str, model: Schema | None = None) -> SiteFolder:
    """Read objects to train on, or for a saved `model` to score."""
    scores_graphs = model is not None and task == "anomaly"
    if _is_tabular(objects):
        many = [objects] if scores_graphs and isinstance(objects, nx.Graph) else objects
        return build(_inputs(name, many).open(task, model))
    from fedcore.data import pyg

    if (found := pyg.task_of(objects)) != task and not scores_graphs:
        raise DataError(
            printable(f"The PyG data of {name} is for task={found}, not task={task}. ")
            + "For task=nodes give one `Data` object, and for task=anomaly a list of them."
        )
    findings = Findings(f"The PyG data of {name}")
    objects = objects if found == task else [objects]
    data = pyg.from_pyg(objects, to_train=model is None, model=model, findings=findings)
    return SiteFolder(name, data, Policy(), None, findings.notices)


def _is_tabular(objects: Any) -> bool:
    if isinstance(objects, list | tuple):
        return bool(objects) and all(isinstance(item, nx.Graph) for item in objects)
    return isinstance(objects, Mapping | pd.DataFrame | nx.Graph)


def _inputs(name: str, objects: Any) -> Inputs:
    """A mapping holds tables under the names of their files, and any keys of site.yaml."""
    findings = Findings(f"The data of {name}")
    given = dict(objects) if isinstance(objects, Mapping) else {_kind_of(objects): objects}
    site = site_from_keys({k: v for k, v in given.items() if k not in ROLES["anomaly"]}, findings)
    tables: dict[str, Table] = {}
    for kind in sorted(given.keys() & ROLES["anomaly"].keys()):
        value = given[kind]
        if isinstance(value, pd.DataFrame):
            tables |= _frame_table(kind, value, findings)
        elif kind == "edges" and _is_tabular(value) and not isinstance(value, Mapping):
            many = not isinstance(value, nx.Graph)
            graphs: list[tuple[object, Any]] = list(enumerate(value if many else [value]))
            tables |= graph_tables("NetworkX", graphs, findings, many=many)
        else:
            findings.problem(f"`{kind}` must be a pandas DataFrame, not {type(value).__name__}.")
    findings.raise_problems()
    return Inputs(name, site, {**tables}, findings)


def _kind_of(objects: Any) -> str:
    """A lone table is known by its columns."""
    names = {column_key(str(name)) for name in objects} if isinstance(objects, pd.DataFrame) else ()
    kinds = {"smiles": "molecules", "event": "events", "time": "transactions"}
    return next((kind for column, kind in kinds.items() if column in names), "edges")


def _frame_table(kind: str, frame: pd.DataFrame, findings: Findings) -> dict[str, Table]:
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    columns = [(name, frame.index.get_level_values(name)) for name in levels] + list(frame.items())
    try:
        typed = [(str(name), from_values(column)) for name, column in columns]
        return {kind: as_table(f"The table {kind}", typed)}
    except ValueError as error:
        findings.problem(f"The table {kind} cannot be read: {error}")
        return {}
