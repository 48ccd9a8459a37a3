"""Gather the kinds of evidence that the settings ask for, in a run and after it alike."""

from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.detector import MOTIFS, RAW, RECONSTRUCTION, Evidence, Observed, Roles
from fedcore.anomaly.trainer import Evaluation
from fedcore.anomaly.views import Views, describe
from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Encoded
from fedcore.settings.detector import DetectorSettings


def chosen_views(graphs: Graphs, features: Encoded, settings: DetectorSettings) -> Views:
    """Describe the graphs in the views that count."""
    views = describe(graphs, features) if settings.uses_profile else {}
    return {"size": views["size"]} if settings.evidence == "size" else views


def observe(
    settings: DetectorSettings,
    roles: Roles,
    nodes: IntArray,
    novelty: Evidence,
    evaluation: Evaluation | None,
    left_over: FloatArray | None,
) -> Observed:
    """Put together what profile, network and motifs make of some graphs, as far as they count."""
    if evaluation is not None and settings.evidence == "raw":
        return Observed({RAW: evaluation.score}, {}, roles, nodes)
    errors = {}
    if evaluation is not None:
        errors[RECONSTRUCTION] = evaluation.statistics
    if left_over is not None:
        errors[MOTIFS] = left_over[:, None]
    return Observed(novelty, errors, roles, nodes)
