"""Build a `GraphSet` from molecules. Atoms are nodes, and no other column is a feature."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from scipy.sparse import csr_array

from fedcore.arrays import IntArray
from fedcore.data.assembly import simple_edges
from fedcore.data.cells import Cells, as_objects, first_rows, number_ids
from fedcore.data.forms import Features, GraphSet
from fedcore.data.labels import read_graph_marks, settle_graph_split
from fedcore.data.marks import gather_marks
from fedcore.data.molecule_files import MOLFILE, import_rdkit
from fedcore.data.source import OpenFolder
from fedcore.progress import counted

MAX_SMILES_LENGTH = 2000
MAX_MOLFILE_LINES = 5000
ELEMENTS = "C N O S F Cl Br I P B Si Se As Na K Li Ca Mg Al Fe Cu Zn Sn Hg".split()  # noqa: SIM905
# An atom's indicators. Saved models depend on their order.
ATOM_FEATURES = [
    *ELEMENTS,
    "other element",
    *("0 H", "1 H", "2 H", "3 H"),
    *("positive", "negative", "aromatic", "in ring"),
]
_COLUMN_OF = {name: column for column, name in enumerate(ATOM_FEATURES)}


class _Molecule(NamedTuple):
    atoms: list[str]  # such as Cl7: the element, and its place in the SMILES or record
    indicators: list[tuple[int, int]]  # atom, column
    bonds: list[tuple[int, int]]


def build_molecules(source: OpenFolder) -> GraphSet:
    """Parse each row with RDKit. Rows that it cannot parse are left out, with a notice."""
    table, findings = source.tables["molecules"], source.findings
    ids = table["graph" if "graph" in table else "smiles"]
    marks = gather_marks(source, table, np.arange(len(table)), ids.text.combine_chunks())
    labels, split = read_graph_marks(source, marks)
    molecules = _parse_all(source, table["smiles"])
    distinct, graph = number_ids(ids)
    _, repeated = first_rows(graph)
    if "graph" in table:
        ids.refuse(
            ids.blank & ~table["smiles"].blank, "blank", "Give each molecule an id.", findings
        )
        ids.refuse(repeated & ~ids.blank, "listed twice", "Give each molecule one row.", findings)
    else:
        ids.mention(
            repeated & ~ids.blank,
            "merged with an equal row, as the SMILES serves as the id",
            findings,
        )
    # Of merged rows the most cautious counts: an anomaly before a normal one, test before train.
    by_caution = np.lexsort((-labels if split is None else -split, -labels))
    rows = by_caution[first_rows(graph[by_caution])[0]]
    rows = rows[[row in molecules for row in rows]] if len(rows) else rows
    if not len(rows):
        findings.problem(f"{table.file} holds no molecule. Add rows with SMILES.")
        raise findings.error()
    graph_ids = as_objects(distinct)[graph[rows]]
    split = settle_graph_split(
        source, graph_ids, labels[rows], None if split is None else split[rows]
    )
    findings.raise_problems()

    kept = [molecules[row] for row in rows]
    ptr = np.cumsum([0, *(len(molecule.atoms) for molecule in kept)])
    nodes = int(ptr[-1])
    ones = _stack([molecule.indicators for molecule in kept], np.outer(ptr[:-1], [1, 0]))
    bonds = _stack([molecule.bonds for molecule in kept], np.outer(ptr[:-1], [1, 1]))
    indicators = csr_array(
        (np.ones(ones.shape[1], np.float32), tuple(ones)), shape=(nodes, len(ATOM_FEATURES))
    )
    return GraphSet(
        graph_ids=graph_ids,
        node_ids=np.array([atom for molecule in kept for atom in molecule.atoms], dtype=object),
        ptr=ptr,
        edge_index=simple_edges(bonds, nodes, table.file, findings),
        features=Features(nodes, indicators=indicators),
        split=split,
        labels=labels[rows],
    )


def _parse_all(source: OpenFolder, cells: Cells) -> dict[int, _Molecule]:
    """Return the molecule of each row that has one."""
    chem, base = import_rdkit()
    smiles = cells.text.to_pylist()
    is_molfile = pc.starts_with(cells.text, f"{MOLFILE}\n").to_numpy()
    too_long = ~is_molfile & (pc.utf8_length(cells.text).to_numpy() > MAX_SMILES_LENGTH)
    fault = f"longer than the limit of {MAX_SMILES_LENGTH:,} characters"
    cells.refuse(too_long, fault, "Delete the row.", source.findings)
    too_large = is_molfile & (pc.count_substring(cells.text, "\n").to_numpy() > MAX_MOLFILE_LINES)
    fault = f"longer than the limit of {MAX_MOLFILE_LINES:,} lines"
    cells.refuse(too_large, fault, "Delete the record.", source.findings)
    too_long |= too_large
    # RDKit would take all after a space for a name, and drop what is not ASCII.
    candidates = np.flatnonzero(~too_long & (is_molfile | cells.match(r"[!-~]+(?: \|.*\|)?")))
    parsers = {True: chem.MolFromMolBlock, False: chem.MolFromSmiles}
    with base.BlockLogs():
        parsed = {
            int(row): _as_graph(parsers[is_molfile[row]](smiles[row]))
            for row in counted(candidates, "molecules")
        }
    molecules = {row: molecule for row, molecule in parsed.items() if molecule is not None}
    failed = ~too_long & ~np.isin(np.arange(len(smiles)), list(molecules))
    if 2 * np.sum(failed & ~cells.blank) > np.sum(~cells.blank):
        remedy = "Name the right column in site.yaml, as in `columns: {smiles: YOUR_NAME}`."
        cells.refuse(failed, "mostly not SMILES", remedy, source.findings)
    cells.mention(failed, "left out, as it is blank or RDKit cannot parse it", source.findings)
    return molecules


def _as_graph(parsed: Any) -> _Molecule | None:
    if parsed is None or not parsed.GetNumAtoms():
        return None
    # RDKit keeps some hydrogens, such as [2H]. They are counted apart from the other atoms.
    seen: Counter[bool] = Counter()
    molecule = _Molecule([], [], [])
    # Indexing is several times faster than RDKit's iterators.
    for index in range(parsed.GetNumAtoms()):
        atom = parsed.GetAtomWithIdx(index)
        symbol = atom.GetSymbol()
        seen[symbol == "H"] += 1
        molecule.atoms.append(f"{symbol}{seen[symbol == 'H']}")
        molecule.indicators.extend((index, _COLUMN_OF[name]) for name in _describe(atom))
    for index in range(parsed.GetNumBonds()):
        bond = parsed.GetBondWithIdx(index)
        molecule.bonds.append((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()))
    return molecule


def _describe(atom: Any) -> list[str]:
    symbol, charge = atom.GetSymbol(), atom.GetFormalCharge()
    traits = {
        symbol if symbol in _COLUMN_OF else "other element": True,
        f"{min(atom.GetTotalNumHs(), 3)} H": True,
        "positive": charge > 0,
        "negative": charge < 0,
        "aromatic": atom.GetIsAromatic(),
        "in ring": atom.IsInRing(),
    }
    return [name for name, present in traits.items() if present]


def _stack(pairs: list[list[tuple[int, int]]], offsets: IntArray) -> IntArray:
    """Return [2, all pairs], with each molecule's offsets added to its pairs."""
    flat = np.array([pair for own in pairs for pair in own], dtype=np.int64).reshape(-1, 2)
    return (flat + np.repeat(offsets, list(map(len, pairs)), axis=0)).T
