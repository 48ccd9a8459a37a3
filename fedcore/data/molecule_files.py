"""Read `.smi` and `.sdf` files as a table of molecules."""

from collections import Counter
from collections.abc import Callable
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fedcore.data.cells import Table, trimmed
from fedcore.data.files import check_expansion, open_bytes
from fedcore.data.problems import Findings
from fedcore.data.site_file import column_key
from fedcore.data.tables import read_lines
from fedcore.data.typed import as_table, check_names
from fedcore.errors import DataError

# The title of a molfile that stands in a cell in place of a SMILES, and keeps its atoms' order.
MOLFILE = "molfile"
_MOST_FIELDS = 100


def import_rdkit() -> tuple[Any, Any]:
    """Return RDKit's modules `Chem` and `rdBase`."""
    try:
        from rdkit import Chem, rdBase
    except ImportError:
        raise DataError(
            "Reading molecules needs RDKit. Install it: pip install 'trellis-fl[molecules]'"
        ) from None
    return Chem, rdBase


def read_smi(path: Path, findings: Findings) -> Table:
    """Read lines of a SMILES and its name, or the columns that a first line names."""
    check_expansion(path, 2)
    lines, rows = read_lines(path)
    kept = ~pc.starts_with(lines, "#").to_numpy()
    lines, rows = lines.filter(kept), rows[kept]
    first = lines[0].as_py() if len(lines) else ""
    separator = "\t" if "\t" in first else None
    names = first.split(separator)
    if names and column_key(names[0]) == "smiles":
        lines, rows = lines[1:], rows[1:]
        if "graph" not in map(column_key, names):
            names[1:2] = [
                "graph" if name.lower() in ("name", "id") else name for name in names[1:2]
            ]
    else:
        further = range(3, min(first.count("\t"), _MOST_FIELDS) + 2)
        names = ["smiles", "graph", *(f"column_{number}" for number in further)]
    check_names(names)
    # An extension such as |c:1| belongs to the SMILES, and a name may hold spaces.
    parts = pc.extract_regex(lines, r"^(?P<smiles>\S+(?: \|[^|]*\|)?)\s*(?P<rest>.*)$")
    rests = pc.struct_field(parts, "rest").fill_null("").to_pylist()
    fields = [rest.split(separator, max(len(names) - 2, 0)) + [""] * len(names) for rest in rests]
    columns = [(names[0], pc.struct_field(parts, "smiles").fill_null(""))] + [
        (name, pa.chunked_array([[row[at] for row in fields]], pa.string()))
        for at, name in enumerate(names[1:])
        if any(row[at] for row in fields)
    ]
    return trimmed(path.name, columns, rows, separator="\t")


def read_sdf(path: Path, findings: Findings) -> Table:
    """Read each record as a row, with its title as the id and its properties as columns."""
    chem, base = import_rdkit()
    check_expansion(path)
    records: list[dict[str, str]] = []
    with TextIOWrapper(open_bytes(path), "utf-8-sig") as file, base.BlockLogs():
        content = BytesIO(file.read().encode())  # RDKit knows fewer line endings than Python
        for molecule in chem.ForwardSDMolSupplier(content, sanitize=False, removeHs=False):
            records.append({} if molecule is None else _record(chem, molecule))
    titles = [record.get("graph", "") for record in records]
    if any(record and not title for record, title in zip(records, titles, strict=True)) or any(
        title and uses > 1 for title, uses in Counter(titles).items()
    ):
        findings.notice(
            f"{path.name}: titles are blank or repeated, so a molecule's id is its number. To "
            "use a property, name it in site.yaml, as in `columns: {graph: YOUR_NAME}`."
        )
        titles = [""] * len(records)
    for number, (record, title) in enumerate(zip(records, titles, strict=True), start=1):
        record["graph"] = title or (f"record {number}" if any(titles) else str(number))
    names = dict.fromkeys(["graph", "smiles", *(name for record in records for name in record)])
    columns = [(name, pa.array([r.get(name) for r in records], pa.string())) for name in names]
    return as_table(path.name, columns)


def _record(chem: Any, molecule: Any) -> dict[str, str]:
    record = {"graph": molecule.GetProp("_Name").strip()}
    for name in molecule.GetPropNames():
        taken = column_key(name) in ("graph", "smiles")
        record[f"{name}_property" if taken else name] = molecule.GetProp(name)
    molecule.SetProp("_Name", MOLFILE)
    molecule.UpdatePropertyCache(strict=False)
    return record | {"smiles": chem.MolToMolBlock(molecule, includeStereo=False, kekulize=False)}


MOLECULE_READERS: dict[str, Callable[[Path, Findings], Table]] = {
    ".smi": read_smi,
    ".sdf": read_sdf,
}
