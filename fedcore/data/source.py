"""Open a site's files, or tables in memory, as tables whose columns have roles."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedcore.data.cells import Table
from fedcore.data.files import READ_ERRORS, explain_failure, format_of
from fedcore.data.molecule_files import MOLECULE_READERS
from fedcore.data.problems import Findings, listed, shown
from fedcore.data.roles import EDGE_FILES, ENDS, ROLES, STRUCTURES, Roles
from fedcore.data.schema import Schema
from fedcore.data.site_file import SITE_FILE, SiteFile
from fedcore.data.site_names import name_problem
from fedcore.data.tables import find_header, made_up_header, read_table


@dataclass
class Decisions:
    """What was inferred while reading, for `check` to explain and for `split` to pass on."""

    types: dict[tuple[str, str], str] = field(default_factory=dict)  # by file and column
    direction: str = "nothing gives them a direction"


@dataclass(frozen=True)
class OpenFolder:
    """A site's tables, and all that is needed to make sense of them."""

    name: str
    task: str
    site: SiteFile
    tables: dict[str, Table]
    findings: Findings
    # When a saved model scores the folder, its schema decides the columns and their kinds.
    model: Schema | None = None
    decided: Decisions = field(default_factory=Decisions)

    @property
    def structure(self) -> str:
        """Which of the tables holds the graphs: edges, transactions, events or molecules."""
        return next(file for file in STRUCTURES if file in self.tables)

    @property
    def edges(self) -> Table:
        """The table that holds the graphs."""
        return self.tables[self.structure]


