"""Gather the kinds of evidence that the settings ask for, in a run and after it alike."""

from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.detector import DENOISER, RAW, RECONSTRUCTION, Evidence, Observed, Roles
from fedcore.anomaly.trainer import Evaluation
from fedcore.anomaly.views import Views, describe
from fedcore.arrays import FloatArray
from fedcore.data.forms import Encoded
from fedcore.settings.detector import DetectorSettings


def chosen_views(graphs: Graphs, features: Encoded, settings: DetectorSettings) -> Views:
    """Describe the graphs in the views that count."""
    views = describe(graphs, features) if settings.uses_profile else {}
    return {"size": views["size"]} if settings.evidence == "size" else views


def observe(
    settings: DetectorSettings,
    roles: Roles,
    novelty: Evidence,
    evaluation: Evaluation | None,
    denoising_errors: FloatArray | None,
) -> Observed:
    """Put together what profile, network and denoiser make of some graphs, as far as they count."""
    if evaluation is not None and settings.evidence == "raw":
        return Observed({RAW: evaluation.score}, {}, roles)
    errors = {}
    if evaluation is not None:
        errors[RECONSTRUCTION] = evaluation.statistics
    if denoising_errors is not None:
        errors[DENOISER] = denoising_errors[:, None]
    return Observed(novelty, errors, roles)
