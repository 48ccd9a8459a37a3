"""Which column of a table plays which role, under its own name or one from site.yaml."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.data.cells import Table
from fedcore.data.problems import Findings, listed
from fedcore.data.schema import Schema
from fedcore.data.site_file import SITE_FILE, SiteFile, column_key

MASKS = {"train_mask": "train", "val_mask": "val", "test_mask": "test"}
_MARKS = ["label", "split", *MASKS]
_SITES = ["source_site", "target_site"]
# For each task and file: the columns that it must have, then those that it may have.
ROLES = {
    "anomaly": {
        "nodes": (["graph", "node"], []),
        "edges": (["graph", "source", "target"], ["time"]),
        "transactions": (["graph", "source", "target"], ["time"]),
        "events": (["graph", "event"], ["time"]),
        "molecules": (["smiles"], ["graph", *_MARKS]),
        "graphs": (["graph"], _MARKS),
        "labels": (["graph"], _MARKS),
        "features": (["graph", "node", "feature"], ["value"]),
    },
    "nodes": {
        "nodes": (["node"], _MARKS),
        "edges": (["source", "target"], [*_SITES, "time", "label"]),
        "transactions": (["source", "target"], [*_SITES, "time", "label"]),
        "labels": (["node"], _MARKS),
        "features": (["node", "feature"], ["value"]),
    },
}
ENDS = ("source", "target")
EDGE_FILES = ("edges", "transactions")
# The files that hold the graphs themselves. A site has one.
STRUCTURES = (*EDGE_FILES, "events", "molecules")
_IDS = ("graph", "node", "event", *ENDS)


@dataclass(frozen=True)
class Roles:
    """Finds the columns that have a role."""

    site: SiteFile
    findings: Findings
    model: Schema | None = None

    def expected(self, task: str, file: str) -> set[str]:
        """Return the names by which this file's header is known."""
        required, optional = ROLES[task][file]
        return {key for role in required + optional for key in self._spellings(role)}

    def among(self, headers: list[str], wanted: list[str]) -> dict[str, str]:
        """Return the header of each wanted role that has one."""
        by_key = {column_key(header): header for header in headers}
        return {
            role: by_key[key]
            for role in wanted
            for key in reversed(self._spellings(role))
            if key in by_key
        }

    def missing(self, headers: list[str], task: str, file: str) -> list[str]:
        """Return the roles that this file needs and lacks."""
        required, _ = ROLES[task][file]
        found = self.among(headers, required)
        return [role for role in required if role not in found]

    def assign(self, table: Table, task: str, file: str) -> Table:
        """Return the table with its roles, and only the rows that have their ids."""
        required, optional = ROLES[task][file]
        roles = self.among(table.text.column_names, required + optional)
        kept = {role: name for role, name in roles.items() if not self._is_declined(role, name)}
        table = replace(table, roles=kept)
        for role in _IDS:
            if table.roles.get(role) in table.exact_below:
                table = self._with_whole_ids(table, role)
        complete = np.ones(len(table), dtype=bool)
        for role in required if file != "molecules" else []:
            blank = table[role].blank
            table[role].refuse(blank, "blank", "Fill it in, or delete the row.", self.findings)
            complete &= ~blank
        unused = [] if file in ("nodes", "events", *EDGE_FILES) else table.other_headers()
        if unused := [name for name in unused if not self.site.ignores(file, name)]:
            self.findings.notice(f"{table.file}: ignored the columns {listed(unused, None)}.")
        if unreadable := [name for name in table.unreadable if not self.site.ignores(file, name)]:
            self.findings.notice(
                f"{table.file}: ignored the columns {listed(unreadable, None)}, which hold "
                "records or bytes. To use a value in them, give it a column."
            )
        return table.keep(complete)

    def require_named_columns(self, tables: dict[str, Table]) -> None:
        """A misspelt name in site.yaml could otherwise turn a label or an id into a feature."""
        headers = [
            (file, header)
            for file, table in tables.items()
            for header in (*table.text.column_names, *table.unreadable)
        ]
        known = {key for file, header in headers for key in self.site.names_of(file, header)}
        named = {column_key(name) for names in self.site.columns.values() for name in names}
        if unknown := sorted((named | self.site.declared_types.keys()) - known):
            present = list(dict.fromkeys(header for _, header in headers))
            self.findings.problem(
                f"{SITE_FILE} names the columns {listed(unknown)}, which no file has. "
                f"The columns are {listed(present, most=20)}."
            )

    def _spellings(self, role: str) -> list[str]:
        """A role's own name still serves in a file that lacks the names given in site.yaml."""
        given = {str(key): list(map(column_key, names)) for key, names in self.site.columns.items()}
        is_taken = any(role in names for names in given.values())
        return given.get(role, []) + ([] if is_taken else [role])

    def _is_declined(self, role: str, header: str) -> bool:
        """A time or a mask is an ordinary column if site.yaml, or the model, gives it a type."""
        if role == "time":
            return self.site.type_of("edges", header) in ("ignore", "categorical")
        in_model = self.model is not None and role in self.model.columns
        return role in MASKS and (in_model or self.site.type_of("nodes", header) is not None)

    def _with_whole_ids(self, table: Table, role: str) -> Table:
        """A table library that meets a blank stores whole numbers as floats."""
        cells = table[role]
        values = pc.if_else(cells.blank, "nan", cells.text).cast(pa.float64()).to_numpy()
        rounded = np.abs(values) >= table.exact_below[cells.header]
        fault = "stored as a float, which cannot hold so long an id exactly"
        cells.refuse(rounded, fault, "Export ids as text or integers.", self.findings)
        whole = ~rounded & (values == np.round(values))
        digits = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
        return table.with_column(cells.header, pc.if_else(whole, digits, cells.text))
