"""The model that a site keeps from `task=nodes`, which classifies nodes with no federation."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array, hstack

from client_app.nodes.drift import Usual, describe_drift
from client_app.nodes.pipeline import Design, Pipeline
from client_app.nodes.reasons import reasons
from client_app.nodes.saved_sums import SavedSums, offline
from fedcore import storage
from fedcore.arrays import Arrays, FloatArray, IntArray, under
from fedcore.data.forms import GraphPart, Split
from fedcore.data.problems import counted
from fedcore.data.schema import Schema
from fedcore.errors import StorageError
from fedcore.log import log
from fedcore.nodes.architecture import Architecture

FORMAT = storage.Format("node classifier", 2)
FILE = "model.safetensors"
# The time has a file of its own, so that the same run always writes the same model.
TIME_FILE = "summed-at.txt"
# What is kept for each node, and what a new node gets.
BY_NODE = dict.fromkeys(["labels", "val_labels", "shown_labels", "folds", "val_halves"], -1)
BY_NODE["split"] = Split.NONE
# Ids mean the same nodes if, of at least so many telling labels, this share is unchanged.
FEWEST_LABELS, LEAST_KEPT = 10, 0.9
SPLITS = np.array([None, "train", "val", "test"], object)


@dataclass(frozen=True)
class NodesModel:
    """A classifier, with the sums over the site's edges to other sites as they were in the run."""

    design: Design
    learned: Arrays  # what the run's learners keep, and the saved nodes' labels
    sums: SavedSums
    summed_at: datetime
    usual: Usual  # how the site's columns were distributed in training
    device: torch.device

    @classmethod
    def of(cls, pipeline: Pipeline, received: list[csr_array], usual: Usual) -> Self:
        """Keep what `pipeline` has learned, and the neighbor sums that it has just `received`."""
        nothing = csr_array((pipeline.adjacency.shape[0], 0))
        sums = SavedSums.of(pipeline.data, hstack([nothing, *received], "csr", np.float32))
        return cls(
            pipeline.design, pipeline.learned, sums, datetime.now(UTC), usual, pipeline.device
        )

    @classmethod
    def load(cls, model_dir: Path, device: torch.device | str = "cpu") -> Self:
        """Read the folder `model` that a run left at a site."""
        arrays, facts, version = storage.load(model_dir / FILE, FORMAT)
        if version == 1:
            arrays, facts = _from_version_1(arrays, facts)
        schema = Schema.model_validate(facts["schema"])
        architecture = Architecture(**facts["architecture"])
        design = Design(schema, facts["neighbors"], architecture, facts["hops"], facts["trees"])
        kept = under("learned.", arrays), SavedSums.from_arrays(arrays)
        return cls(design, *kept, _summed_at(model_dir), facts["usual"], torch.device(device))

    def save(self, model_dir: Path) -> None:
        arrays = {f"learned.{name}": array for name, array in self.learned.items()}
        facts = {
            "task": "nodes",
            "schema": self.schema.model_dump(mode="json"),
            "neighbors": self.design.neighbors,
            "architecture": asdict(self.design.architecture),
            "hops": self.design.hops,
            "trees": self.design.trees,
            "usual": self.usual,
        }
        storage.save(model_dir / FILE, FORMAT, arrays | self.sums.to_arrays(), facts)
        time = self.summed_at.isoformat(timespec="seconds")
        storage.write_atomically(model_dir / TIME_FILE, f"{time}\n".encode())

    @property
    def schema(self) -> Schema:
        return self.design.schema

    @property
    def positive(self) -> int | None:
        """The class to alert on."""
        return int(self.learned["positive"]) if "positive" in self.learned else None

    @property
    def threshold(self) -> float:
        return float(self.learned["threshold"])

    def score(self, data: GraphPart, warn: Callable[[str], None] = log.warning) -> pd.DataFrame:
        """Return the table of predictions.csv. The labels in `data` are not read."""
        model = self.for_graph(data, warn)
        nodes, known = len(data.node_ids), np.count_nonzero(model.sums.find(data) >= 0)
        if self.design.neighbors != "none":
            days = counted((datetime.now(UTC) - self.summed_at).days, "day")
            log.info(
                "The neighbor sums are from %s, %s ago. `trellis run --rescore` makes fresh ones.",
                *(f"{self.summed_at:%F %R} UTC", days),
            )
            if known < nodes:
                warn(
                    f"{nodes - known:,} of {nodes:,} nodes had no cross-site sums saved with the "
                    "model. They are classified from this site's data alone."
                )
            else:
                log.info("0 of %s nodes had no cross-site sums.", f"{nodes:,}")
        if self.design.hops and known:
            log.info(
                "%s nodes have ids from the run, and are taken to be the same nodes: their saved "
                "labels count for those nearby.",
                f"{known:,}",
            )
        pipeline = model.pipeline(data)
        if drift := describe_drift(self.usual, pipeline):
            warn(drift)
        return model.predict(pipeline)[0]

    def has_labels_like(self, data: GraphPart, classes: IntArray) -> bool:
        """Whether the saved nodes outside the commonest class have kept their labels."""
        if "labels" not in self.learned:
            return False
        saved = np.maximum(self.learned["labels"], self.learned["val_labels"])
        commonest = np.bincount(saved[saved >= 0], minlength=1).argmax()
        saved = np.append(saved, -1)[self.sums.find(data)]
        kept = (saved == classes)[(saved >= 0) & (saved != commonest) & (classes >= 0)]
        return bool(len(kept) >= FEWEST_LABELS and kept.mean() >= LEAST_KEPT)

    def for_graph(self, data: GraphPart, warn: Callable[[str], None]) -> Self:
        """Forget the saved nodes if `data` uses their ids for others."""
        if not self.sums.is_for_another_graph(data):
            return self
        warn(
            "These nodes have ids from the run, but hardly any of their edges. They are taken "
            "to be new nodes, and the sums and labels saved under those ids are not used."
        )
        return replace(self, sums=self.sums.emptied())

    def pipeline(self, data: GraphPart, *, shared: bool = False) -> Pipeline:
        """Return the pipeline for `data`, in which what was kept for a node follows its id."""
        found, learned = self.sums.find(data), dict(self.learned)
        for name in learned.keys() & BY_NODE:
            learned[name] = np.where(found < 0, np.int8(BY_NODE[name]), learned[name][found])
        return Pipeline(data, self.design, learned, self.device, shared=shared)

    def predict(self, pipeline: Pipeline) -> tuple[pd.DataFrame, FloatArray]:
        """Return the table, and the class probabilities in the order of the nodes and classes."""
        offline(pipeline.exchange(self.sums.replay(pipeline.data)))
        probabilities = pipeline.probabilities()
        return self.tabulate(pipeline, probabilities), probabilities

    def tabulate(self, pipeline: Pipeline, probabilities: FloatArray) -> pd.DataFrame:
        table = pd.DataFrame(
            {
                "node": pipeline.data.node_ids,
                "prediction": np.array(self.schema.classes, object)[probabilities.argmax(axis=1)],
                "confidence": probabilities.max(axis=1).astype(np.float64).round(4),
            }
        )
        if "split" in pipeline.learned:
            table["split"] = pd.array(SPLITS[pipeline.learned["split"]], "str")
        if self.positive is None:
            return table
        scores = probabilities[:, self.positive].astype(np.float64)
        table["score"], table["flagged"] = (
            scores.round(7),
            probabilities[:, self.positive] > self.threshold,
        )
        flagged = np.flatnonzero(table["flagged"])
        for number, texts in enumerate(reasons(pipeline, flagged, self.positive).T, start=1):
            table[f"reason_{number}"] = pd.Series(texts, flagged, "str")
        return table.iloc[np.argsort(-scores, kind="stable")].reset_index(drop=True)


def _summed_at(model_dir: Path) -> datetime:
    """A model of release 0.1.0, or one that was copied alone, has only its file's time."""
    if not (path := model_dir / TIME_FILE).exists():
        return datetime.fromtimestamp((model_dir / FILE).stat().st_mtime, UTC)
    try:
        return datetime.fromisoformat(path.read_text().strip()).astimezone(UTC)
    except ValueError:
        raise StorageError(f"{path} is damaged: it holds no time. Delete it.") from None


def _from_version_1(arrays: Arrays, facts: dict[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """It had other names, no ids without sums, and its hops only in the number of weights."""
    names = {"student": "self_trained", "slant": "label_bias"}
    kept = [*facts["learned"], *(name for name in arrays if name.startswith("network."))]
    learned = {f"learned.{names.get(name, name)}": arrays[name] for name in kept}
    hops = None
    if "blend" in arrays:
        hops = (len(arrays["blend"]) - len(facts["schema"]["classes"]) - 10) // 2
    return SavedSums.empty().to_arrays() | arrays | learned, facts | {
        "hops": hops,
        "trees": False,
        "usual": {},
    }
