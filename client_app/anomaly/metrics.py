"""How well scores find the labelled anomalies. This is only ever reported, never acted on."""

import numpy as np

from fedcore.anomaly.sketches import Hashes
from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data.forms import GraphSet, Label, Split
from fedcore.measures import Measure

RANKING = ("auc", "f1")


def labels_of_tests(data: GraphSet) -> IntArray:
    """Return the labels of the test graphs, and UNKNOWN for the others."""
    return np.where(data.split == Split.TRAIN, Label.UNKNOWN, data.labels)


def watched_tests(labels: IntArray, digests: Hashes, most: int | None) -> IntArray:
    """Choose up to `most` labelled graphs in the classes' proportions, with one of each at least.

    Without both classes there is nothing to measure, and none is chosen.
    """
    normal, anomalous = (np.flatnonzero(labels == label) for label in (Label.NORMAL, Label.ANOMALY))
    if not (len(normal) and len(anomalous)):
        return np.empty(0, np.int64)
    share = 1 if most is None else most / (len(normal) + len(anomalous))
    return np.concatenate(
        [sample(group, digests, max(round(share * len(group)), 1)) for group in (normal, anomalous)]
    )


def sample(graphs: IntArray, digests: Hashes, most: int) -> IntArray:
    """Choose up to `most` of `graphs` at random, whatever order they come in."""
    ranked = graphs[np.argsort(digests[graphs], kind="stable")]
    return np.random.default_rng(0).permutation(ranked)[:most]


def ranking_metrics(labels: IntArray, scores: FloatArray, flagged: BoolArray) -> dict[str, Measure]:
    """Return AUC and F1 with anomalies as positive, or nothing unless both classes are there."""
    from scipy.stats import rankdata  # half a second, which `trellis score` should not pay

    known = labels != Label.UNKNOWN
    anomalous, scores, flagged = labels[known] == Label.ANOMALY, scores[known], flagged[known]
    anomalies, normal = int(anomalous.sum()), int((~anomalous).sum())
    if not (anomalies and normal):
        return {}
    # Written out, since scikit-learn's input checks would take a good part of a small round.
    wins = rankdata(scores)[anomalous].sum() - anomalies * (anomalies + 1) / 2
    f1 = 2 * (flagged & anomalous).sum() / (flagged.sum() + anomalies)
    figures = zip(RANKING, (wins / (anomalies * normal), f1), strict=True)
    return {name: Measure(float(value), 1, min(anomalies, normal)) for name, value in figures}


def final_metrics(labels: IntArray, scores: FloatArray, flagged: BoolArray) -> dict[str, Measure]:
    """Add average precision, and the share of each class that is flagged."""
    from sklearn.metrics import average_precision_score

    metrics = ranking_metrics(labels, scores, flagged)
    if metrics:
        known = labels != Label.UNKNOWN
        precision = average_precision_score(labels[known], scores[known])
        metrics["average_precision"] = metrics["auc"]._replace(value=float(precision))
    for name, label in (("recall", Label.ANOMALY), ("false_alarms", Label.NORMAL)):
        if len(of_class := flagged[labels == label]):
            metrics[name] = Measure(float(of_class.mean()), len(of_class))
    return metrics
