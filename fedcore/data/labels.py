"""Read what the columns `label` and `split` mean."""

from collections import Counter

import numpy as np

from fedcore.arrays import IntArray, TextArray
from fedcore.data.assembly import default_graph_split, default_node_split
from fedcore.data.cells import Cells, plain
from fedcore.data.forms import MAX_CLASSES, Categories, Label, Split
from fedcore.data.marks import Marks
from fedcore.data.problems import counted, listed
from fedcore.data.source import OpenFolder
from fedcore.data.spellings import MISSING, class_key, means_unknown, minus_one_is_a_class

_SPLIT_WORDS = {
    Split.TRAIN: "train|training",
    Split.VAL: "val|valid|validation",
    Split.TEST: "test|testing",
}
_FEWEST_CAPTIONS = 8
_LIST_CLASSES = "list the classes under `classes:` in site.yaml"


def read_graph_marks(source: OpenFolder, marks: Marks) -> tuple[IntArray, IntArray | None]:
    """Return each graph's `Label`, and any `Split` that is given. What does not train is a test."""
    labels = np.full(marks.items, Label.UNKNOWN)
    if marks.label is not None:
        labels = _read_graph_labels(source, marks.label)
    elif source.model is None and (source.site.normal or "label" in source.site.columns):
        source.findings.problem(
            "site.yaml speaks of labels, which belong in graphs.csv or labels.csv, or beside the "
            "SMILES. Add them, or name their column, as in `columns: {label: YOUR_NAME}`."
        )
    if marks.split is None:
        return labels, None
    trains = _read_split(source, marks.split) == Split.TRAIN
    return labels, np.where(trains, Split.TRAIN, Split.TEST)


def _read_graph_labels(source: OpenFolder, cells: Cells) -> IntArray:
    """With `normal:` in site.yaml, any other value that is known is an anomaly."""
    codes, values = cells.categories()
    normal_keys = {class_key(plain(value)) for value in source.site.normal} or {"normal"}
    is_normal = np.array([class_key(value) in normal_keys for value in values], dtype=bool)
    is_known = is_normal | ~np.array(list(map(means_unknown, values)), dtype=bool)
    if not minus_one_is_a_class(values[is_known]):
        is_known &= is_normal | (values != "-1")
    normal, known = np.append(is_normal, False)[codes], np.append(is_known, False)[codes]
    anomalous = known & ~normal
    cells.mention(~known & ~cells.among(MISSING), "read as unknown", source.findings)
    if not source.site.normal:
        anomalous = cells.match("anomaly|anomalous")
        remedy = "Correct it, or say in site.yaml which value is normal, as in `normal: 0`."
        wrong = known & ~normal & ~anomalous
        cells.refuse(wrong, "neither normal nor anomaly", remedy, source.findings)
    elif len(kinds := list(values[is_known & ~is_normal])) > 1:
        source.findings.notice(f"{cells.place}: {listed(kinds)} all count as anomalies.")
    if anomalous.all() and source.model is None:
        remedy = "Training needs normal graphs. Add some, or correct `normal:` in site.yaml."
        cells.refuse(anomalous, "every graph is an anomaly", remedy, source.findings)
    return np.select([normal, anomalous], [Label.NORMAL, Label.ANOMALY], Label.UNKNOWN)


def settle_graph_split(
    source: OpenFolder, ids: TextArray, labels: IntArray, given: IntArray | None
) -> IntArray:
    """Return the split that was given or else the default, and require something to train on."""
    findings = source.findings
    split = default_graph_split(ids, labels, findings) if given is None else given
    anomalous = labels == Label.ANOMALY
    known = int(np.count_nonzero(anomalous & (split == Split.TRAIN)))
    if known and source.model is None:
        findings.notice(f"{counted(known, 'training graph')} labelled anomaly: for the classifier.")
    if (
        source.model is None
        and not anomalous.all()
        and not (split[~anomalous] == Split.TRAIN).any()
    ):
        findings.problem("No normal graph has the split 'train'. Mark some so.")
    return split


