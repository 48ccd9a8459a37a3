"""How good a site's predictions are. Classes appear by their index, never by name."""

import numpy as np

from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data.forms import Split
from fedcore.measures import Measure

FIGURES = [(Split.VAL, "val_accuracy", "val_loss"), (Split.TEST, "accuracy", "test_loss")]


def fit_measures(
    probabilities: FloatArray, labels: IntArray, split: IntArray
) -> dict[str, Measure]:
    """Return the accuracy and the loss of Eq. 12 on the validation and on the test nodes."""
    right = probabilities.argmax(axis=1) == labels
    losses = -np.log(np.where(labels < 0, 0, probabilities[np.arange(len(labels)), labels]) + 1e-12)
    measures = {}
    for part, accuracy, loss in FIGURES:
        if count := np.count_nonzero(chosen := split == part):
            measures[accuracy] = _measure(right[chosen].mean(), count)
            measures[loss] = _measure(losses[chosen].mean(), count)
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
    """Return the mean precision at the score of each positive."""
    positive = np.sort(-scores[truly])
    found = np.searchsorted(positive, positive, side="right")
    return float(np.mean(found / np.searchsorted(np.sort(-scores), positive, side="right")))


def _measure(value: float | np.floating, weight: float | np.integer) -> Measure:
    return Measure(float(value), float(weight))
