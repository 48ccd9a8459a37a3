"""A site's rounds and close in `task=nodes`. By itself this is the bare network."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from torch import Tensor

from client_app.job import Inbox, Outbox, Setup
from client_app.nodes.model import NodesModel
from client_app.pages.nodes import write_nodes_page
from fedcore.arrays import Arrays, FloatArray
from fedcore.data.forms import GraphPart, Split
from fedcore.data.writing import write_table
from fedcore.layers import adjacency_matrix
from fedcore.measures import Measure
from fedcore.nodes.classifier import build_network, predictor
from fedcore.nodes.graph import Graph, View, local_view, with_structure
from fedcore.nodes.metrics import class_measures, fit_measures
from fedcore.nodes.trainer import Trainer, label_targets
from fedcore.pages.templates import sparing_results
from fedcore.seeds import derive_seed
from fedcore.weights import flat_weights, load_flat_weights

# A site without validation nodes holds out one training node in this many, if it can spare two.
HOLD_OUT = 5


class NodesJob:
    """Trains the classifier on what the site knows of the graph."""

    def __init__(self, setup: Setup[GraphPart]) -> None:
        data, settings, classes = setup.data, setup.settings, setup.schema.classes
        self.setup = setup
        self.own = len(data.node_ids)
        self.classes = len(classes)
        self.adjacency = adjacency_matrix(data.edge_index, self.own + len(data.far_names))
        self.features = with_structure(setup.features, self.adjacency)
        # A class that only test nodes have is unknown to the schema. The last entry is for blanks.
        indices = [classes.index(name) if name in classes else -1 for name in data.labels.values]
        self.labels = np.array([*indices, -1])[data.labels.codes]
        self.split = self._split_with_validation()
        self.architecture = settings.classifier.architecture()
        width = sum(part.shape[1] for part in self.features)
        seed = derive_seed(settings.seed, "classifier")
        self.network = build_network(width, self.classes, self.architecture, seed).to(setup.device)

    def train(self, inbox: Inbox) -> Outbox:
        """Evaluate the average that arrived, then take the local steps from it."""
        evaluated = self.evaluate(inbox)
        if not (examples := np.count_nonzero(self.split == Split.TRAIN)):
            return evaluated
        metrics = evaluated.metrics | {"loss": Measure(self.trainer.train().item(), int(examples))}
        return Outbox(metrics, evaluated.counts, weights=flat_weights(self.network))

    def evaluate(self, inbox: Inbox) -> Outbox:
        counts = self._take(inbox)
        return Outbox(self._measure(self._predict()), counts)

    def close(self, inbox: Inbox) -> Outbox:
        """Save the model, and write the predictions that `trellis score` would make with it."""
        setup = self.setup
        self._take(inbox)
        model = self._model()
        probabilities = model.probabilities(setup.data, setup.features)
        model.save(setup.folder / "model")
        table = model.tabulate(setup.data, probabilities)
        write_table(table, setup.folder / "predictions.csv")
        if setup.settings.pages:
            with sparing_results(setup.warn):
                write_nodes_page(setup.folder, setup.name, setup.data, table)
        tested = self.split == Split.TEST
        by_class = class_measures(probabilities[tested], self.labels[tested])
        return Outbox(self._measure(probabilities) | by_class)

    def state(self) -> Arrays:
        return {"network": flat_weights(self.network)}

    def restore(self, state: Arrays) -> None:
        load_flat_weights(self.network, state["network"])

    @cached_property
    def graph(self) -> Graph:
        return Graph(self._view(), self.architecture.heads, self.setup.device)

    @cached_property
    def predictor(self) -> Callable[[], Tensor]:
        return predictor(self.network, self.graph, self.own)

    @cached_property
    def trainer(self) -> Trainer:
        settings = self.setup.settings
        mu = settings.proximal_mu if settings.strategy == "fedprox" else 0
        schedule = settings.classifier.schedule()
        return Trainer(self.network, self.graph, self._targets(), schedule, mu)

    def _take(self, inbox: Inbox) -> dict[str, int]:
        """Use what has arrived, and return any counts that the log should show."""
        if inbox.weights is not None:
            load_flat_weights(self.network, inbox.weights)
        return {}

    def _view(self) -> View:
        return local_view(self.features, self.adjacency)

    def _targets(self) -> FloatArray:
        return label_targets(self.labels, np.flatnonzero(self.split == Split.TRAIN), self.classes)

    def _model(self) -> NodesModel:
        setup = self.setup
        return NodesModel(setup.schema, setup.settings.neighbors, self.architecture, self.network)

    def _predict(self) -> FloatArray:
        return self.predictor().numpy(force=True)

    def _measure(self, probabilities: FloatArray) -> dict[str, Measure]:
        metrics: dict[str, Measure] = {}
        for split in (Split.VAL, Split.TEST):
            chosen = self.split == split
            metrics |= fit_measures(probabilities[chosen], self.labels[chosen], split.name.lower())
        return metrics

    def _split_with_validation(self) -> np.ndarray:
        setup = self.setup
        split = setup.data.split.copy()
        members = np.flatnonzero(split == Split.TRAIN)
        if not len(members) and setup.settings.strategy == "alone":
            setup.warn("This site is alone and has no training labels, so it can only guess.")
        if Split.VAL not in split and len(members) >= 2 * HOLD_OUT:
            rng = np.random.default_rng(derive_seed(setup.settings.seed, setup.name, "hold out"))
            split[rng.permutation(members)[::HOLD_OUT]] = Split.VAL
            setup.warn(f"No node is marked val, so one training node in {HOLD_OUT} validates.")
        return split