class Inputs:
    """What a site has for each kind of table: a file that is not yet read, or the table."""

    def __init__(
        self, name: str, site: SiteFile, files: dict[str, Path | Table], findings: Findings
    ) -> None:
        self.name, self.site, self.findings = site.name or name, site, findings
        self.files = {file: files[file] for file in ROLES["anomaly"] if file in files}

    def task(self) -> str:
        """Return the task that the files are for: `anomaly` if they hold many graphs."""
        if self.site.task:
            return self.site.task
        if self.files.keys() - ROLES["nodes"].keys() or "graph" in self.site.columns:
            return "anomaly"
        roles = Roles(self.site, self.findings)
        many = any(roles.among(self._headers(file), ["graph"]) for file in self.files)
        return "anomaly" if many else "nodes"

    def open(self, task: str | None = None, model: Schema | None = None) -> OpenFolder:
        """Read the tables. Problems that still let the rest be checked stay in the findings."""
        task, roles = self._require_task(task), Roles(self.site, self.findings, model)
        tables: dict[str, Table] = {}
        for file in self.files:
            if (table := self._read(file, task, roles, tables.get("nodes"))) is not None:
                tables[file] = roles.assign(table, task, file)
        unread = self.files.keys() - tables.keys()
        if unread - {*EDGE_FILES, "features", "graphs"} or (unread and "nodes" not in tables):
            raise self.findings.error()
        for file in unread.intersection(EDGE_FILES):
            # The other files can still be checked, as those of a graph without edges.
            required, _ = ROLES[task][file]
            empty = pa.table({role: pa.array([], pa.string()) for role in required})
            tables[file] = Table("", empty, np.arange(0), {role: role for role in required})
        if model is None and not unread:
            roles.require_named_columns(tables)
        if model is None and (problem := name_problem(self.name)):
            self.findings.problem(f"{problem} Give another in {SITE_FILE}, as in `name: north`.")
        # New data lies in a folder of any name, and is still that of the site that trained.
        trained = model.held.name if model and model.held else None
        name = self.site.name or trained or self.name
        return OpenFolder(name, task, self.site, tables, self.findings, model)

    def advise(self) -> None:
        """Add to the findings what may help when a table or a column is not found."""

    def _headers(self, file: str) -> list[str]:
        given = self.files[file]
        if isinstance(given, Table):
            return list(given.text.column_names)
        try:
            expected = Roles(self.site, self.findings).expected("anomaly", file)
            return find_header(given, expected).names
        except READ_ERRORS as error:
            self.findings.problem(explain_failure(given, error))
            raise self.findings.error() from None

    def _require_task(self, asked: str | None) -> str:
        if asked not in (None, *ROLES):
            self.findings.problem(
                f"There is no task {shown(asked)}. The tasks are anomaly and nodes."
            )
            raise self.findings.error()
        structures = [file for file in STRUCTURES if file in self.files]
        task = self.task()
        if not structures:
            self.findings.problem(
                "There is no edges.csv, transactions.csv, events.csv or table of SMILES. Add one, "
                f"or name it under `files:` in {SITE_FILE}."
            )
            self.advise()
        elif len(structures) > 1:
            self.findings.problem(f"It holds both {' and '.join(structures)}. Keep one form.")
        elif asked not in (None, task):
            holds = "many graphs" if task == "anomaly" else "one graph, with no column 'graph'"
            self.findings.problem(
                f"It holds {holds}, which is data for task={task}, not task={asked}. "
                "Change the task, or the folder."
            )
        elif self.files.keys() - ROLES[task].keys():
            self.findings.problem(f"{SITE_FILE} says `task: nodes`, but there are many graphs.")
        elif structures[0] not in EDGE_FILES and self.files.keys() & {"nodes", "features"}:
            self.findings.problem(
                f"It holds both {structures[0]} and tables of nodes. Keep one form."
            )
        elif {"molecules", "graphs"} <= self.files.keys():
            self.findings.problem("It holds both molecules and tables of graphs. Keep one form.")
        else:
            return task
        raise self.findings.error()

    def _read(self, file: str, task: str, roles: Roles, nodes: Table | None) -> Table | None:
        given = self.files[file]
        if isinstance(given, Table):
            names = given.text.column_names
            return given if self._has_columns(given.file, names, task, file) else None
        try:
            if file == "molecules" and format_of(given) in MOLECULE_READERS:
                return MOLECULE_READERS[format_of(given)](given, self.findings)
            header = find_header(given, roles.expected(task, file))
            is_list = task == "nodes" and file in EDGE_FILES and header.separator
            is_bare = is_list and len(roles.missing(header.names, task, file)) == len(ENDS)
            if is_bare and (table := self._read_pairs(given, nodes)) is not None:
                return table
            if not self._has_columns(given.name, header.names, task, file):
                return None
            table = read_table(given, header, self.findings, comments=file in EDGE_FILES)
        except READ_ERRORS as error:
            self.findings.problem(explain_failure(given, error))
            return None
        if header.row > 1:
            self.findings.notice(f"{given.name}: ignored all above the header in row {header.row}.")
        return table

    def _read_pairs(self, path: Path, nodes: Table | None) -> Table | None:
        """Read an edge list without a header, unless its first row may be one after all."""
        header, findings = made_up_header(path, list(ENDS)), Findings("")
        if len(header.names) < len(ENDS):
            return None
        table = read_table(path, header, findings, comments=True)
        ends = [table.column(end) for end in ENDS]
        first = [cells.text[0].as_py() for cells in ends if len(cells)]
        mentions = sum(int(cells.among(first).sum()) for cells in ends)
        is_own = nodes is not None and nodes["node"].among(first).any()
        if not first or not (is_own or mentions > len(ENDS) or "".join(first).isdecimal()):
            return None
        self.findings.problems += findings.problems
        self.findings.notices += findings.notices
        self.findings.notice(
            f"{path.name} has no header, so its columns are called {listed(header.names)}, and "
            f"{listed(first)} in row {header.row} is the first edge."
        )
        return table

    def _has_columns(self, name: str, headers: list[str], task: str, file: str) -> bool:
        if not (missing := Roles(self.site, self.findings).missing(headers, task, file)):
            return True
        remedy = f"name it in {SITE_FILE}, as in `columns: {{{missing[0]}: YOUR_NAME}}`"
        if file == "molecules":
            remedy += ". If it lists edges, transactions or events, name it so under `files:`"
        if "feature" in missing:
            remedy += ". Features with a column each belong in nodes.csv"
        self.findings.problem(
            f"{name} has no column {listed(missing)}. Its header is {listed(headers)}. "
            f"Rename a column, or {remedy}."
        )
        self.advise()
        return False
