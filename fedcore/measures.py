"""Metrics as sites report them, and how the coordinator combines them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Measure(NamedTuple):
    """A site's figure, and its weight in the overall one: 1 for AUC, a node count for accuracy."""

    value: float
    weight: float = 1


def combine(reports: Iterable[Mapping[str, Measure]]) -> dict[str, float]:
    """Return each metric's weighted mean over the sites that report it."""
    measures = defaultdict(list)
    for report in reports:
        for name, measure in report.items():
            if measure.weight > 0:
                measures[name].append(measure)
    return {
        name: sum(value * weight for value, weight in found) / sum(weight for _, weight in found)
        for name, found in measures.items()
    }
