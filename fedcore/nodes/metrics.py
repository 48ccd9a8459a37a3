"""How good a site's predictions are. Classes appear by their index, never by name."""

import numpy as np

from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.measures import Measure


def fit_measures(probabilities: FloatArray, labels: IntArray, split: str) -> dict[str, Measure]:
    """Return the accuracy and the loss of Eq. 12 on the nodes of the split `val` or `test`."""
    if not len(labels):
        return {}
    accuracy = np.mean(probabilities.argmax(axis=1) == labels)
    of_label = np.where(labels < 0, 0, probabilities[np.arange(len(labels)), labels])
    loss = -np.log(of_label + 1e-12).mean()
    return {
        "accuracy" if split == "test" else f"{split}_accuracy": _measure(accuracy, len(labels)),
        f"{split}_loss": _measure(loss, len(labels)),
    }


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
    """Return the mean precision at the score of each positive."""
    positive = np.sort(-scores[truly])
    found = np.searchsorted(positive, positive, side="right")
    return float(np.mean(found / np.searchsorted(np.sort(-scores), positive, side="right")))


def _measure(value: float | np.floating, weight: float | np.integer) -> Measure:
    return Measure(float(value), float(weight))
