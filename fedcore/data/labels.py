"""Read the columns `label` and `split`."""

from collections import Counter

import numpy as np

from fedcore.arrays import BoolArray, IntArray, TextArray
from fedcore.data.assembly import default_graph_split, default_node_split
from fedcore.data.cells import MISSING, Cells, Table, plain
from fedcore.data.forms import Categories, Label, Split
from fedcore.data.problems import counted, listed
from fedcore.data.site_file import column_key
from fedcore.data.source import OpenFolder

MAX_CLASSES = 1000
_SPLIT_WORDS = {
    Split.TRAIN: "train|training",
    Split.VAL: "val|valid|validation",
    Split.TEST: "test|testing",
}


def read_graph_labels(source: OpenFolder, table: Table) -> IntArray:
    """Return each row's `Label`. With `normal:` in site.yaml, any other value is an anomaly."""
    labels = np.full(len(table), Label.UNKNOWN)
    if "label" not in table:
        if source.site.normal and source.model is None:
            source.findings.problem(
                f"site.yaml says which label is normal, but {table.file} has no column 'label'. "
                "Name the column there, as in `columns: {label: YOUR_NAME}`."
            )
        return labels
    cells = table["label"]
    known = ~cells.among(MISSING)
    if source.site.normal:
        normal = _holds(cells, source.site.normal)
        anomalous = known & ~normal
        values = list(cells.keep(anomalous).categories().values)
        if len(values) > 1:
            source.findings.notice(f"{cells.place}: {listed(values)} all count as anomalies.")
    else:
        normal, anomalous = cells.match("normal"), cells.match("anomaly|anomalous")
        remedy = "Correct it, or say in site.yaml which value is normal, as in `normal: 0`."
        wrong = known & ~normal & ~anomalous
        cells.refuse(wrong, "neither normal nor anomaly", remedy, source.findings)
    if anomalous.all() and source.model is None:
        remedy = "Training needs normal graphs. Add some, or correct `normal:` in site.yaml."
        cells.refuse(anomalous, "every graph is an anomaly", remedy, source.findings)
    labels[normal], labels[anomalous] = Label.NORMAL, Label.ANOMALY
    return labels


def read_graph_split(source: OpenFolder, table: Table) -> IntArray | None:
    """Return each row's `Split`, if there is such a column. What does not train is a test."""
    if "split" not in table:
        return None
    trains = _read_split(source, table["split"]) == Split.TRAIN
    return np.where(trains, Split.TRAIN, Split.TEST)


def settle_graph_split(
    source: OpenFolder, ids: TextArray, labels: IntArray, given: IntArray | None
) -> IntArray:
    """Return the split that was given or else the default, and require something to train on."""
    findings = source.findings
    split = default_graph_split(ids, labels, findings) if given is None else given
    anomalous = labels == Label.ANOMALY
    if barred := int(np.count_nonzero(anomalous & (split == Split.TRAIN))):
        findings.notice(f"{counted(barred, 'training graph')} labelled anomaly: not trained on.")
    if (
        source.model is None
        and not anomalous.all()
        and not (split[~anomalous] == Split.TRAIN).any()
    ):
        findings.problem("No normal graph has the split 'train'. Mark some so.")
    return split


def read_classes(source: OpenFolder, table: Table) -> Categories:
    """Return each row's class. With `classes:` in site.yaml, any other value is unknown."""
    declared = sorted(set(map(plain, source.site.classes)))
    if "label" not in table:
        if source.model is None:
            source.findings.notice(
                f"{table.file} has no column 'label', so this site learns from the others alone. "
                "If it has another name, give it in site.yaml: `columns: {label: YOUR_NAME}`."
            )
        return Categories(np.full(len(table), -1), np.array(declared, dtype=object))
    cells = table["label"]
    codes, values = cells.categories()
    classes = declared or [value for value in values if value not in MISSING]
    code_of = {name: code for code, name in enumerate(classes)}
    kept = np.array([*(code_of.get(value, -1) for value in values), -1])[codes]
    unknown = (kept < 0) & (codes >= 0)
    cells.mention(
        unknown, "read as unknown, since not under `classes:` in site.yaml", source.findings
    )
    if len(classes) > MAX_CLASSES:
        source.findings.problem(
            f"{cells.place}: {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Labels must be classes, not names or measurements."
        )
    else:
        _refuse_second_spellings(source, cells, declared or _first_spellings(kept, classes))
    return Categories(kept, np.array(classes, dtype=object))


def read_node_split(
    source: OpenFolder, table: Table, ids: TextArray, classes: IntArray
) -> IntArray:
    """Return each row's `Split`, which is NONE where its class is unknown."""
    if "split" not in table:
        return default_node_split(ids, classes, source.findings)
    cells = table["split"]
    split = _read_split(source, cells)
    unused = (split == Split.NONE) & (classes >= 0)
    cells.mention(unused, "labelled nodes without a split, whose labels go unused", source.findings)
    return np.where(classes >= 0, split, Split.NONE)


def _read_split(source: OpenFolder, cells: Cells) -> IntArray:
    split = np.full(len(cells), Split.NONE)
    for value, words in _SPLIT_WORDS.items():
        split[cells.match(words)] = value
    wrong = (split == Split.NONE) & ~cells.among(MISSING)
    cells.refuse(wrong, "not a split", "Write train, val or test, or nothing.", source.findings)
    return split


def _holds(cells: Cells, wanted: list[str]) -> BoolArray:
    codes, values = cells.categories()
    spellings = {plain(value).casefold() for value in wanted}
    return np.array([*(value.casefold() in spellings for value in values), False])[codes]


def _class_key(spelling: str) -> str:
    return column_key(spelling).rstrip(".")


def _first_spellings(codes: IntArray, classes: list[str]) -> list[str]:
    """Return the commonest spelling of each class."""
    commonest: dict[str, str] = {}
    for code, _ in Counter(codes[codes >= 0].tolist()).most_common():
        commonest.setdefault(_class_key(classes[code]), classes[code])
    return list(commonest.values())


def _refuse_second_spellings(source: OpenFolder, cells: Cells, classes: list[str]) -> None:
    codes, values = cells.categories()
    keys, accepted = set(map(_class_key, classes)), {*classes, *MISSING}
    misspelled = [value not in accepted and _class_key(value) in keys for value in values]
    second = np.array([*misspelled, False])[codes]
    remedy = "Spell each class one way, or list both under `classes:` in site.yaml."
    cells.refuse(second, "another spelling of a class", remedy, source.findings)
