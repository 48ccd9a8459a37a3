"""Find a folder's files, and open them as tables whose columns have roles."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedcore.data.cells import Table
from fedcore.data.problems import Findings, listed, printable, shown
from fedcore.data.schema import Schema
from fedcore.data.site_file import SITE_FILE, SiteFile, column_key, read_site_file
from fedcore.data.site_names import name_problem
from fedcore.data.tables import READ_ERRORS, SUFFIXES, explain_failure, find_header, read_table
from fedcore.data.tu_folder import find_tu_edges, read_tu_tables
from fedcore.errors import DataError

# For each task and file: the columns that it must have, then those that it may have.
ROLES = {
    "anomaly": {
        "nodes": (["graph", "node"], []),
        "edges": (["graph", "source", "target"], []),
        "graphs": (["graph"], ["split", "label"]),
        "features": (["graph", "node", "feature"], ["value"]),
        "molecules": (["smiles"], ["graph", "split", "label"]),
    },
    "nodes": {
        "nodes": (["node"], ["label", "split"]),
        "edges": (["source", "target"], ["source_site", "target_site"]),
        "features": (["node", "feature"], ["value"]),
    },
}


@dataclass(frozen=True)
class OpenFolder:
    """A folder's tables, and all that is needed to make sense of them."""

    name: str
    task: str
    site: SiteFile
    tables: dict[str, Table]
    findings: Findings
    # When a saved model scores the folder, its schema decides the columns and their kinds.
    model: Schema | None = None


