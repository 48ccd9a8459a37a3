"""Metrics as sites report them, and how the coordinator combines them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

FEWEST_EXAMPLES = 10


class Measure(NamedTuple):
    """A site's figure, and its weight in the overall one: 1 for AUC, a node count for accuracy."""

    value: float
    weight: float = 1
    examples: int | None = None  # the fewest of any class that it is over, unless that is `weight`


def over_enough(measures: Mapping[str, Measure], fewest: float) -> dict[str, Measure]:
    """Return the figures that may leave a site. One over few examples would show their labels."""
    return {
        name: Measure(value, weight)
        for name, (value, weight, examples) in measures.items()
        if (weight if examples is None else examples) >= fewest
    }


def combine(reports: Iterable[Mapping[str, Measure]]) -> dict[str, float]:
    """Return each metric's weighted mean over the sites that report it."""
    measures = defaultdict(list)
    for report in reports:
        for name, measure in report.items():
            if measure.weight > 0:
                measures[name].append(measure)
    return {
        name: sum(m.value * m.weight for m in found) / sum(m.weight for m in found)
        for name, found in measures.items()
    }
