"""The pipeline of a site in training, which also has labels and makes the learners."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from client_app.accountant import Accountant
from client_app.job import Site
from client_app.nodes.columns import suits_trees
from client_app.nodes.drift import Usual, usual_values
from client_app.nodes.pipeline import Design, Pipeline
from fedcore.arrays import Arrays, BoolArray, FloatArray, IntArray
from fedcore.data import scaling
from fedcore.data.forms import GraphPart, Split
from fedcore.data.layout import Column
from fedcore.data.schema import Schema
from fedcore.learner import Learner
from fedcore.nodes import context, scorer, stacking
from fedcore.nodes.architecture import FEATURE_SUMS, SCORE_SUMS
from fedcore.nodes.blend import Blend, blended
from fedcore.nodes.boosting import BoostedTrees, Rows, rows_with
from fedcore.nodes.forest import binned
from fedcore.nodes.graph import Graph
from fedcore.nodes.labels import (
    Labels,
    rarer_class,
    validation_halves,
    with_assumed_negatives,
    without_lone_examples,
)
from fedcore.nodes.learners import Scorer, SelfTraining
from fedcore.nodes.nearby import label_bias
from fedcore.nodes.private import PrivateLinear
from fedcore.nodes.rounds import GraphNetwork
from fedcore.nodes.threshold import choose_threshold
from fedcore.nodes.trainer import Trainer, label_targets
from fedcore.releases import NOISY_HISTOGRAMS
from fedcore.seeds import derive_seed

# A site without validation nodes holds out one training node in this many, if it can spare two.
HOLD_OUT = 5
# The share of a self-trained model's loss that is for true labels; the rest is for pseudo-labels.
LABELS_SHARE = 0.3
# With fewer training labels than this for each column, a network would learn them by heart.
LABELS_PER_COLUMN = 10


def labels_of(data: GraphPart, schema: Schema, positive: int | None = None) -> Labels:
    """Number the site's labels. A class that only test nodes have is unknown to the schema."""
    classes, rest = schema.classes, f"not {schema.positive}"
    unknown = classes.index(rest) if rest in classes else -1
    indices = [classes.index(name) if name in classes else unknown for name in data.labels.values]
    return Labels(np.array([*indices, -1])[data.labels.codes], data.split, positive)


