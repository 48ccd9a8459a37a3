"""Metrics as sites report them, and how the coordinator combines them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from fedcore.storage import write_atomically

FEWEST_EXAMPLES, FEWEST_OF_A_CLASS = 10, 3
FILE = "metrics.json"


class Measure(NamedTuple):
    """A site's figure, and its weight in the overall one: 1 for AUC, a node count for accuracy."""

    value: float
    weight: float = 1
    examples: int | None = None  # of its rarest class, for a figure that compares classes


Measures = Mapping[str, Measure]


def over_enough(measures: Measures) -> dict[str, Measure]:
    """Return the figures that may leave a site. One over few examples would show their labels."""
    return {
        name: Measure(value, weight)
        for name, (value, weight, examples) in measures.items()
        if (weight >= FEWEST_EXAMPLES if examples is None else examples >= FEWEST_OF_A_CLASS)
    }


def combine(reports: Iterable[Measures]) -> dict[str, float]:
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


def save_figures(site_folder: Path, measures: Measures) -> None:
    """Keep a site's own figures at the site, whether or not they may leave it."""
    figures = {name: {"value": m.value, "weight": m.weight} for name, m in measures.items()}
    write_atomically(
        site_folder / FILE, f"{json.dumps(figures, indent=2)}\n".encode(), durable=False
    )


def load_figures(site_folder: Path) -> Measures | None:
    if not (path := site_folder / FILE).exists():
        return None
    return {name: Measure(**figure) for name, figure in json.loads(path.read_bytes()).items()}
