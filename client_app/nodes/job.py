"""`task=nodes` at a site: linear models, GFL-SAR, and the blend that stacks them."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, hstack

from client_app.federation import Federation
from client_app.job import Outcome, Site
from client_app.nodes.model import NodesModel
from client_app.nodes.pipeline import Pipeline
from client_app.nodes.saved_sums import SavedSums
from client_app.pages.nodes import write_nodes_page
from fedcore import releases
from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Encoded, GraphPart, Split
from fedcore.data.writing import write_table
from fedcore.errors import SettingsError
from fedcore.measures import Measure
from fedcore.nodes import scorer, stacking
from fedcore.nodes.architecture import SCORE_SUMS
from fedcore.nodes.blend import MOST_CLASSES, Blend, blended
from fedcore.nodes.learners import GraphNetwork, Scorer, SelfTraining
from fedcore.nodes.metrics import class_measures, fit_measures
from fedcore.nodes.nearby import label_bias
from fedcore.nodes.trainer import label_targets
from fedcore.pages.templates import sparing_results
from fedcore.seeds import derive_seed

# A site without validation nodes holds out one training node in this many, if it can spare two.
HOLD_OUT = 5
# The share of a self-trained model's loss that is for true labels; the rest is for pseudo-labels.
LABELS_SHARE = 0.3


async def classify(site: Site[GraphPart], federation: Federation) -> Outcome:
    """Deliver a classifier of the site's nodes."""
    local, edges, learned = LocalNodes(site, federation), federation.edges, federation.learned
    await local.sum_features(edges)  # with neighbors=features-1hop or features-2hop
    targets = local.label_targets()
    if site.settings.is_blended:
        local.weigh_columns(await federation.sum(releases.FEATURE_COUNTS, local.column_counts()))
        await federation.fit(local.scorer())
        await local.propagate(edges, site.settings.classifier.hops)  # one neighbor sum a hop
        if local.chains:
            terms = stacking.affinity_terms(local.chains)
            learned["affinity"] = await federation.sum(releases.CLASS_AFFINITY, terms)
        learned["label_bias"] = label_bias(local.hops[0], local.split, local.labels)
        await federation.fit(local.blend(features := local.stacking_features(complete=False)))
        targets = local.with_pseudo_labels(targets, blended(features, learned["blend"]))
        await federation.fit(local.self_training(targets))
    network = await federation.fit(local.network(targets))
    if site.settings.is_blended:
        await federation.fit(local.blend(local.stacking_features(complete=True)))
    return Outcome(await deliver(site, local, edges.received), network.best_round)


