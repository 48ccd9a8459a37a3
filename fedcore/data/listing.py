"""Find which file of a site's folder holds what."""

from contextlib import suppress
from pathlib import Path

from fedcore.data.advice import draft_site_file
from fedcore.data.cells import Table
from fedcore.data.files import READ_ERRORS, format_of, inner_name
from fedcore.data.graphml import read_graphml
from fedcore.data.molecule_files import MOLECULE_READERS
from fedcore.data.problems import Findings, listed, printable, shown
from fedcore.data.roles import ROLES, STRUCTURES
from fedcore.data.schema import Schema
from fedcore.data.site_file import SITE_FILE, read_site_file
from fedcore.data.source import Inputs, OpenFolder
from fedcore.data.tables import find_header
from fedcore.data.tu_folder import find_tu_edges, read_tu_tables, tu_files
from fedcore.errors import DataError

TABLES = (".csv", ".tsv", ".parquet")
PLAIN_TEXT = (".txt", ".edgelist")
MOST_DRAFTED = 20


class Folder(Inputs):
    """The files of a site's folder, before any table is read."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            cause = (
                "is a file. Put it in a folder, and name that" if path.exists() else "is missing"
            )
            raise DataError(f"The folder {printable(str(path))} {cause}.")
        self.path, self.findings = path, Findings(str(path))
        try:
            self._present = sorted(file for file in path.iterdir() if file.name[0] != ".")
        except OSError as error:
            raise DataError(printable(f"Cannot read the folder: {error}")) from None
        self._used: set[Path] = set()
        site_files = [f for f in self._present if f.name.casefold() in (SITE_FILE, "site.yml")]
        self.site = read_site_file(self._only(site_files), self.findings)
        self._used.update([*site_files, path / self.site.ledger])
        self._tables = self._find_tables()
        self.findings.raise_problems()
        files: dict[str, Path | Table] = {**self._find_other_form(), **self._tables}
        self._used.update(self._tables.values())
        super().__init__(path.resolve().name, self.site, files, self.findings)

    def open(self, task: str | None = None, model: Schema | None = None) -> OpenFolder:
        source = super().open(task, model)
        holders = {holder for file in self._used for holder in (file, *file.parents)}
        if unused := [file.name for file in self._present if file not in holders]:
            self.findings.notice(
                f"Not read: {listed(unused, 100)}. To use a table, name it under `files:` in "
                f"{SITE_FILE}."
            )
        return source

    def advise(self) -> None:
        headers = {}
        tables = {*self._of_format(*TABLES), *self._tables.values()}
        for file in sorted(tables)[:MOST_DRAFTED]:
            with suppress(*READ_ERRORS):
                headers[self._named(file)] = find_header(file, ()).names
        known = {kind: self._named(file) for kind, file in self._tables.items()}
        if headers:
            self.findings.advice = draft_site_file(headers, known, self.site)

    def _named(self, file: Path) -> str:
        return str(file).removeprefix(f"{self.path}/")

    def _only(self, found: list[Path]) -> Path | None:
        if len(found) > 1:
            self.findings.problem(f"Both {found[0].name} and {found[1].name} are there. Keep one.")
        return found[0] if found else None

    def _of_format(self, *formats: str) -> list[Path]:
        """Of folders, only those count that are named or filled like a Parquet table."""
        return [
            file
            for file in self._present
            if format_of(file) in formats
            and (file.is_file() or file.suffix == ".parquet" or any(file.glob("part-*.parquet")))
        ]

    def _find_tables(self) -> dict[str, Path]:
        """Return the tables that site.yaml names, and those that have a standard name."""
        files = {str(kind): self.path / name for kind, name in self.site.files.items()}
        for kind, file in files.items():
            if not file.exists():
                name = shown(self._named(file))
                self.findings.problem(f"{SITE_FILE}: files.{kind} is {name}: no such file.")
        free = [self._of_format(*formats) for formats in (TABLES, (*PLAIN_TEXT, *MOLECULE_READERS))]
        for kind in ROLES["anomaly"]:
            if kind in files or (kind in STRUCTURES and files.keys() & set(STRUCTURES)):
                continue
            for candidates in free:
                named = [file for file in candidates if inner_name(file).stem.casefold() == kind]
                if found := self._only([file for file in named if file not in files.values()]):
                    files[kind] = found
                    break
        return files

    def _find_other_form(self) -> dict[str, Path | Table]:
        """Return the graphs of a folder that has no table of them under a known name."""
        graphml = self._of_format(".graphml")
        if "edges" in self._tables and format_of(self._tables["edges"]) == ".graphml":
            graphml = [self._tables.pop("edges")]
        elif self._tables.keys() & set(STRUCTURES):
            return {}
        elif tu_edges := find_tu_edges(self.path):
            return self._read_tu(tu_edges)
        if graphml:
            self._used.update(graphml)
            return self._beside_tables(read_graphml(graphml, self.findings))
        # Molecules may have any name, if they are the only table.
        tables = self._of_format(*MOLECULE_READERS) or self._of_format(*TABLES)
        others = [file for file in tables if file not in self._tables.values()]
        if len(others) == 1 and self._tables.keys() <= {"labels"}:
            self._used.update(others)
            return {"molecules": others[0]}
        self.findings.problem(
            "There is no edges.csv, transactions.csv, events.csv, GraphML file, TU data set or "
            f"single file of molecules. The folder holds "
            f"{listed([file.name for file in self._present]) or 'no file'}. Rename the files, or "
            f"name them under `files:` in {SITE_FILE}."
        )
        self.advise()
        raise self.findings.error()

    def _read_tu(self, edges: Path) -> dict[str, Path | Table]:
        self._used.update(tu_files(edges).values())
        if edges.parent != self.path:
            self._present += sorted(edges.parent.iterdir())
        tables, self.site = read_tu_tables(edges, self.site, self.findings)
        return self._beside_tables(tables)

    def _beside_tables(self, tables: dict[str, Table]) -> dict[str, Path | Table]:
        for kind in sorted(tables.keys() & self._tables.keys()):
            self.findings.notice(
                f"{tables[kind].file}: its {kind} are ignored, for {self._tables[kind].name}."
            )
        return dict(tables)
