"""What a site writes and reports at the end of a run of `task=nodes`."""

from client_app.job import Site
from client_app.nodes.drift import describe_drift
from client_app.nodes.model import NodesModel
from client_app.pages.alerts import Alerts, write_alerts_page
from client_app.pages.nodes import write_nodes_page
from fedcore.arrays import FloatArray
from fedcore.data.forms import GraphPart, Split
from fedcore.data.writing import write_table
from fedcore.measures import Measure
from fedcore.nodes.labels import Labels
from fedcore.nodes.metrics import alert_measures, class_measures, fit_measures, precision_measure
from fedcore.pages.templates import sparing_results


def deliver(
    site: Site[GraphPart], model: NodesModel, labels: Labels, alone: FloatArray | None = None
) -> dict[str, Measure]:
    """Save the model, and write the predictions that `trellis score` would make with it.

    `alone` has the scores that the site would have got by itself.
    """
    table, probabilities = model.predict(pipeline := model.pipeline(site.data))
    model.save(site.folder / "model")
    write_table(table, site.folder / "predictions.csv")
    if drift := describe_drift(model.usual, pipeline):
        site.warn(drift)
    tested = labels.split == Split.TEST
    metrics = class_measures(probabilities[tested], labels.classes[tested])
    alerts = None
    if (positive := labels.positive) is not None:
        scores, is_positive = probabilities[:, positive], labels.classes == positive
        metrics.pop("average_precision", None)  # the mean over classes gives way
        judged, prefix = labels.judged, "" if tested.any() else "val_"
        figures = alert_measures(is_positive[judged], scores[judged], model.threshold)
        if alone is not None:
            figures["average_precision_alone"] = precision_measure(
                is_positive[judged], alone[judged]
            )
        metrics |= {prefix + name: measure for name, measure in figures.items()}
        name, kind = model.schema.classes[positive], "validation" if prefix else "test"
        alerts = Alerts(
            site.data, table, name, scores, judged, kind, is_positive, figures, alone, drift
        )
    metrics |= fit_measures(probabilities, labels)
    if site.settings.pages:
        with sparing_results(site.warn):
            if alerts:
                write_alerts_page(site.folder, site.name, alerts)
            else:
                write_nodes_page(site.folder, site.name, site.data, table)
    return metrics