class LocalNodes(Pipeline):
    """`totals` has the federation's numbers of `sites` and of nodes that `train`."""

    def __init__(self, site: Site[GraphPart], learned: Arrays, totals: dict[str, int]) -> None:
        settings, schema, classifier = site.settings, site.schema, site.settings.classifier
        hops = classifier.hops if settings.is_blended else None
        trees = settings.grows_trees and suits_trees(schema)
        design = Design(schema, settings.neighbors, classifier.architecture(), hops, trees)
        shared = site.shared is not site.data
        super().__init__(site.shared, design, learned, site.device, shared=shared)
        self.site = site
        self.settings = settings
        self.federation = totals
        self.classes = len(schema.classes)
        named = None if schema.positive is None else schema.classes.index(schema.positive)
        self.labels = self._with_validation(labels_of(site.data, schema, named))
        self.learned["split"] = self.labels.split
        self.pseudo_labels: FloatArray | None = None

    def seed_for(self, use: str) -> int:
        return derive_seed(self.settings.seed, self.site.name, use)

    def spare_lone_examples(self, holders: Mapping[str, int]) -> None:
        """`holders` says how many sites have each class."""
        sites = np.array([holders.get(name, 0) for name in self.schema.classes])
        self.labels = without_lone_examples(self.labels, sites)
        self.learned["split"] = self.labels.split

    def private_linear(self, accountant: Accountant) -> PrivateLinear:
        """Validation labels teach too: which nodes validate may depend on other nodes' labels."""
        labels, sites = self.labels, self.federation["sites"]
        taught = np.where(labels.trains | labels.validates, labels.classes, -1)
        noise = accountant.own_deviation(NOISY_HISTOGRAMS, sites) * sites**0.5
        return PrivateLinear(*self.private_rows, taught, self.classes, noise)

    def choose_positive(self, counts: FloatArray) -> None:
        """Of two classes, alert on the one that a site names, or else on the rarer."""
        given = self.labels
        if given.positive is None:
            given = given._replace(positive=rarer_class(counts))
        self.labels = with_assumed_negatives(given, counts, self.seed_for("negatives"))
        if self.labels is not given:
            self.site.warn(
                "Only positives are labelled here, so unlabelled nodes stand in for negatives. "
                "Hidden positives make scores too low, and count as false alarms."
            )

    def to_scale(self) -> tuple[Schema, GraphPart]:
        """Return the summaries as a table of their own, which is scaled like any other."""
        numeric = dict.fromkeys(self.summaries.numeric, Column(kind="numeric"))
        schema = Schema(columns=numeric, classes=self.schema.classes)
        return schema, replace(self.data, features=self.summaries, edges=None)

    def keep_scales(self, magnitudes: IntArray, moments: IntArray) -> None:
        scales = scaling.scaled(self.to_scale()[0], magnitudes, moments).scales
        self.learned["summary_scales"] = np.array([scales[name] for name in self.summaries.numeric])

    def column_counts(self) -> IntArray:
        return np.append(scorer.column_counts(self.features), self.own)

    def weigh_columns(self, counts: FloatArray) -> None:
        seed = derive_seed(self.settings.seed, "projection")
        self.learned["rarity"] = scorer.rarity(counts[:-1], counts[-1], self.federation["sites"])
        self.learned["projection"] = scorer.draw_projection(self.features.continuous.shape[1], seed)
        if self.shared and self.design.neighbors not in FEATURE_SUMS:
            self.learned["common_columns"] = counts[:-1] > 0
            del self.features
        if self.design.trees:
            self.learned["tree_columns"] = context.common_columns(counts[:-1])

    def scorers(self) -> list[Learner]:
        """Under score sums each model learns from one fold, and otherwise from one kind of row."""
        labels, steps = self.labels, self.settings.classifier.scorer_steps
        self.learned["labels"] = np.where(labels.trains, labels.classes, -1)
        self.learned["val_labels"] = np.where(labels.validates, labels.classes, -1)
        sets = [(features, labels.trains) for features in self.rows]
        forests = []
        if self.design.neighbors in SCORE_SUMS:
            seed = self.seed_for("folds")
            folds, models = scorer.deal_folds(self.own, seed), scorer.FOLDS
            if not self.settings.classifier.fold_all:
                folds, models = scorer.halve(labels.trains, seed), 2
            self.learned["folds"] = folds
            sets = [(self.features, labels.trains & (folds == f)) for f in range(models)]
            if (
                self.design.trees
                and self.design.neighbors == "scores"
                and labels.positive is not None
            ):
                within = self.known[: self.own, : self.own]
                rows = context.risk_examples(binned(self.table), labels, folds, within)
                forests.append(BoostedTrees("risk", rows, steps + 1, self._secret()))
        examples = []
        for features, members in sets:
            chosen, targets = scorer.labelled_sample(labels.one_hot(members, self.classes))
            examples.append(scorer.Examples(self.inputs(features, chosen), targets))
        return [Scorer(examples, steps, self.device, self.used_columns), *forests]

    @property
    def used_columns(self) -> BoolArray:
        """Which of a linear model's inputs any site has."""
        used = np.ones(self.inputs(self.features, slice(1)).shape[1], bool)
        common = self.learned.get("common_columns", used[:0])
        used[: len(common)] = common
        return used

    def trees(self) -> BoostedTrees:
        """Each of two forests is judged on half of the validation nodes, and learns from the rest.

        So validation nodes are scored much as new nodes will be, which the threshold needs.
        """
        labels = self.labels
        halves = self.learned["val_halves"] = validation_halves(labels, self.seed_for("halves"))

        def rows(members: BoolArray, padded: bool = False) -> Rows:
            return rows_with(self.bins, labels.one_hot(members, self.classes), padded=padded)

        training = [rows(labels.trains | (halves == 1 - half), padded=True) for half in range(2)]
        validation = [rows(halves == half) for half in range(2)]
        steps = self.settings.classifier.tree_steps
        return BoostedTrees("trees", training, steps, self._secret(), validation)

    @property
    def has_few_labels(self) -> bool:
        return not self.design.trees or self.federation["train"] < LABELS_PER_COLUMN * self.width

    @cached_property
    def label_bias(self) -> FloatArray:
        return label_bias(self.hops[0], self.labels.split, self.labels.classes)

    def blend(self, *, complete: bool) -> Blend:
        labels, learned = self.labels, self.learned
        learned["label_bias"] = self.label_bias
        features = self.complete_features if complete else self.stacking_features(complete=False)
        has_network = complete and self.design.architecture.network != "none"
        guess = stacking.first_guess(len(self.hops) - 1, self.design.trees, has_network)
        if "private.weights" in learned:
            guess = np.append(guess, stacking.PRIVATE_GUESS)
        return Blend(
            features[labels.validates],
            labels.classes[labels.validates],
            guess,
            learned.get("blend"),
        )

    def self_training(self) -> SelfTraining:
        """From here on, the blend's guesses stand in for missing labels."""
        sharpened = np.square(
            blended(self.stacking_features(complete=False), self.learned["blend"])
        )
        guesses = sharpened / sharpened.sum(axis=1, keepdims=True)
        guesses[self.labels.trains] = 0
        self.pseudo_labels = guesses / max(guesses.sum(), 1)
        seed = self.seed_for("student")
        chosen, kept = scorer.self_training_sample(self._targets(), self.labels.trains, seed)
        examples = scorer.Examples(self.inputs(self.features, chosen), kept)
        return SelfTraining(examples, self.device, self.used_columns)

    @cached_property
    def usual(self) -> Usual:
        return usual_values(self)

    def free_tree_inputs(self) -> None:
        """Keep what the model needs of the summaries and bins, and make room for the network."""
        _ = self.usual, self.tree_logits
        del self.summaries, self.bins

    def network(self) -> GraphNetwork:
        settings, labels, targets = self.settings, self.labels, self._targets()
        if settings.classifier.network == "gfl-sar" and not (self.has_few_labels or self.is_wide):
            is_fair = not self.label_bias.any()
            self.learned["shown_labels"] = np.where(is_fair, self.learned["labels"], -1)
        network = self.new_network(derive_seed(settings.seed, "classifier"))
        mu = settings.proximal_mu if settings.strategy == "fedprox" else 0
        schedule = settings.classifier.schedule()
        parts = [nodes for nodes in self.batches if labels.trains[nodes[nodes < self.own]].any()]
        parts = parts or self.batches[:1]
        parts.sort(key=lambda nodes: -labels.validates[nodes[nodes < self.own]].sum())

        def trainer(round: int) -> tuple[Trainer, Graph]:
            nodes = parts[round % len(parts)]
            view, own = self.network_view.among(nodes), targets[nodes[nodes < self.own]]
            if len(own) < self.own and own.any():
                own /= own.sum()
            return Trainer(network, view, graph := self.graph_of(view), own, schedule, mu), graph

        judged = parts[0][parts[0] < self.own]
        labels = labels._replace(classes=labels.classes[judged], split=labels.split[judged])
        of_round = (lambda round: trainer(round)[0]) if len(parts) > 1 else None
        return GraphNetwork(*trainer(0), labels, settings.rounds, of_round)

    def negative_scores(self) -> FloatArray:
        labels = self.labels
        negative = labels.validates & (labels.classes != labels.positive)
        return self.probabilities()[negative, labels.positive]

    def keep_threshold(self, negatives: FloatArray, counts: FloatArray) -> None:
        rate, total = self.settings.false_alarm_rate, max(counts.sum(), len(negatives))
        if (total + 1) * rate < 1:
            self.site.warn(
                f"{total:.0f} negative validation nodes are too few for false-alarm-rate={rate:g}. "
                f"The smallest rate that they can keep is {1 / (total + 1):.3g}."
            )
        self.learned["positive"] = np.array(self.labels.positive)
        self.learned["threshold"] = np.array(choose_threshold(negatives, counts, rate))

    def _targets(self) -> FloatArray:
        members = np.flatnonzero(self.labels.trains)
        targets = label_targets(self.labels.classes, members, self.classes)
        if self.pseudo_labels is None:
            return targets
        return LABELS_SHARE * targets + (1 - LABELS_SHARE) * self.pseudo_labels

    def _secret(self) -> bytes:
        """Return what other sites cannot guess, as they could the run's seed, and no label."""
        return np.array(self.seed_for("trees")).tobytes() + binned(self.table).tobytes()

    def _with_validation(self, labels: Labels) -> Labels:
        split, members = labels.split.copy(), np.flatnonzero(labels.trains)
        if not len(members) and self.settings.strategy == "alone":
            self.site.warn("This site is alone and has no training labels, so it can only guess.")
        if Split.VAL not in split and len(members) >= 2 * HOLD_OUT:
            rng = np.random.default_rng(self.seed_for("hold out"))
            split[rng.permutation(members)[::HOLD_OUT]] = Split.VAL
            self.site.warn(f"No node is marked val, so one training node in {HOLD_OUT} validates.")
        return labels._replace(split=split)
