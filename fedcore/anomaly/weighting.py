"""Which evidence counts, and for how much."""

import math
from typing import Literal, NamedTuple

DEGREES, EXTREMES, NUMBERS, EDGE_NUMBERS = "degrees", "extremes", "numbers", "edge_numbers"
MOTIFS, RECONSTRUCTION, CONTEXT = "motifs", "reconstruction", "context"
CLASSIFIER, RAW = "classifier", "raw"
OF_THE_NETWORK = (RECONSTRUCTION, CONTEXT)
Rule = Literal["equal", "tuned"]

# A tripwire adds next to nothing until its z-score nears this.
TRIPWIRE = 6.0
TRIPWIRES = {"rare_labels": TRIPWIRE, RECONSTRUCTION: TRIPWIRE, CONTEXT: TRIPWIRE}
# Fitted to molecules, proteins and social graphs.
TUNED = {
    "size": 2,
    "density": 0.5,
    DEGREES: 0.5,
    "walks": 2,
    "shapes": 1.5,
    "labels": 0.5,
    "rare_labels": 1.5,
    "patterns": 0.5,
    "pattern_counts": 2,
    "attributes": 1.25,
    EXTREMES: 3,
    RECONSTRUCTION: 0.5,
}
TUNED_SLACKS = {"rare_labels": 4.0, EXTREMES: 3.0}
_OF_CATEGORIES = ("labels", "rare_labels", "patterns", "pattern_counts")


class Form(NamedTuple):
    """What a site's graphs have."""

    categories: bool
    numbers: bool
    edges: bool = False  # more than a plain list
    edge_numbers: bool = False  # or times
    trace: bool = False


def evidence_weights(form: Form, rule: Rule) -> dict[str, float]:
    """Return the weight of each kind of evidence that graphs of this form give."""
    if rule == "tuned":
        lacking = _OF_CATEGORIES * (not form.categories) + ("attributes", EXTREMES) * (
            not form.numbers
        )
        bare = {} if form.categories or form.numbers else {DEGREES: 3.0}
        return {name: weight for name, weight in TUNED.items() if name not in lacking} | bare
    # A trace's undirected graph only blurs its steps.
    names = [] if form.trace else ["size", "walks"]
    if not form.trace:  # without categories, degrees take the place of the views of colors
        names += ["shapes", "patterns", "pattern_counts"] if form.categories else [DEGREES] * 2
    names += ["events"] * form.trace + ["steps", "counts"] * form.edges
    names += [NUMBERS] * form.numbers + [EDGE_NUMBERS] * form.edge_numbers
    names += ["rare_labels"] * form.categories + [RECONSTRUCTION, CONTEXT]
    return {name: names.count(name) for name in names}


def possible_views(rule: Rule) -> list[str]:
    """Return every view that the rule uses at one site or another."""
    forms = [Form(*[True] * 4), Form(*[True] * 5), Form(categories=False, numbers=False)]
    used = {name for form in forms for name in evidence_weights(form, rule)}
    return sorted(used.difference(OF_THE_NETWORK))


def motifs_weight(group_gain: float, rule: Rule) -> float:
    """The weight at a site whose group has `group_gain` times its graphs. The motifs train on half
    of them, so they count once that half outnumbers the site's own, which the profile knows better.
    """
    return (12 if rule == "tuned" else 4) * math.log10(min(max(group_gain / 2, 1), 10))
