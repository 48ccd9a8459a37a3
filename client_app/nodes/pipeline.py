"""Apply what has been learned to a site's graph, in the same way during a run and after it."""

from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import nn

from client_app.edges import NeighborSums
from fedcore import releases
from fedcore.arrays import Arrays, FloatArray
from fedcore.data.encoding import BUCKETS_PER_NAME
from fedcore.data.forms import Encoded, GraphPart
from fedcore.data.schema import Schema
from fedcore.layers import adjacency_matrix
from fedcore.nodes import scorer, stacking
from fedcore.nodes.architecture import FEATURE_SUMS, SCORE_SUMS, Architecture, Neighbors
from fedcore.nodes.classifier import build_network, predict
from fedcore.nodes.coarsening import allowed_detail
from fedcore.nodes.feature_sums import feature_terms, summed_view, term_counts
from fedcore.nodes.graph import Graph, local_view, side_by_side, with_structure
from fedcore.nodes.score_sums import Chains
from fedcore.weights import load_module_state


class Pipeline:
    """The stages from a site's graph to the blend's features. Each reads `learned` as it is then.

    `learned` also holds arrays with a row for each own node: `labels`, `val_labels` and `folds`.
    """

    def __init__(
        self,
        data: GraphPart,
        schema: Schema,
        neighbors: Neighbors,
        architecture: Architecture,
        learned: Arrays,
        device: torch.device,
    ) -> None:
        self.schema = schema
        self.neighbors = neighbors
        self.architecture = architecture
        self.learned = learned
        self.device = device
        self.own = own = len(data.node_ids)
        adjacency = adjacency_matrix(data.edge_index, own + len(data.far_names))
        self.features = with_structure(schema.encode(data.features), adjacency)
        # Without neighbor sums, not even the blend's statistics may reflect an edge between sites.
        self.adjacency: csr_array = adjacency[:own, :own] if neighbors == "none" else adjacency
        self.view = local_view(self.features, self.adjacency)

    async def sum_features(self, edges: NeighborSums) -> None:
        """Under feature sums, make each node's input the mean over it and all its neighbors."""
        if self.neighbors in FEATURE_SUMS:
            terms = feature_terms(side_by_side(*self.features), self.adjacency)
            relay = releases.RELAYED_SUMS if self.neighbors == "features-2hop" else None
            received = await edges.sum(releases.FEATURE_SUMS, terms, relay)
            edges.audit(term_counts(received))
            self.view = summed_view(terms + received, self.adjacency)

    def inputs(self, features: Encoded) -> csr_array:
        return scorer.scorer_inputs(features, self.learned["rarity"], self.learned["projection"])

    @cached_property
    def rows(self) -> list[csr_array]:
        """What linear models read: own nodes' rows and, under feature sums, known nodes' means."""
        if not self.view.summed:
            return [self.inputs(self.features)]
        x, discrete = self.view.x, self.features.discrete.shape[1]
        means = Encoded(x[:, :discrete], x[:, discrete:].toarray())
        return [self.inputs(self.features), self.inputs(means)]

    async def propagate(self, edges: NeighborSums, hops: int) -> None:
        """Spread the scorer's scores: over all edges under score sums, else within the site."""
        learned, classes = self.learned, len(self.schema.classes)
        if self.neighbors not in SCORE_SUMS:
            pairs = zip(learned["scorer"], self.rows, strict=True)
            first = [scorer.class_scores(model[None], x)[:, 0] for model, x in pairs]
            self.chains, self.hops = None, stacking.spread(first, self.view.adjacency, hops)
            return
        hashed = self.schema.sparse_buckets or self.schema.named("categorical")
        detail = allowed_detail(self.features, classes, BUCKETS_PER_NAME if hashed else 1)
        scores = scorer.class_scores(learned["scorer"], self.rows[0])
        disclose = self.neighbors == "labels"
        release = releases.LABEL_SUMS if disclose else releases.CLASS_SCORES
        roles = learned["folds"], learned["labels"]
        self.chains = chains = Chains(scores, detail, self.adjacency, *roles, disclose=disclose)
        for hop in range(hops):
            received = (await edges.sum(release, chains.terms()))[: self.own].toarray()
            chains.advance(received)
            if hop == 0:
                edges.audit(received[:, -1])
        self.hops = [each.mean(axis=1) for each in (chains.exact, *chains.hops[1:])]

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.view, self.architecture.heads, self.device)

    def new_network(self, seed: int) -> nn.Module:
        shape = self.view.x.shape[1], len(self.schema.classes)
        return build_network(*shape, self.architecture, seed).to(self.device)

    def network_scores(self) -> FloatArray:
        load_module_state(network := self.new_network(0), self.learned, "network.")
        return predict(network, self.graph, self.own).numpy(force=True)

    def stacking_features(self, *, complete: bool) -> FloatArray:
        """Until they are `complete`, those of the models that learn from the blend are zero."""
        learned, late = self.learned, None
        if complete:
            self_trained = scorer.class_scores(learned["self_trained"], self.rows[0])
            labels = np.maximum(learned["labels"], learned["val_labels"])
            late = stacking.LateFeatures(self.network_scores(), self_trained, labels)
        kinship = np.zeros_like(self.hops[0])
        if self.chains:
            kinship = stacking.kinship(self.chains, learned["affinity"])
        nearby = self.adjacency, learned["labels"], learned["label_bias"]
        return stacking.gather(self.hops, kinship, *nearby, late)
