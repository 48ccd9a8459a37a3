"""Read a site's folder, in any of its forms, and check it once."""

from dataclasses import dataclass, replace
from pathlib import Path

from fedcore.consent import Policy
from fedcore.data.forms import GraphPart, SiteData
from fedcore.data.graph_tables import build_graph_set
from fedcore.data.listing import Folder
from fedcore.data.molecules import build_molecules
from fedcore.data.node_tables import build_graph_part
from fedcore.data.schema import Schema
from fedcore.data.source import OpenFolder
from fedcore.progress import showing


@dataclass(frozen=True)
class SiteFolder:
    """A site's data and its own settings."""

    name: str
    data: SiteData
    policy: Policy
    device: str | None
    notices: list[str]  # what was merged, ignored or decided; for the site's own log
    positive: str | None = None  # the class to alert on
    network: str | None = None  # the one network of its own that the site lets a run load


@showing("Reading")
def read_folder(path: Path | str, task: str | None = None) -> SiteFolder:
    """Read a folder to train on. A `DataError` lists every problem."""
    site = build(Folder(Path(path)).open(task))
    return replace(site, policy=replace(site.policy, ledger=Path(path) / site.policy.ledger))


@showing("Reading")
def read_for_scoring(path: Path | str, schema: Schema, task: str) -> SiteFolder:
    """Read a folder for a saved model, whose schema says which columns count and what they are."""
    return build(Folder(Path(path)).open(task, schema))


def site_name(path: Path | str) -> str:
    """Return what a folder's site is called, without reading its tables."""
    return Folder(Path(path)).site.name or Path(path).resolve().name


def infer_task(path: Path | str) -> str:
    """Return the task that a folder is for, from site.yaml, file names and headers alone."""
    return Folder(Path(path)).task()


def build(source: OpenFolder) -> SiteFolder:
    """Turn opened tables into the internal form."""
    data: SiteData
    if source.task == "nodes":
        data = build_graph_part(source)
    elif "molecules" in source.tables:
        data = build_molecules(source)
    else:
        data = build_graph_set(source)
    site = source.site
    positive = data.positive if isinstance(data, GraphPart) else None
    policy = Policy(frozenset(site.allow), site.peers, site.epsilon, Path(site.ledger))
    notices = source.findings.notices
    return SiteFolder(source.name, data, policy, site.device, notices, positive, site.network)
