"""Apply what has been learned to a site's graph, in the same way during a run and after it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import nn

from client_app.edges import NeighborSums
from client_app.nodes import columns
from fedcore import releases
from fedcore.arrays import Arrays, FloatArray, IntArray
from fedcore.data.encoding import BUCKETS_PER_NAME
from fedcore.data.forms import Edges, Encoded, Features, GraphPart
from fedcore.data.layout import numbers_in
from fedcore.data.rare import without_rare_values
from fedcore.data.schema import Schema
from fedcore.layers import adjacency_matrix
from fedcore.nodes import context, scorer, stacking
from fedcore.nodes.architecture import BUILT_IN, FEATURE_SUMS, SCORE_SUMS, Architecture, Neighbors
from fedcore.nodes.batches import batches
from fedcore.nodes.blend import blended, log_odds
from fedcore.nodes.boosting import forest_of
from fedcore.nodes.classifier import build_network, predict
from fedcore.nodes.coarsening import allowed_detail
from fedcore.nodes.feature_sums import feature_terms, summed_view, term_counts, whole_nodes
from fedcore.nodes.forest import Bins, Forest, binned
from fedcore.nodes.graph import Graph, View, divide_rows, side_by_side, with_structure
from fedcore.nodes.label_inputs import predict_unseen
from fedcore.nodes.private import private_scores
from fedcore.nodes.score_sums import Chains
from fedcore.weights import load_module_state

ROWS_AT_ONCE = 2**15


@dataclass(frozen=True)
class Design:
    """Which models there are, and what they read."""

    schema: Schema
    neighbors: Neighbors
    architecture: Architecture
    hops: int | None  # None without a blend
    trees: bool


class Pipeline:
    """The stages from a site's graph to its classes. Each reads `learned` as it is then.

    `learned` also holds arrays with a row for each own node: their labels, folds and halves.
    If what it computes is `shared`, summaries lose their extremes, as `data` has lost its own.
    """

    def __init__(
        self,
        data: GraphPart,
        design: Design,
        learned: Arrays,
        device: torch.device,
        *,
        shared: bool = False,
    ) -> None:
        self.data = data
        self.shared = shared
        self.design = design
        self.schema = design.schema
        self.learned = learned
        self.device = device
        self.own = own = len(data.node_ids)
        self.known = adjacency_matrix(data.edge_index, own + len(data.far_names))
        # Without neighbor sums, no score or label travels by way of another site's node.
        self.adjacency = self.known[:own, :own] if design.neighbors == "none" else self.known
        self.totals: csr_array | None = None  # of feature rows
        self.risks = np.empty((own, 0), np.float32)  # the neighbors' mean risk levels

    async def exchange(self, edges: NeighborSums) -> None:
        """Take part in all neighbor sums, once everything has been learned."""
        await self.sum_features(edges)
        if self.design.hops:
            await self.propagate(edges)

    def probabilities(self) -> FloatArray:
        """Return [own nodes, classes]."""
        if not self.design.hops:
            return self.network_scores
        return blended(self.complete_features, self.learned["blend"])

    @cached_property
    def edges(self) -> Edges:
        return columns.edges_from_each_end(self.schema, self.data)

    @cached_property
    def summaries(self) -> Features:
        summaries = columns.summarise(self.schema, self.data, self.edges)
        if not self.shared:
            return summaries
        return without_rare_values(replace(self.data, features=summaries, edges=None)).features

    @cached_property
    def given(self) -> Encoded:
        return self.schema.encode(self.data.features)

    @cached_property
    def features(self) -> Encoded:
        """Each own node's row: the given columns and, with trees, the summaries of its edges."""
        if self.design.trees:
            shares = columns.shares_of_categories(self.schema, self.edges, self.own)
            scales = self.learned["summary_scales"]
            row = columns.with_summaries(self.given, self.summaries, scales, shares)
        else:
            row = with_structure(self.given, self.known)
        if "common_columns" not in self.learned:
            return row
        # The weights of any other would show that one or two nodes have it.
        common = diags_array(self.learned["common_columns"], dtype=np.float32)
        return row._replace(discrete=(row.discrete @ common).sorted_indices())

    @cached_property
    def private_rows(self) -> tuple[csr_array, FloatArray]:
        """Discrete columns and unscaled numbers, none of which reflects another node's row."""
        numbers = [numbers_in(self.data.features, name) for name in self.schema.numeric]
        if columns.suits_trees(self.schema):
            numbers += self.summaries.numeric.values()
        return self.given.discrete, np.column_stack([np.empty((self.own, 0)), *numbers])

    async def sum_features(self, edges: NeighborSums) -> None:
        """Under feature sums, add up the rows of each node and of all its neighbors."""
        if self.design.neighbors in FEATURE_SUMS:
            terms = feature_terms(side_by_side(*self.features), self.adjacency)
            relay = releases.RELAYED_SUMS if self.design.neighbors == "features-2hop" else None
            received = await edges.sum(releases.FEATURE_SUMS, terms, relay)
            edges.audit(term_counts(received))
            self.totals = terms + received

    @cached_property
    def view(self) -> View:
        """Under feature sums: the nodes whose sums are whole, with their means."""
        assert self.totals is not None
        return summed_view(self.totals, self.adjacency)

    def inputs(self, features: Encoded, nodes: IntArray | slice) -> csr_array:
        """Return what linear models read for some `nodes`."""
        some = Encoded(*(block[nodes] for block in features))
        return scorer.scorer_inputs(some, self.learned["rarity"], self.learned["projection"])

    def linear_scores(self, weights: FloatArray, features: Encoded) -> FloatArray:
        starts = range(0, len(features.continuous), ROWS_AT_ONCE)
        blocks = (self.inputs(features, slice(start, start + ROWS_AT_ONCE)) for start in starts)
        return np.concatenate([scorer.class_scores(weights, x) for x in blocks])

    @property
    def rows(self) -> list[Encoded]:
        """For linear models: own nodes' rows and, under feature sums, known nodes' means."""
        if self.totals is None:
            return [self.features]
        x, discrete = self.view.x, self.features.discrete.shape[1]
        return [self.features, Encoded(x[:, :discrete], x[:, discrete:].toarray())]

    async def propagate(self, edges: NeighborSums) -> None:
        """Spread the scorer's scores: over all edges under score sums, else within the site."""
        learned, classes, hops = self.learned, len(self.schema.classes), self.design.hops or 0
        if self.design.neighbors not in SCORE_SUMS:
            pairs = zip(learned["scorer"], self.rows, strict=True)
            first = [self.linear_scores(model[None], x)[:, 0] for model, x in pairs]
            own = slice(self.own)
            adjacency = self.adjacency[own, own] if self.totals is None else self.view.adjacency
            self.chains, self.hops = None, stacking.spread(first, adjacency, hops)
            return
        hashed = self.schema.sparse_buckets or self.schema.named("categorical")
        secret = self.given if self.design.trees else self.features
        detail = allowed_detail(
            secret, len(learned["scorer"]), classes, BUCKETS_PER_NAME if hashed else 1
        )
        scores = self.linear_scores(learned["scorer"], self.features)
        disclose = self.design.neighbors == "labels"
        release = releases.LABEL_SUMS if disclose else releases.CLASS_SCORES
        roles = learned["folds"], learned["labels"]
        self.chains = chains = Chains(scores, detail, self.adjacency, *roles, disclose=disclose)
        for hop in range(hops):
            received = (await edges.sum(release, chains.terms()))[: self.own].toarray()
            chains.advance(received)
            if hop == 0:
                edges.audit(received[:, -1])
        self.hops = chains.means
        if "risk.0.shapes" in learned:
            forests = [
                forest_of(learned, f"risk.{number}") for number in range(context.RISK_FORESTS)
            ]
            levels = context.risk_levels(forests, binned(self.table), learned["folds"])
            terms = chains.outward @ np.column_stack([levels, np.ones(self.own, np.float32)])
            received = (await edges.sum(releases.RISK_LEVELS, terms))[: self.own].toarray()
            self.risks = context.mean_levels(terms[: self.own] + received)

    @property
    def table(self) -> FloatArray:
        """The columns of a node's row that trees read."""
        discrete, continuous = self.features
        return np.hstack([discrete[:, self.learned["tree_columns"]].toarray(), continuous])

    @cached_property
    def neighbor_means(self) -> csr_array:
        """Under feature sums: the mean row of each own node's neighbors at all sites."""
        assert self.totals is not None
        others = self.totals[: self.own, :-2] - side_by_side(*self.features)
        return divide_rows(others, term_counts(self.totals[: self.own]) - 1)

    @cached_property
    def bins(self) -> Bins:
        """`table`, its means in `context.AROUND` and over all neighbors if known, and `risks`."""
        table = self.table
        blocks = [binned(table), *context.means_around(table, self.known)]
        if self.totals is not None:
            means = self.neighbor_means
            continuous = np.arange(self.features.discrete.shape[1], means.shape[1])
            read = np.concatenate([self.learned["tree_columns"], continuous])
            blocks.append(binned(means[:, read].toarray()))
        return np.hstack([*blocks, binned(self.risks)])

    @cached_property
    def forests(self) -> list[Forest]:
        """Each has learned from the training labels, and from the other's half of validation."""
        return [forest_of(self.learned, f"trees.{half}") for half in range(2)]

    @cached_property
    def tree_logits(self) -> FloatArray:
        """The forests' mean. A validation node stays held out, and gets only its own half's."""
        first, second = (forest.logits(self.bins) for forest in self.forests)
        half = self.learned["val_halves"][:, None]
        return np.select([half == 0, half == 1], [first, second], (first + second) / 2)

    @cached_property
    def self_trained_scores(self) -> FloatArray | None:
        weights = self.learned.get("self_trained")
        return None if weights is None else self.linear_scores(weights, self.features)

    @property
    def width(self) -> int:
        return sum(block.shape[1] for block in self.features)

    @property
    def is_wide(self) -> bool:
        return self.width > (self.design.architecture.most_columns or self.width)

    @cached_property
    def network_view(self) -> View:
        architecture = self.design.architecture
        if self.totals is not None:
            view = self.view
            apart = side_by_side(*self.features if architecture.own_row else [self.risks])
            apart.resize(view.x.shape[0], apart.shape[1])  # halo nodes' own rows are unknown
            view = view._replace(x=side_by_side(view.x, apart))
        else:
            row: Sequence[csr_array | FloatArray] = self.features
            if self.design.hops and self.is_wide:
                # A first layer on such rows would be nearly all that a run encrypts.
                row = [log_odds(scores) for scores in (*self.hops[:2], self.hops[-1])]
                row += [self.features.continuous] * self.design.trees
            view = View(side_by_side(*row, self.risks), self.adjacency[: self.own, : self.own])
        if (shown := self.learned.get("shown_labels")) is not None:
            one_hot = csr_array(shown[:, None] == np.arange(len(self.schema.classes)))
            one_hot.resize(view.x.shape[0], one_hot.shape[1])
            view = view._replace(x=side_by_side(view.x, one_hot), shows_labels=True)
        if not (architecture.edge_columns and self.schema.edges):
            return view
        nodes = np.arange(self.own) if self.totals is None else whole_nodes(self.totals)
        links = columns.links_among(self.schema, self.edges, nodes[-1] + 1)
        return view._replace(links=links.among(nodes))

    @cached_property
    def batches(self) -> list[IntArray]:
        view = self.network_view
        edges = view.links.ends.shape[1] if view.links else view.adjacency.nnz
        return batches(view.adjacency, edges, self.design.architecture.batch_nodes)

    def graph_of(self, view: View) -> Graph:
        return Graph.of(view, self.device, dense=self.design.architecture.network not in BUILT_IN)

    def new_network(self, seed: int) -> nn.Module:
        shape = self.network_view.inputs, len(self.schema.classes)
        return build_network(*shape, self.design.architecture, seed).to(self.device)

    @cached_property
    def network_scores(self) -> FloatArray:
        load_module_state(network := self.new_network(0), self.learned, "network.")
        scores = np.empty((self.own, len(self.schema.classes)), np.float32)
        score = predict_unseen if self.network_view.shows_labels else predict
        for nodes in self.batches:
            graph, own = self.graph_of(self.network_view.among(nodes)), nodes[nodes < self.own]
            scores[own] = score(network, graph, len(own)).numpy(force=True)
        return scores

    @cached_property
    def complete_features(self) -> FloatArray:
        return self.stacking_features(complete=True)

    def stacking_features(self, *, complete: bool) -> FloatArray:
        """Until they are `complete`, those of the models that learn from the blend are zero."""
        learned, late = self.learned, stacking.LateFeatures()
        if complete:
            network = None if self.design.architecture.network == "none" else self.network_scores
            labels = np.maximum(learned["labels"], learned["val_labels"])
            late = stacking.LateFeatures(network, self.self_trained_scores, labels)
        kinship = np.zeros_like(self.hops[0])
        if self.chains:
            kinship = stacking.kinship(self.chains, learned["affinity"])
        adjacency = self.known if self.design.trees else self.adjacency  # as the trees read it
        nearby = adjacency, learned["labels"], learned["label_bias"]
        trees = self.tree_logits if self.design.trees else None
        private = (
            private_scores(learned, *self.private_rows) if "private.weights" in learned else None
        )
        return stacking.gather(self.hops, kinship, *nearby, late, trees, private)
