"""How good a site's predictions are. Classes appear by their index, never by name."""

import numpy as np

from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data.forms import Split
from fedcore.measures import FEWEST_EXAMPLES, Measure
from fedcore.nodes.labels import Labels

FIGURES = [(Split.VAL, "val_", "val_loss"), (Split.TEST, "", "test_loss")]


def losses(probabilities: FloatArray, labels: IntArray) -> FloatArray:
    """Return each node's loss of Eq. 12."""
    return -np.log(np.where(labels < 0, 0, probabilities[np.arange(len(labels)), labels]) + 1e-12)


def fit_measures(probabilities: FloatArray, labels: Labels) -> dict[str, Measure]:
    """Return accuracy, loss and any positive class's average precision, on val and test nodes."""
    right = probabilities.argmax(axis=1) == labels.classes
    each_loss, measures = losses(probabilities, labels.classes), {}
    for part, prefix, loss in FIGURES:
        if count := np.count_nonzero(chosen := labels.split == part):
            measures[f"{prefix}accuracy"] = _measure(right[chosen].mean(), count)
            measures[loss] = _measure(each_loss[chosen].mean(), count)
        truth = labels.classes[chosen] == labels.positive
        if truth.any() and not truth.all():
            scores = probabilities[chosen, labels.positive]
            measures[f"{prefix}average_precision"] = precision_measure(truth, scores)
    return measures


def precision_measure(truth: BoolArray, scores: FloatArray) -> Measure:
    """Sites' scores are never pooled, so over sites this is a mean, by their positives."""
    return _over_both(average_precision(truth, scores), truth)


def alert_measures(truth: BoolArray, scores: FloatArray, threshold: float) -> dict[str, Measure]:
    """Return the shares of positives and of negatives that are flagged, and how they rank."""
    kinds = {"recall": scores[truth], "false_alarms": scores[~truth]}
    measures = {
        name: _measure(np.mean(each > threshold), len(each))
        for name, each in kinds.items()
        if len(each)
    }
    if len(measures) == len(kinds):
        from sklearn.metrics import roc_auc_score

        measures["average_precision"] = precision_measure(truth, scores)
        measures["auc"] = _over_both(roc_auc_score(truth, scores), truth)
    return measures


def class_measures(probabilities: FloatArray, labels: IntArray) -> dict[str, Measure]:
    """Return each class's recall, precision and average precision, and the mean of the last.

    Their weights make recall and precision exact over all sites. Sites' scores are never pooled,
    so average precision is a mean over sites.
    """
    predicted = probabilities.argmax(axis=1)
    measures, average_precisions = {}, []
    for index, scores in enumerate(probabilities.T):
        truly, said = labels == index, predicted == index
        if said.any():
            measures[f"precision_{index}"] = _measure(truly[said].mean(), said.sum())
        if truly.any():
            average_precisions.append(average_precision(truly, scores))
            measures[f"recall_{index}"] = _measure(said[truly].mean(), truly.sum())
            measures[f"average_precision_{index}"] = _measure(average_precisions[-1], truly.sum())
    if average_precisions:
        measures["average_precision"] = _measure(np.mean(average_precisions), len(labels))
    return measures


def average_precision(truly: BoolArray, scores: FloatArray) -> float:
    """Return the mean precision at the score of each positive.

    It equals scikit-learn's, which is much slower, and this runs in every round.
    """
    positive = np.sort(-scores[truly])
    found = np.searchsorted(positive, positive, side="right")
    return float(np.mean(found / np.searchsorted(np.sort(-scores), positive, side="right")))


def _over_both(value: float, truth: BoolArray) -> Measure:
    positives = int(truth.sum())
    rarest = min(positives, len(truth) - positives) if len(truth) >= FEWEST_EXAMPLES else 0
    return Measure(float(value), positives, rarest)


def _measure(value: float | np.floating, weight: float | np.integer) -> Measure:
    return Measure(float(value), float(weight))
