"""How the report names and shows each metric."""

from typing import NamedTuple


class Metric(NamedTuple):
    title: str
    format: str
    meaning: str


METRICS = {
    "auc": Metric("AUC", ".3f", "mean over sites"),
    "f1": Metric("F1", ".3f", "mean over sites"),
    "accuracy": Metric("Test accuracy", ".1%", "over all test nodes"),
    "val_accuracy": Metric("Validation accuracy", ".1%", "over all validation nodes"),
    "average_precision": Metric("Average precision", ".3f", "mean over sites"),
    "recall": Metric("Anomalies found", ".1%", "of labelled anomalies"),
    "false_alarms": Metric("False alarms", ".1%", "of normal test graphs"),
}