class Folder:
    """The files of a site's folder, before any table is read."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            cause = (
                "is a file. Put it in a folder, and name that" if path.exists() else "is missing"
            )
            raise DataError(f"The folder {printable(str(path))} {cause}.")
        self.path = path
        self.findings = Findings(str(path))
        try:
            visible = (file for file in path.iterdir() if not file.name.startswith("."))
            self._present = sorted(filter(Path.is_file, visible))
        except OSError as error:
            raise DataError(printable(f"Cannot read the folder: {error}")) from None
        self.site = read_site_file(self._named([SITE_FILE, "site.yml"]), self.findings)
        self.files = self._find_files()
        self.tu_edges = None if self.files else find_tu_edges(path)
        if not self.files and not self.tu_edges:
            self.files = self._find_lone_table()
        self.findings.raise_problems()

    def task(self) -> str:
        """Return the task that the files are for: `anomaly` if they hold many graphs."""
        if self.site.task:
            return self.site.task
        if self.tu_edges or self.files.keys() & {"molecules", "graphs"}:
            return "anomaly"
        for role, path in self.files.items():
            try:
                names = find_header(path, self._expected("anomaly", role)).names
            except READ_ERRORS as error:
                self.findings.problem(explain_failure(path, error))
                raise self.findings.error() from None
            if self._roles(names, ["graph"]):
                return "anomaly"
        return "anomaly" if "graph" in self.site.columns else "nodes"

    def open(self, task: str | None = None, model: Schema | None = None) -> OpenFolder:
        """Read the tables. Problems that still let the rest be checked stay in the findings."""
        found = self._require_task(task)
        site = self.site
        if self.tu_edges:
            tables, site = read_tu_tables(self.tu_edges, site, self.findings)
        else:
            tables = self._read_tables(found)
            if model is None:
                self._require_named_columns(tables)
        name = site.name or self.path.resolve().name
        if model is None and (problem := name_problem(name)):
            self.findings.problem(f"{problem} Give another in {SITE_FILE}, as in `name: north`.")
        return OpenFolder(name, found, site, tables, self.findings, model)

    def _named(self, names: list[str]) -> Path | None:
        found = [file for file in self._present if file.name.casefold() in names]
        if len(found) > 1:
            self.findings.problem(f"Both {found[0].name} and {found[1].name} are there. Keep one.")
        return found[0] if found else None

    def _find_files(self) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for role, name in self.site.files.items():
            files[role] = self.path / name
            if not files[role].is_file():
                self.findings.problem(f"{SITE_FILE}: files.{role} is {shown(name)}: no such file.")
        for kind in ROLES["anomaly"].keys() - files.keys():
            path = self._named([kind + suffix for suffix in SUFFIXES])
            if path and path not in files.values():
                files[kind] = path
        return {role: files[role] for role in ROLES["anomaly"] if role in files}

    def _find_lone_table(self) -> dict[str, Path]:
        """A table of molecules may have any name, if it is the only table."""
        tables = [file for file in self._present if file.suffix.casefold() in SUFFIXES]
        if len(tables) == 1:
            return {"molecules": tables[0]}
        held = listed([file.name for file in self._present]) or "no file"
        self.findings.problem(
            f"There is no edges.csv, TU data set or single table of SMILES. The folder holds "
            f"{held}. Rename the files, or name them in {SITE_FILE}, as in "
            "`files: {nodes: people.csv, edges: links.csv}`."
        )
        return {}

    def _require_task(self, asked: str | None) -> str:
        if asked not in (None, *ROLES):
            raise DataError(f"There is no task {shown(asked)}. The tasks are anomaly and nodes.")
        task = self.task()
        if asked not in (None, task):
            holds = "many graphs" if task == "anomaly" else "one graph, with no column 'graph'"
            self.findings.problem(
                f"It holds {holds}, which is data for task={task}, not task={asked}. "
                "Change the task, or the folder."
            )
        elif task == "nodes" and (self.tu_edges or self.files.keys() - ROLES[task].keys()):
            self.findings.problem(f"{SITE_FILE} says `task: nodes`, but there are many graphs.")
        elif task == "nodes" and "nodes" not in self.files:
            self.findings.problem(
                "There is no nodes.csv. To classify nodes, list the site's own nodes and their "
                "labels there. To find anomalous graphs, add the column 'graph' to the edges."
            )
        elif "molecules" in self.files and len(self.files) > 1:
            self.findings.problem("It holds both molecules and tables of graphs. Keep one form.")
        elif not self.tu_edges and not self.files.keys() & {"edges", "molecules"}:
            self.findings.problem(
                f"There is no edges.csv. Add it, or name it under `files:` in {SITE_FILE}."
            )
        self.findings.raise_problems()
        return task

    def _read_tables(self, task: str) -> dict[str, Table]:
        opened = {role: self._read_table(task, role) for role in self.files}
        tables = {role: table for role, table in opened.items() if table is not None}
        if next(iter(opened)) not in tables:
            raise self.findings.error()
        if "edges" in opened and "edges" not in tables:
            # The other files can still be checked, as those of a graph without edges.
            roles = ROLES[task]["edges"][0]
            empty = pa.table({role: pa.array([], pa.string()) for role in roles})
            tables["edges"] = Table("", empty, np.arange(0), {role: role for role in roles})
        return tables

    def _read_table(self, task: str, role: str) -> Table | None:
        path = self.files[role]
        required, optional = ROLES[task][role]
        try:
            header = find_header(path, self._expected(task, role))
            roles = self._roles(header.names, required + optional)
            if missing := [name for name in required if name not in roles]:
                self._refuse_missing_columns(role, missing, header.names)
                return None
            table = replace(read_table(path, header, self.findings), roles=roles)
        except READ_ERRORS as error:
            self.findings.problem(explain_failure(path, error))
            return None
        if header.row > 1:
            self.findings.notice(f"{path.name}: ignored all above the header in row {header.row}.")
        if role != "nodes" and (others := table.other_headers()):
            self.findings.notice(f"{path.name}: ignored the columns {listed(others)}.")
        return _without_blank_ids(table, required, self.findings)

    def _refuse_missing_columns(self, role: str, missing: list[str], names: list[str]) -> None:
        remedy = f"name it in {SITE_FILE}, as in `columns: {{{missing[0]}: YOUR_NAME}}`"
        if role == "molecules":
            remedy += ". If it lists edges, call it edges.csv"
        if "feature" in missing:
            remedy += ". Features with a column each belong in nodes.csv"
        self.findings.problem(
            f"{self.files[role].name} has no column {listed(missing)}. Its header is "
            f"{listed(names)}. Rename a column, or {remedy}."
        )

    def _spellings(self, role: str) -> list[str]:
        """A role's own name still serves in a file that lacks the name given in site.yaml."""
        given = {str(key): column_key(name) for key, name in self.site.columns.items()}
        spellings = [given[role]] if role in given else []
        return spellings if role in given.values() else [*spellings, role]

    def _expected(self, task: str, file: str) -> set[str]:
        required, optional = ROLES[task][file]
        return {key for role in required + optional for key in self._spellings(role)}

    def _roles(self, headers: list[str], wanted: list[str]) -> dict[str, str]:
        by_key = {column_key(header): header for header in headers}
        return {
            role: by_key[key]
            for role in wanted
            for key in reversed(self._spellings(role))
            if key in by_key
        }

    def _require_named_columns(self, tables: dict[str, Table]) -> None:
        """A misspelt name in site.yaml could otherwise turn a label or an id into a feature."""
        if len(tables) < len(self.files) or not all(table.file for table in tables.values()):
            return
        headers = [header for table in tables.values() for header in table.text.column_names]
        named = {*map(column_key, self.site.columns.values()), *self.site.declared_types()}
        if unknown := sorted(named - set(map(column_key, headers))):
            self.findings.problem(
                f"{SITE_FILE} names the columns {listed(unknown)}, which no file has. "
                f"The columns are {listed(list(dict.fromkeys(headers)), most=20)}."
            )


def _without_blank_ids(table: Table, required: list[str], findings: Findings) -> Table:
    complete = np.ones(len(table), dtype=bool)
    for role in required:
        blank = table[role].blank
        table[role].refuse(blank, "blank", "Fill it in, or delete the row.", findings)
        complete &= ~blank
    return table.keep(complete)
