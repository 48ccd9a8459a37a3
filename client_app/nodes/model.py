"""The model that a site keeps from `task=nodes`, which classifies nodes with no federation."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import nn

from client_app.nodes.clues import feature_clues, late_clues, local_clues, start_chains
from client_app.nodes.saved_sums import SavedSums
from fedcore import storage
from fedcore.arrays import Arrays, FloatArray
from fedcore.data.forms import Encoded, GraphPart
from fedcore.data.schema import Schema
from fedcore.layers import adjacency_matrix
from fedcore.log import log
from fedcore.nodes.architecture import FEATURE_SUMS, Architecture, Neighbors
from fedcore.nodes.blend import blended
from fedcore.nodes.classifier import build_network, predict
from fedcore.nodes.evidence import chain_clues, gather, hops_of
from fedcore.nodes.feature_sums import feature_terms, summed_view
from fedcore.nodes.graph import DEGREE_BINS, Graph, View, local_view, side_by_side, with_structure
from fedcore.nodes.score_sums import row_width
from fedcore.weights import load_module_state, module_state

FORMAT = storage.Format("node classifier", 2)
FILE = "model.safetensors"


@dataclass(frozen=True)
class NodesModel:
    """A classifier, with the sums over the site's edges to other sites as they were in the run."""

    schema: Schema
    neighbors: Neighbors
    architecture: Architecture
    network: nn.Module
    sums: SavedSums | None = None
    # The linear models, the blend, and the saved nodes' labels; empty without a blend.
    learned: Arrays = field(default_factory=dict)

    @classmethod
    def load(cls, model_dir: Path, device: torch.device | str = "cpu") -> Self:
        """Read the folder `model` that a run left at a site."""
        arrays, facts, _ = storage.load(model_dir / FILE, FORMAT)
        schema = Schema.model_validate(facts["schema"])
        architecture = Architecture(**facts["architecture"])
        network = build_network(schema.width or DEGREE_BINS, len(schema.classes), architecture, 0)
        load_module_state(network, arrays, "network.")
        learned = {name: arrays[name] for name in facts["learned"]}
        sums = SavedSums.from_arrays(arrays) if learned or facts["neighbors"] != "none" else None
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
        if self.sums and self.sums.is_for_another_graph(data):
            warn(
                "These nodes have ids from the run, but hardly any of their edges. They are taken "
                "to be new nodes, and the sums and labels saved under those ids are not used."
            )
            return replace(self, sums=self.sums.emptied()).score(data, warn)
        known = np.count_nonzero(self.sums.find(data) >= 0) if self.sums else 0
        sums = None if self.neighbors == "none" else self.sums
        if sums and (new := len(data.node_ids) - known):
            warn(
                f"{new:,} of {len(data.node_ids):,} nodes had no cross-site sums saved with the "
                "model. They are classified from this site's data alone."
            )
        elif sums:
            log.info("0 of %s nodes had no cross-site sums.", f"{len(data.node_ids):,}")
        if self.learned and known:
            log.info(
                "%s nodes have ids from the run, and are taken to be the same nodes: their saved "
                "labels are evidence for those nearby.",
                f"{known:,}",
            )
        return self.tabulate(data, self.probabilities(data, self.schema.encode(data.features)))

    def probabilities(self, data: GraphPart, features: Encoded) -> FloatArray:
        """Return class probabilities [own nodes, classes], in the order of `schema.classes`."""
        own = len(data.node_ids)
        adjacency = adjacency_matrix(data.edge_index, own + len(data.far_names))
        features = with_structure(features, adjacency)
        if not self.sums:
            return self._classify(local_view(features, adjacency), own)
        # The site's labels, and their folds, follow the nodes' ids.
        found, learned = self.sums.find(data), dict(self.learned)
        for name in learned.keys() & {"labels", "val_labels", "folds"}:
            learned[name] = np.where(found < 0, -1, learned[name][found])
        received = self.sums.rows_for(data)
        classes = len(self.schema.classes)
        if self.neighbors == "none":
            view = local_view(features, adjacency)
            adjacency = view.adjacency
            clues = local_clues(learned, features, adjacency, hops_of(learned["blend"], classes))
        elif self.neighbors in FEATURE_SUMS:
            terms = feature_terms(side_by_side(*features), adjacency)
            view = summed_view(terms + received, adjacency)
            if not learned:
                return self._classify(view, own)
            clues = feature_clues(learned, features, view, hops_of(learned["blend"], classes))
        else:
            view = local_view(features, adjacency)
            chains = start_chains(self.schema, self.neighbors, learned, features, adjacency)
            hops = received.shape[1] // row_width(classes)
            for hop in np.hsplit(received[:own].toarray(), hops):
                chains.advance(hop)
            clues = chain_clues(chains, learned["affinity"])
        late = late_clues(learned, features, self._classify(view, own))
        evidence = gather(clues, adjacency, learned["labels"], learned["slant"], late)
        return blended(evidence, learned["blend"])

    def tabulate(self, data: GraphPart, probabilities: FloatArray) -> pd.DataFrame:
        predictions = np.array(self.schema.classes, object)[probabilities.argmax(axis=1)]
        confidence = probabilities.max(axis=1).astype(np.float64).round(4)
        return pd.DataFrame(
            {"node": data.node_ids, "prediction": predictions, "confidence": confidence}
        )

    def _classify(self, view: View, own: int) -> FloatArray:
        graph = Graph(view, self.architecture.heads, next(self.network.parameters()).device)
        return predict(self.network, graph, own).numpy(force=True)
