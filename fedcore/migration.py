"""A run that release 0.1.0 left stopped keeps its settings and files, and redoes its steps."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

KEPT = "version-1"
# Keys that 0.1.0 lacked, each with the value that is nearest to what it did.
SETTINGS_OF_VERSION_1: dict[str, Any] = {
    "anomalies": "ignored",
    "calibration": "local",
    "detector.weights": "tuned",
    "network.masking": False,
    "classifier.own-row": False,
    "classifier.edge-columns": False,
    "classifier.most-columns": None,
    "classifier.batch-nodes": None,
    "classifier.patience": None,
    "classifier.trees": False,
    "classifier.fold-all": False,
    "network.noise": 0,
    "network.tolerance": None,
}


def set_aside(folder: Path, patterns: Iterable[str]) -> Path:
    """Move what matches, in order, to a subfolder in which nothing overwrites it. Return that."""
    kept = folder / KEPT
    kept.mkdir(mode=0o700, exist_ok=True)
    for pattern in patterns:
        for path in list(folder.glob(pattern)):
            path.rename(kept / path.name)
    return kept