def read_classes(source: OpenFolder, cells: Cells) -> Categories:
    """Return each cell's class. With `classes:` in site.yaml, any other value is unknown."""
    declared = declared_classes(source)
    codes, values = cells.categories()
    classes = declared or _found_classes(source, list(values))
    code_of = {name: code for code, name in enumerate(classes)}
    kept = np.array([*(code_of.get(value, -1) for value in values), -1])[codes]
    found = Categories(kept, np.array(classes, dtype=object))
    if source.model is not None:  # scoring learns nothing from labels
        return found
    what = "read as unknown, since not under `classes:` in site.yaml"
    cells.mention((kept < 0) & (codes >= 0), what, source.findings)
    if not declared and "None" in values and cells.blank.any():
        fault = "either a class or, like the blanks beside it, unknown"
        cells.refuse(
            cells.among(["None"]), fault, f"To say which, {_LIST_CLASSES}.", source.findings
        )
    if not declared and len(classes) >= max(_FEWEST_CAPTIONS, 0.9 * np.count_nonzero(kept >= 0)):
        remedy = (
            "Which column is the label? Name it in site.yaml, as in `columns: {label: YOUR_NAME}`. "
            f"If it is this one, {_LIST_CLASSES}. The limit is {MAX_CLASSES:,} classes."
        )
        cells.refuse(kept >= 0, "its values hardly repeat, like captions", remedy, source.findings)
    elif len(classes) > MAX_CLASSES:
        source.findings.problem(
            f"{cells.place}: {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Merge rare classes. Labels must be classes, not names or measurements."
        )
    else:
        _refuse_second_spellings(source, cells, declared or _first_spellings(kept, classes))
    return found


def declared_classes(source: OpenFolder) -> list[str]:
    return sorted(set(map(plain, source.site.classes)))


def read_node_split(
    source: OpenFolder, cells: Cells | None, ids: TextArray, classes: IntArray
) -> IntArray:
    """Return each node's `Split`, which is NONE where its class is unknown."""
    if cells is None:
        return default_node_split(ids, classes, source.findings)
    split = _read_split(source, cells)
    unused = (split == Split.NONE) & (classes >= 0)
    cells.mention(unused, "labelled nodes without a split, whose labels go unused", source.findings)
    return np.where(classes >= 0, split, Split.NONE)


def _found_classes(source: OpenFolder, values: list[str]) -> list[str]:
    positive = plain(source.site.positive or "")
    classes = [value for value in values if value == positive or not means_unknown(value)]
    if positive == "-1" or minus_one_is_a_class(classes):
        return classes
    return [name for name in classes if name != "-1"]


def _read_split(source: OpenFolder, cells: Cells) -> IntArray:
    split = np.full(len(cells), Split.NONE)
    for value, words in _SPLIT_WORDS.items():
        split[cells.match(words)] = value
    wrong = (split == Split.NONE) & ~cells.among(MISSING)
    cells.refuse(wrong, "not a split", "Write train, val or test, or nothing.", source.findings)
    return split


def _first_spellings(codes: IntArray, classes: list[str]) -> list[str]:
    """Return the commonest spelling of each class."""
    commonest: dict[str, str] = {}
    for code, _ in Counter(codes[codes >= 0].tolist()).most_common():
        commonest.setdefault(class_key(classes[code]), classes[code])
    return list(commonest.values())


def _refuse_second_spellings(source: OpenFolder, cells: Cells, classes: list[str]) -> None:
    codes, values = cells.categories()
    keys, accepted = set(map(class_key, classes)), {*classes, *MISSING}
    misspelled = [value not in accepted and class_key(value) in keys for value in values]
    second = np.array([*misspelled, False])[codes]
    remedy = "Spell each class one way, or list both under `classes:` in site.yaml."
    cells.refuse(second, "another spelling of a class", remedy, source.findings)
