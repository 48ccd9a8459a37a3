"""`trellis split`: deal one folder out to simulated sites."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import yaml

from fedcore.arrays import IntArray
from fedcore.data.cells import Table
from fedcore.data.far_ends import have_lookalikes, locate_own_ends, names_sites
from fedcore.data.folder import build
from fedcore.data.forms import GraphPart, GraphSet, SiteData
from fedcore.data.listing import Folder
from fedcore.data.problems import printable
from fedcore.data.roles import ENDS
from fedcore.data.schema import Outline, agree
from fedcore.data.site_file import SITE_FILE, column_key
from fedcore.data.source import OpenFolder
from fedcore.errors import DataError, SettingsError
from fedcore.progress import showing
from fedcore.seeds import derive_seed
from fedcore.settings.model import MAX_SITES


@showing("Splitting")
def split(folder: Path | str, sites: int, out: Path | str, seed: int = 0) -> list[Path]:
    """Deal graphs or nodes at random to new folders `out/site-N`, and return those.

    Each site gets an even share of every label and split, and only the rows that concern it.
    """
    if not 1 <= sites <= MAX_SITES:
        raise SettingsError(f"The number of sites must be from 1 to {MAX_SITES}, not {sites}.")
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DataError(f"{printable(str(out))} is not empty. Name a new folder for the sites.")
    source = Folder(Path(folder)).open()
    data = build(source).data
    classes = list(data.labels.values) if isinstance(data, GraphPart) else []
    outline = Outline.of(data).model_copy(update={"classes": classes})
    agree(outline, [])  # all the data is here, so a single class is an error
    names = [f"site-{index:0{len(str(sites - 1))}}" for index in range(sites)]
    if isinstance(data, GraphSet):
        tables, owners = source.tables, _deal_graphs(source, data, sites, seed)
    else:
        tables, owners = _deal_nodes(source, data, names, seed)

    site_file = _site_file(source, data, outline)
    out.mkdir(parents=True, exist_ok=True)
    # Sites appear only once all are written, so that a failure leaves no partial federation.
    with tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as staging:
        for index, name in enumerate(names):
            site = Path(staging, name)
            site.mkdir(mode=0o700)
            (site / SITE_FILE).write_text(site_file, encoding="utf-8")
            for role, table in tables.items():
                _write(table.keep((owners[role] == index).any(axis=0)), site / role)
        return [Path(staging, name).rename(out / name) for name in names]


def _deal(strata: list[IntArray], sites: int, seed: int) -> IntArray:
    """Return each item's site, and a last entry -1 for whatever is no item."""
    shuffled = np.random.default_rng(derive_seed(seed, "sites")).permutation(len(strata[0]))
    owner = np.full(len(shuffled) + 1, -1)
    owner[np.lexsort([shuffled, *strata])] = np.arange(len(shuffled)) % sites
    return owner


def _deal_graphs(source: OpenFolder, data: GraphSet, sites: int, seed: int) -> dict[str, IntArray]:
    """Return for each table [1, rows]: the site that gets each row."""
    if (training := data.counts()["train"]) < sites:
        raise DataError(f"{training:,} training graphs cannot be dealt out to {sites} sites.")
    owner = _deal([data.labels, data.trains.astype(np.int64)], sites, seed)
    ids = pa.array(data.graph_ids, pa.string())
    return {
        role: owner[table["graph" if "graph" in table else "smiles"].positions_in(ids)][None]
        for role, table in source.tables.items()
    }


def _deal_nodes(
    source: OpenFolder, data: GraphPart, names: list[str], seed: int
) -> tuple[dict[str, Table], dict[str, IntArray]]:
    """Return the tables, and for each the sites that get each row: two for an edge."""
    if len(data.node_ids) < len(names):
        raise DataError(f"{len(data.node_ids):,} nodes cannot be dealt out to {len(names)} sites.")
    owner = _deal([data.labels.codes, data.split], len(names), seed)
    ids = pa.array(data.node_ids, pa.string())
    owners = {
        role: owner[table["node"].positions_in(ids)][None]
        for role, table in source.tables.items()
        if role != source.structure
    }
    ends = np.stack([owner[locate_own_ends(source, end, ids)] for end in ENDS])
    edges = _rename_sites(source.edges, ends, names) if names_sites(source.edges) else source.edges
    return source.tables | {source.structure: edges}, owners | {source.structure: ends}


def _rename_sites(edges: Table, owners: IntArray, names: list[str]) -> Table:
    """Name each end's new site. An end that was another site's before stays so."""
    for end, owner in zip(ENDS, owners, strict=True):
        role = f"{end}_site"
        before = edges[role].text if role in edges else ""
        after = pc.if_else(owner >= 0, np.array(names)[owner], before)
        edges = edges.with_column(edges.roles.get(role, role), after)
    return edges


def _site_file(source: OpenFolder, data: SiteData, outline: Outline) -> str:
    """Carry site.yaml over, with all that was inferred from the whole, so that sites agree."""
    decided: dict[str, Any] = {
        "name": None,
        "files": {},
        "task": source.task,
        "classes": outline.classes,
        "positive": outline.positive,
        "allow": sorted({"scores", *source.site.allow}),  # whoever splits holds all the data
    }
    if isinstance(data, GraphPart) and have_lookalikes(pa.array([*data.node_ids, *data.far_names])):
        decided["ids"] = "exact"
    if data.edges is not None:
        decided["directed"] = data.edges.directed
    keys = source.site.model_copy(update=decided | _types(source)).written()
    return yaml.safe_dump(keys, allow_unicode=True, sort_keys=False)


def _types(source: OpenFolder) -> dict[str, list[str]]:
    """Return the lists of column types. A name that two tables have is given with its table."""
    tables = {"nodes": source.tables.get("nodes"), "edges": source.edges}
    headers = {
        (file, column_key(header))
        for file, table in tables.items()
        for header in (table.text.column_names if table is not None else [])
    }
    uses = Counter(name for _, name in headers)
    types: dict[str, list[str]] = {"numeric": [], "categorical": [], "ignore": []}
    for file, name in sorted(headers):
        if kind := source.decided.types.get((file, name)) or source.site.type_of(file, name):
            types[kind].append(f"{file}.{name}" if uses[name] > 1 else name)
    return types


def _write(table: Table, stem: Path) -> None:
    """Write cells exactly as they were read: these files are inputs, and ids must not change."""
    if table.separator is None:
        pa.parquet.write_table(table.text, stem.with_suffix(".parquet"))
    else:
        path = stem.with_suffix(".tsv" if table.separator == "\t" else ".csv")
        table.text.to_pandas().to_csv(path, sep=table.separator, index=False, lineterminator="\r\n")
