"""How a detector lies in a model's file, and how a file of version 1 becomes today's."""

from typing import Any

import numpy as np

from fedcore import storage
from fedcore.anomaly.calibration import Baseline, Trend
from fedcore.anomaly.detector import Detector
from fedcore.anomaly.weighting import TUNED_SLACKS
from fedcore.arrays import Arrays, under

FORMAT = storage.Format("anomaly model", 2)
FILE = "model.safetensors"
Facts = dict[str, Any]


def split(detector: Detector) -> tuple[Arrays, Facts]:
    """Return a detector as arrays and facts."""
    parts: dict[str, Baseline | Trend] = {"baseline": detector.baseline}
    parts |= {f"held_out.{name}": part for name, part in detector.held_out.items()}
    parts |= {f"taught.{name}": part for name, part in detector.taught.items()}
    parts |= {f"trends.{name}": part for name, part in detector.trends.items()}
    arrays = {f"{name}.{key}": a for name in parts for key, a in parts[name]._asdict().items()}
    return arrays | {"normal.scores": detector.normal_scores}, {
        "weights": detector.weights,
        "slacks": detector.slacks,
        "held_out": list(detector.held_out),
        "trends": list(detector.trends),
        "mean_copies": detector.mean_copies,
    }


def join(arrays: Arrays, facts: Facts) -> Detector:
    """Undo `split`."""
    errors = facts["held_out"]
    return Detector(
        weights=facts["weights"],
        slacks=facts["slacks"],
        held_out={name: Baseline(**under(f"held_out.{name}.", arrays)) for name in errors},
        taught={name: Baseline(**under(f"taught.{name}.", arrays)) for name in errors},
        trends={name: Trend(**under(f"trends.{name}.", arrays)) for name in facts["trends"]},
        baseline=Baseline(**under("baseline.", arrays)),
        normal_scores=arrays["normal.scores"],
        mean_copies=facts["mean_copies"],
    )


def from_version_1(arrays: Arrays, facts: Facts) -> tuple[Arrays, Facts]:
    """Such a model has the tuned weights, no norms or ranges, and leaves each graph out alone."""
    roster: Arrays = {
        "roster.copies": np.ones(len(arrays["roster.trains"]), np.int64),
        "roster.examples": np.empty(0, np.uint64),
    }
    return arrays | roster, facts | {
        "network": facts["network"] | {"masking": False},
        "detector": facts["detector"] | {"weights": "tuned"},
        "slacks": TUNED_SLACKS,
        "mean_copies": 1,
        "time_unit": 1,
        "norms": [],
    }
