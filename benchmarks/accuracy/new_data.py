"""The tables for `task=anomaly` on logs and workflows, with labels, and on data left out."""

from collections.abc import Callable
from functools import partial
from statistics import mean

from benchmarks.accuracy.left_out import SMILES, chosen_without
from benchmarks.accuracy.tables import Cell, Keys, Outcome, Table, percent
from fedcore.data.trace_benchmarks import WORKFLOWS
from fedcore.data.tu_benchmarks import MOLECULES

THREE_SETS = ["NCI1", "DHFR", "PROTEINS"]
FAMILIES = {
    "Molecules": MOLECULES,
    "Proteins": ("ENZYMES", "DD", "PROTEINS"),
    "Social": ("COLLAB", "IMDB-BINARY", "IMDB-MULTI"),
    "HDFS": ("HDFS",),
    "Workflows": WORKFLOWS,
}
ALL_SETS = [name for family in FAMILIES.values() for name in family]
Read = Callable[[Outcome], float]


def turns(dataset: str, keys: Keys) -> list[Keys]:
    """Return a data set's runs: one with each class normal, if its anomalies are just a class."""
    classes = [0] if dataset in (*WORKFLOWS, "HDFS", "example") else [0, 1]
    return [{"dataset": dataset, "normal-class": normal, **keys} for normal in classes]


def averaged(datasets: list[str], keys: Keys, read: Read) -> Cell:
    runs = [run for dataset in datasets for run in turns(dataset, keys)]
    return Cell(runs, lambda *outcomes: mean(map(read, outcomes)))


def with_labels(
    keys: Keys, read: Read = lambda o: 100 * o["summary"]["metrics"]["auc"]
) -> list[Cell]:
    few, more = ({**keys, "labelled-anomalies": count} for count in (5, 10))
    return [
        *(averaged([name], few, read) for name in WORKFLOWS),
        averaged(list(WORKFLOWS), few, read),
        averaged(["HDFS"], few, read),
        *(averaged([name], more, read) for name in THREE_SETS),
        averaged(THREE_SETS, more, read),
    ]


def rival(name: str) -> list[Cell]:
    return with_labels({"measure": "graph_rivals"}, lambda outcome: outcome[name])


def by_family(name: str | None) -> list[Cell]:
    """Return a row of `left_out`'s figure `name`, or without one of the views that others chose."""
    runs = [turns(dataset, {"measure": "left_out"}) for dataset in (*ALL_SETS, *SMILES)]

    def read(datasets: list[str], *outcomes: Outcome) -> float:
        remaining = iter(outcomes)
        by_set = {own[0]["dataset"]: [next(remaining) for _ in own] for own in runs}
        if name:
            return mean(mean(each[name] for each in by_set[dataset]) for dataset in datasets)
        others = ([by_set[other] for other in ALL_SETS if other != dataset] for dataset in datasets)
        pairs = zip(datasets, others, strict=True)
        return mean(chosen_without(by_set[dataset], rest) for dataset, rest in pairs)

    columns = [*FAMILIES.values(), ALL_SETS, *([dataset] for dataset in SMILES)]
    flat = [run for own in runs for run in own]
    return [Cell(flat, partial(read, list(datasets))) for datasets in columns]


def named_jobs(name: str) -> list[Cell]:
    keys = {"measure": "explanations"}
    return [averaged([dataset], keys, lambda outcome: outcome[name]) for dataset in WORKFLOWS]


def at_a_low_rate(keys: Keys) -> list[Cell]:
    keys = {"dataset": "HDFS", "sites": 20, "false-alarm-rate": 0.005, **keys}
    return [percent(keys, "recall"), Cell([keys], percent(keys, "false_alarms").read, digits=2)]


TABLES = [
    Table(
        "labels",
        "AUC in percent.",
        [*WORKFLOWS, "Mean", "HDFS", *THREE_SETS, "Mean"],
        {
            "Nearest normal graphs": rival("nearest"),
            "**Trellis, no labels**": with_labels({"anomalies": "ignored"}),
            "Logistic, own labels": rival("own"),
            "Nearest + that": rival("nearest + own"),
            "**Trellis, own labels** (default)": with_labels({}),
            "Logistic, all sites' data pooled": rival("pooled"),
            "Nearest + pooled logistic": rival("nearest + pooled"),
            "**Trellis, `anomalies=shared`**": with_labels({"anomalies": "shared"}),
            "Trellis, no labels and no network": with_labels(
                {"anomalies": "ignored", "detector.evidence": "profile"}
            ),
        },
        most_seeds=3,
        headline=True,
    ),
    Table(
        "left-out",
        "AUC in percent without labels or network, with class 0 and class 1 normal in turn.",
        [*FAMILIES, f"All {len(ALL_SETS)}", *SMILES],
        {
            "Nearest normal graphs": by_family("nearest"),
            "Views chosen on the other sets": by_family(None),
            "The default's views": by_family("equal"),
            "`detector.weights=tuned`": by_family("tuned"),
        },
        most_seeds=2,
        headline=True,
    ),
    Table(
        "explanations",
        "Faulty runs whose explanation names a faulty job, in percent.",
        WORKFLOWS,
        {
            "Chance": named_jobs("chance"),
            "All faulty runs": named_jobs("all"),
            "Those that are flagged": named_jobs("flagged"),
        },
        most_seeds=3,
    ),
    Table(
        "low-rate",
        "HDFS at 20 sites with `false-alarm-rate=0.005`, in percent.",
        ["Anomalies flagged", "Normal graphs flagged"],
        {
            "default": at_a_low_rate({}),
            "`calibration=pooled`": at_a_low_rate({"calibration": "pooled"}),
            "`profile=shared`, which pools too": at_a_low_rate({"profile": "shared"}),
        },
        most_seeds=3,
    ),
]
