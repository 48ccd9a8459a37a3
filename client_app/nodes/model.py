"""The model that a site keeps from `task=nodes`, which classifies nodes with no federation."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from torch import nn

from client_app.nodes.saved_sums import SavedSums
from fedcore import storage
from fedcore.arrays import Arrays, FloatArray, IntArray
from fedcore.data.encoding import BUCKETS_PER_NAME
from fedcore.data.forms import Encoded, GraphPart
from fedcore.data.schema import Schema
from fedcore.layers import adjacency_matrix
from fedcore.log import log
from fedcore.nodes.architecture import FEATURE_SUMS, Architecture, Neighbors
from fedcore.nodes.blend import blended
from fedcore.nodes.classifier import build_network, predict
from fedcore.nodes.coarsening import allowed_detail
from fedcore.nodes.evidence import gather
from fedcore.nodes.feature_sums import feature_terms, summed_view
from fedcore.nodes.graph import DEGREE_BINS, Graph, View, local_view, side_by_side, with_structure
from fedcore.nodes.score_sums import Chains, row_width
from fedcore.nodes.scorer import NO_FOLD, class_scores, scorer_inputs
from fedcore.weights import load_module_state, module_state

FORMAT = storage.Format("node classifier", 1)
FILE = "model.safetensors"


def score_detail(schema: Schema, features: Encoded) -> IntArray:
    """Return how much of its scores each node may send."""
    hashed = schema.sparse_buckets or schema.named("categorical")
    return allowed_detail(features, len(schema.classes), BUCKETS_PER_NAME if hashed else 1)


@dataclass(frozen=True)
class NodesModel:
    """A classifier, with the sums over the site's edges to other sites as they were in the run."""

    schema: Schema
    neighbors: Neighbors
    architecture: Architecture
    network: nn.Module
    sums: SavedSums | None = None
    # For score sums: the scorer, the blend, and the fold and training label of each saved node.
    learned: Arrays = field(default_factory=dict)

    @classmethod
    def load(cls, model_dir: Path, device: torch.device | str = "cpu") -> Self:
        """Read the folder `model` that a run left at a site."""
        arrays, facts = storage.load(model_dir / FILE, FORMAT)
        schema = Schema.model_validate(facts["schema"])
        architecture = Architecture(**facts["architecture"])
        network = build_network(schema.width or DEGREE_BINS, len(schema.classes), architecture, 0)
        load_module_state(network, arrays, "network.")
        sums = None if facts["neighbors"] == "none" else SavedSums.from_arrays(arrays)
        learned = {name: arrays[name] for name in facts["learned"]}
        return cls(schema, facts["neighbors"], architecture, network.to(device), sums, learned)

    def save(self, model_dir: Path) -> None:
        arrays = module_state(self.network, "network.") | self.learned
        facts = {
            "task": "nodes",
            "schema": self.schema.model_dump(mode="json"),
            "neighbors": self.neighbors,
            "architecture": asdict(self.architecture),
            "learned": sorted(self.learned),
        }
        sums = self.sums.to_arrays() if self.sums else {}
        storage.save(model_dir / FILE, FORMAT, arrays | sums, facts)

    def score(self, data: GraphPart, warn: Callable[[str], None] = log.warning) -> pd.DataFrame:
        """Return `node`, `prediction` and `confidence`. The labels in `data` are not read."""
        if self.sums:
            new = np.count_nonzero(self.sums.find(data) < 0)
            warn(
                f"{new:,} of {len(data.node_ids):,} nodes had no cross-site sums saved with the "
                "model." + (" They are classified from this site's data alone." if new else "")
            )
        return self.tabulate(data, self.probabilities(data, self.schema.encode(data.features)))

    def probabilities(self, data: GraphPart, features: Encoded) -> FloatArray:
        """Return class probabilities [own nodes, classes], in the order of `schema.classes`."""
        own = len(data.node_ids)
        adjacency = adjacency_matrix(data.edge_index, own + len(data.far_names))
        features = with_structure(features, adjacency)
        if self.sums and self.neighbors in FEATURE_SUMS:
            terms = feature_terms(side_by_side(*features), adjacency)
            return self._classify(summed_view(terms + self.sums.rows_for(data), adjacency), own)
        alone = self._classify(local_view(features, adjacency), own)
        if not self.sums:
            return alone
        chains = self._replay_hops(self.sums, data, features, adjacency)
        return blended(gather(chains, self.learned["affinity"], alone), self.learned["blend"])

    def tabulate(self, data: GraphPart, probabilities: FloatArray) -> pd.DataFrame:
        predictions = np.array(self.schema.classes, object)[probabilities.argmax(axis=1)]
        confidence = probabilities.max(axis=1).astype(np.float64).round(4)
        return pd.DataFrame(
            {"node": data.node_ids, "prediction": predictions, "confidence": confidence}
        )

    def _classify(self, view: View, own: int) -> FloatArray:
        graph = Graph(view, self.architecture.heads, next(self.network.parameters()).device)
        return predict(self.network, graph, own).numpy(force=True)

    def _replay_hops(
        self, sums: SavedSums, data: GraphPart, features: Encoded, adjacency: csr_array
    ) -> Chains:
        learned, found = self.learned, sums.find(data)
        x = scorer_inputs(features, learned["rarity"], learned["projection"])
        scores = class_scores(learned["scorer"], x)
        folds = np.where(found < 0, NO_FOLD, learned["folds"][found])
        disclose = self.neighbors == "labels"
        detail, labels = score_detail(self.schema, features), learned["labels"][found]
        chains = Chains(scores, detail, adjacency, folds, labels, disclose=disclose)
        received = sums.rows_for(data)[: len(found)].toarray()
        for hop in np.hsplit(received, received.shape[1] // row_width(scores.shape[2])):
            chains.advance(hop)
        return chains
