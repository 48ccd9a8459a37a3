"""The model that a site keeps from `task=nodes`, which classifies nodes with no federation."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from client_app.edges import NeighborSums
from client_app.nodes.pipeline import Pipeline
from client_app.nodes.saved_sums import SavedSums, offline
from fedcore import storage
from fedcore.arrays import Arrays, FloatArray, under
from fedcore.data.forms import GraphPart
from fedcore.data.schema import Schema
from fedcore.log import log
from fedcore.nodes.architecture import Architecture, Neighbors
from fedcore.nodes.blend import blended

FORMAT = storage.Format("node classifier", 2)
FILE = "model.safetensors"
BY_NODE = {"labels", "val_labels", "folds"}


@dataclass(frozen=True)
class NodesModel:
    """A classifier, with the sums over the site's edges to other sites as they were in the run."""

    schema: Schema
    neighbors: Neighbors
    architecture: Architecture
    hops: int | None  # None without a blend
    learned: Arrays  # what the run's learners keep, and the saved nodes' labels
    sums: SavedSums
    device: torch.device

    @classmethod
    def load(cls, model_dir: Path, device: torch.device | str = "cpu") -> Self:
        """Read the folder `model` that a run left at a site."""
        arrays, facts, version = storage.load(model_dir / FILE, FORMAT)
        if version == 1:
            arrays, facts = _from_version_1(arrays, facts)
        return cls(
            Schema.model_validate(facts["schema"]),
            facts["neighbors"],
            Architecture(**facts["architecture"]),
            facts["hops"],
            under("learned.", arrays),
            SavedSums.from_arrays(arrays),
            torch.device(device),
        )

    def save(self, model_dir: Path) -> None:
        arrays = {f"learned.{name}": array for name, array in self.learned.items()}
        facts = {
            "task": "nodes",
            "schema": self.schema.model_dump(mode="json"),
            "neighbors": self.neighbors,
            "architecture": asdict(self.architecture),
            "hops": self.hops,
        }
        storage.save(model_dir / FILE, FORMAT, arrays | self.sums.to_arrays(), facts)

    def score(self, data: GraphPart, warn: Callable[[str], None] = log.warning) -> pd.DataFrame:
        """Return `node`, `prediction` and `confidence`. The labels in `data` are not read."""
        if self.sums.is_for_another_graph(data):
            warn(
                "These nodes have ids from the run, but hardly any of their edges. They are taken "
                "to be new nodes, and the sums and labels saved under those ids are not used."
            )
            return replace(self, sums=self.sums.emptied()).score(data, warn)
        known = np.count_nonzero(self.sums.find(data) >= 0)
        has_sums = self.neighbors != "none"
        if has_sums and (new := len(data.node_ids) - known):
            warn(
                f"{new:,} of {len(data.node_ids):,} nodes had no cross-site sums saved with the "
                "model. They are classified from this site's data alone."
            )
        elif has_sums:
            log.info("0 of %s nodes had no cross-site sums.", f"{len(data.node_ids):,}")
        if self.hops and known:
            log.info(
                "%s nodes have ids from the run, and are taken to be the same nodes: their saved "
                "labels are evidence for those nearby.",
                f"{known:,}",
            )
        return self.tabulate(data, offline(self.predict(data, self.sums.replay(data))))

    async def predict(self, data: GraphPart, edges: NeighborSums) -> FloatArray:
        """Return class probabilities [own nodes, classes], in the order of `schema.classes`."""
        # The site's labels, and their folds, follow the nodes' ids.
        found, learned = self.sums.find(data), dict(self.learned)
        for name in learned.keys() & BY_NODE:
            learned[name] = np.where(found < 0, -1, learned[name][found])
        shape = self.schema, self.neighbors, self.architecture
        pipeline = Pipeline(data, *shape, learned, self.device)
        await pipeline.sum_features(edges)
        if not self.hops:
            return pipeline.network_scores()
        await pipeline.propagate(edges, self.hops)
        return blended(pipeline.stacking_features(complete=True), learned["blend"])

    def tabulate(self, data: GraphPart, probabilities: FloatArray) -> pd.DataFrame:
        predictions = np.array(self.schema.classes, object)[probabilities.argmax(axis=1)]
        confidence = probabilities.max(axis=1).astype(np.float64).round(4)
        return pd.DataFrame(
            {"node": data.node_ids, "prediction": predictions, "confidence": confidence}
        )


def _from_version_1(arrays: Arrays, facts: dict[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """It had other names, no ids without sums, and its hops only in the number of weights."""
    names = {"student": "self_trained", "slant": "label_bias"}
    kept = [*facts["learned"], *(name for name in arrays if name.startswith("network."))]
    learned = {f"learned.{names.get(name, name)}": arrays[name] for name in kept}
    hops = None
    if "blend" in arrays:
        hops = (len(arrays["blend"]) - len(facts["schema"]["classes"]) - 10) // 2
    return SavedSums.empty().to_arrays() | arrays | learned, facts | {"hops": hops}
