"""How the report names and shows each metric."""

from typing import NamedTuple

from server_app.report.record import Record
from server_app.round_log import is_alerting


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
ALERT_METRICS = {
    "average_precision": Metric("Average precision", ".1%", "mean over sites"),
    "average_precision_alone": Metric("Each site alone", ".1%", "average precision"),
    "val_average_precision": Metric("Validation average precision", ".1%", "mean over sites"),
    "recall": Metric("Recall", ".1%", "of positive test nodes"),
    "false_alarms": Metric("False alarms", ".1%", "of negative test nodes"),
    "auc": METRICS["auc"],
}


def metrics_of(record: Record) -> dict[str, Metric]:
    return ALERT_METRICS if is_alerting(record.figures) else METRICS
