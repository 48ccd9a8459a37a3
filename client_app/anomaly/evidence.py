"""Gather the kinds of evidence that the settings ask for, in a run and after it alike."""

from typing import NamedTuple

from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.calibration import Baseline
from fedcore.anomaly.detector import (
    PROTOTYPE,
    RECONSTRUCTION,
    Evidence,
    Roles,
    reconstruction_novelty,
)
from fedcore.anomaly.prototype import Prototype, prototype_inputs
from fedcore.anomaly.sketches import Hashes
from fedcore.anomaly.trainer import Evaluation
from fedcore.anomaly.views import Views, describe
from fedcore.data.forms import Encoded
from fedcore.settings.detector import DetectorSettings


class Errors(NamedTuple):
    """The network's errors on some graphs, and what they are like on held-out normal ones."""

    evaluation: Evaluation
    held_out: Baseline


def chosen_views(graphs: Graphs, features: Encoded, settings: DetectorSettings) -> Views:
    """Describe the graphs in the views that count."""
    views = describe(graphs, features) if settings.uses_profile else {}
    return {"size": views["size"]} if settings.evidence == "size" else views


def learned_evidence(
    settings: DetectorSettings,
    roles: Roles,
    errors: Errors | None,
    prototype: Prototype | None,
    views: Views,
    digests: Hashes,
) -> Evidence:
    """Return the evidence that changes from round to round, which is all but the profile's."""
    evidence = {}
    if errors is not None:
        evaluation, held_out = errors
        evidence[RECONSTRUCTION] = (
            evaluation.score
            if settings.evidence == "raw"
            else reconstruction_novelty(evaluation.statistics, held_out, roles)
        )
    if prototype is not None:
        evidence[PROTOTYPE] = prototype.novelty(prototype_inputs(views), digests)
    return evidence
