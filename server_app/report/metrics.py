"""How the report names and shows each metric."""

from typing import NamedTuple

from server_app.report.record import Record
from server_app.round_log import alert_headlines, is_alerting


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
    "recall": Metric("Recall", ".1%", "of positive test nodes"),
    "false_alarms": Metric("False alarms", ".1%", "of negative test nodes"),
    "auc": METRICS["auc"],
}
ALERT_METRICS |= {
    f"val_{name}": Metric(f"{title}, validation", shape, meaning.replace("test", "validation"))
    for name, (title, shape, meaning) in ALERT_METRICS.items()
}


def metrics_of(record: Record) -> dict[str, Metric]:
    if not is_alerting(record.figures):
        return METRICS
    return {name: ALERT_METRICS[name] for name in alert_headlines(record.figures)}
