"""Notice that a site's columns are no longer distributed as they were in training."""

from typing import Any

import numpy as np

from client_app.nodes.pipeline import Pipeline
from fedcore.arrays import FloatArray
from fedcore.data.problems import listed

DECILES = np.linspace(10, 90, 9)
COMMON = 0.05  # the share from which a category is watched
MOST_NODES, MOST_COLUMNS = 50_000, 1000
# A column has drifted if the share of nodes at or below one of its old deciles, or with one of its
# common categories, has moved by this much more than chance explains.
LEAST_SHIFT = 0.15

# For each column: its deciles or common categories, and the share of nodes for each.
Usual = dict[str, tuple[list[Any], list[float]]]


def usual_values(pipeline: Pipeline) -> Usual:
    usual: Usual = {}
    for name, values in _columns(pipeline).items():
        if values.dtype == object:
            kinds, counts = np.unique(values, return_counts=True)
            marks = kinds[counts >= COMMON * len(values)]
        else:
            known = values[np.isfinite(values)]
            marks = (
                np.unique(np.percentile(known, DECILES, method="lower")) if len(known) else known
            )
        usual[name] = marks.tolist(), _shares(values, marks.tolist()).tolist()
    return usual


def describe_drift(usual: Usual, pipeline: Pipeline) -> str:
    """Name the columns that have drifted, the furthest first. Empty if none has."""
    columns = _columns(pipeline) if usual else {}
    shifts = {
        name: np.abs(_shares(columns[name], marks) - shares).max(initial=0)
        for name, (marks, shares) in usual.items()
        if name in columns
    }
    limit = LEAST_SHIFT + 2 / np.sqrt(min(pipeline.own, MOST_NODES))
    drifted = [
        name for name in sorted(shifts, key=lambda name: -shifts[name]) if shifts[name] > limit
    ]
    if not drifted:
        return ""
    return (
        f"The columns {listed(drifted)} have drifted since training, so scores and the rate of "
        "false alarms may be off. Give edges over as long a period as then, or train again."
    )


def _columns(pipeline: Pipeline) -> dict[str, np.ndarray]:
    features, some = pipeline.data.features, slice(None, None, pipeline.own // MOST_NODES + 1)
    numeric = (pipeline.summaries.numeric if pipeline.design.trees else {}) | features.numeric
    columns: dict[str, np.ndarray] = {
        name: np.append(values, "")[codes[some]]
        for name, (codes, values) in features.categorical.items()
    }
    return columns | {name: numeric[name][some] for name in list(numeric)[:MOST_COLUMNS]}


def _shares(values: np.ndarray, marks: list[Any]) -> FloatArray:
    return np.array([np.mean(values == m if isinstance(m, str) else values <= m) for m in marks])