class LocalNodes(Pipeline):
    """The pipeline of a site in training, which also has labels and makes the learners."""

    def __init__(self, site: Site[GraphPart], federation: Federation) -> None:
        data, settings, classes = site.data, site.settings, site.schema.classes
        shape = settings.neighbors, settings.classifier.architecture()
        super().__init__(data, site.schema, *shape, federation.learned, site.device)
        self.settings = settings
        self.sites = federation.request.federation["sites"]
        self.classes = len(classes)
        self.seed_for: Callable[[str], int] = lambda use: derive_seed(settings.seed, site.name, use)
        # A class that only test nodes have is unknown to the schema. The last entry is for blanks.
        indices = [classes.index(name) if name in classes else -1 for name in data.labels.values]
        self.labels = np.array([*indices, -1])[data.labels.codes]
        self.split = self._split_with_validation(site)
        self.trains = self.split == Split.TRAIN

    def label_targets(self) -> FloatArray:
        return label_targets(self.labels, np.flatnonzero(self.trains), self.classes)

    def with_pseudo_labels(self, targets: FloatArray, probabilities: FloatArray) -> FloatArray:
        sharpened = np.square(probabilities)
        guesses = sharpened / sharpened.sum(axis=1, keepdims=True)
        guesses[self.trains] = 0
        return LABELS_SHARE * targets + (1 - LABELS_SHARE) * guesses / max(guesses.sum(), 1)

    def column_counts(self) -> IntArray:
        if self.classes > MOST_CLASSES:
            raise SettingsError(
                f"The sites have {self.classes} classes, and the blend takes {MOST_CLASSES}. Merge "
                "rare classes, or use classifier.blend=false with neighbors=none or feature sums."
            )
        return np.append(scorer.column_counts(self.features), self.own)

    def weigh_columns(self, counts: FloatArray) -> None:
        seed = derive_seed(self.settings.seed, "projection")
        self.learned["rarity"] = scorer.rarity(counts[:-1], counts[-1], self.sites)
        self.learned["projection"] = scorer.draw_projection(self.features.continuous.shape[1], seed)

    def scorer(self) -> Scorer:
        """Under score sums each model learns from one fold, and otherwise from one kind of row."""
        self.learned["labels"] = np.where(self.trains, self.labels, -1)
        self.learned["val_labels"] = np.where(self.split == Split.VAL, self.labels, -1)
        sets = [(x[: self.own], self.trains) for x in self.rows]
        if self.neighbors in SCORE_SUMS:
            folds = self.learned["folds"] = scorer.deal_folds(self.trains, self.seed_for("folds"))
            sets = [(self.rows[0], folds == fold) for fold in range(scorer.FOLDS)]
        examples = [scorer.labelled(x, self.labels, members, self.classes) for x, members in sets]
        return Scorer(examples, self.settings.classifier.scorer_steps)

    def blend(self, features: FloatArray) -> Blend:
        validates, guess = self.split == Split.VAL, stacking.first_guess(len(self.hops) - 1)
        return Blend(features[validates], self.labels[validates], guess, self.learned.get("blend"))

    def self_training(self, targets: FloatArray) -> SelfTraining:
        chosen, kept = scorer.self_training_sample(targets, self.trains, self.seed_for("student"))
        rows = self.inputs(Encoded(*(block[chosen] for block in self.features)))
        return SelfTraining(scorer.Examples(rows, kept))

    def network(self, targets: FloatArray) -> GraphNetwork:
        settings = self.settings
        network = self.new_network(derive_seed(settings.seed, "classifier"))
        mu = settings.proximal_mu if settings.strategy == "fedprox" else 0
        plan = settings.classifier.schedule(), settings.rounds, mu
        return GraphNetwork(network, self.graph, targets, self.labels, self.split, *plan)

    def _split_with_validation(self, site: Site[GraphPart]) -> IntArray:
        split = site.data.split.copy()
        members = np.flatnonzero(split == Split.TRAIN)
        if not len(members) and site.settings.strategy == "alone":
            site.warn("This site is alone and has no training labels, so it can only guess.")
        if Split.VAL not in split and len(members) >= 2 * HOLD_OUT:
            rng = np.random.default_rng(self.seed_for("hold out"))
            split[rng.permutation(members)[::HOLD_OUT]] = Split.VAL
            site.warn(f"No node is marked val, so one training node in {HOLD_OUT} validates.")
        return split


async def deliver(
    site: Site[GraphPart], local: LocalNodes, received: list[csr_array]
) -> dict[str, Measure]:
    """Save the model, and write the predictions that `trellis score` would make with it."""
    settings = site.settings
    sums = hstack([csr_array((local.adjacency.shape[0], 0)), *received], "csr", np.float32)
    hops = settings.classifier.hops if settings.is_blended else None
    shape = settings.neighbors, local.architecture, hops
    saved = SavedSums.of(site.data, sums)
    model = NodesModel(site.schema, *shape, local.learned, saved, site.device)
    probabilities = await model.predict(site.data, saved.replay(site.data))
    model.save(site.folder / "model")
    table = model.tabulate(site.data, probabilities)
    write_table(table, site.folder / "predictions.csv")
    if settings.pages:
        with sparing_results(site.warn):
            write_nodes_page(site.folder, site.name, site.data, table)
    tested = local.split == Split.TEST
    by_class = class_measures(probabilities[tested], local.labels[tested])
    return fit_measures(probabilities, local.labels, local.split) | by_class
