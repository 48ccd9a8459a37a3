"""What labelled anomalies teach: a class-balanced logistic regression on the views.

It is cross-fitted. A training graph is scored by the model of its fold, which has seen neither it
nor its copies. So the scores of normal graphs can set the threshold, and those of anomalies show
whether the classifier helps. Any other graph is scored by the mean of the models.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fedcore.anomaly.calibration import Baseline
from fedcore.anomaly.detector import Evidence, Roles
from fedcore.anomaly.sketches import Hashes
from fedcore.anomaly.views import VIEWS, Views
from fedcore.arrays import Arrays, BoolArray, FloatArray, IntArray
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.releases import CLASSIFIER_GRADIENT

FOLDS = 10
STEPS = 30
WEIGHT_DECAY = 0.01
FEWEST_ANOMALIES = 3
MOST_OF_A_CLASS = 2048
LARGEST_INPUT = 8
# The weights, beside 1 for a view, at which cross-validation tries the classifier.
WEIGHTS = np.array([1, 2, 4, 8, 16])
SUBTREES, NOVELTY = "subtrees", "novelty"
# Where each block of inputs lies in a gradient, whichever of them a site has.
WIDTHS = {name: view.width for name, view in VIEWS.items() if name != "rare_labels"}
WIDTHS |= {SUBTREES: 1024, NOVELTY: len(VIEWS)}


class Inputs(NamedTuple):
    """What the classifier reads of some graphs."""

    blocks: Views
    folds: IntArray

    @classmethod
    def of(cls, views: Views, parts: Evidence, digests: Hashes) -> "Inputs":
        """Take the `views`, and the `parts` of the score that their novelty makes up."""
        blocks = {name: views[name] for name in WIDTHS if name in views}
        novelty = np.zeros((len(digests), len(VIEWS)), np.float32)
        for place, name in enumerate(VIEWS):
            if name in blocks:
                novelty[:, place] = np.log1p(parts[name])
        return cls(blocks | {NOVELTY: novelty}, (digests % FOLDS).astype(np.int64))

    def rows(self, chosen: IntArray, center: FloatArray | float = 0) -> FloatArray:
        rows = np.hstack([block[chosen] for block in self.blocks.values()]) - center
        return rows.clip(-LARGEST_INPUT, LARGEST_INPUT)

    def scores(self, learned: Arrays, roles: Roles) -> FloatArray:
        """Return each graph's logit, less that of the mean normal graph."""
        every = np.arange(len(self.folds))
        parts = np.array_split(every, len(every) // MOST_OF_A_CLASS + 1)
        center, weights = learned["center"], learned["weights"]
        logits = np.concatenate([self.rows(part, center) @ weights for part in parts])
        learned_from = roles.trains | roles.examples
        return np.where(learned_from, logits[every, self.folds], logits.mean(axis=1))


class Classifier(Learner):
    """Nesterov's method on the gradients of the sites that have `joined`, or of this one alone.

    Rows are centered on the site's own normal graphs, so that sites may differ in what is normal.
    `layout` lists the blocks that any site may have. Call `begin` with the total of `counts` first.
    """

    name = "classifier"

    def __init__(self, inputs: Inputs, roles: Roles, layout: list[str], *, joined: bool) -> None:
        self.joined = joined
        normal, anomalies = (_sample(chosen) for chosen in (roles.trains, roles.examples))
        chosen = np.concatenate([normal, anomalies])
        self.center = inputs.rows(normal).mean(axis=0)
        self.x = np.pad(inputs.rows(chosen, self.center), ((0, 0), (0, 1)), constant_values=1)
        self.y = roles.examples[chosen]
        self.teaches = inputs.folds[chosen, None] != np.arange(FOLDS)
        names = [name for name in WIDTHS if name in (*layout, SUBTREES, NOVELTY)]
        held = np.repeat(
            [name in inputs.blocks for name in names], [WIDTHS[name] for name in names]
        )
        self.held = np.append(held, True)
        weights = np.zeros((self.x.shape[1], FOLDS), np.float32)
        super().__init__(STEPS, weights=weights, ahead=weights)

    def counts(self) -> FloatArray:
        """Return [2, folds + 2]: of each class, the graphs that teach each model, all graphs, and
        the sum of their rows' squared lengths."""
        ones, squares = np.ones(len(self.y)), np.square(self.x).sum(axis=1)
        by_graph = np.column_stack([self.teaches, ones, squares])
        return np.stack([by_graph[~self.y].sum(axis=0), by_graph[self.y].sum(axis=0)])

    def begin(self, counts: FloatArray) -> None:
        self.anomalies = round(counts[1, FOLDS])
        shares = 0.5 / np.maximum(counts[:, :FOLDS], 1)
        self.shares = (shares[self.y.astype(int)] * self.teaches).astype(np.float32)
        # The loss curves by at most a quarter of the rows' mean squared length.
        lengths = counts[:, -1] / np.maximum(counts[:, FOLDS], 1)
        self.rate = float(1 / (lengths.mean() / 4 + WEIGHT_DECAY))

    def step(self, group: Group) -> Update:
        gradient = np.zeros((len(self.held), FOLDS), np.float32)
        if self.joined:
            gradient[self.held] = self._gradient()
        return Update({CLASSIFIER_GRADIENT: gradient})

    def absorb(self, totals: Terms) -> None:
        if self.joined and CLASSIFIER_GRADIENT not in totals:
            return
        gradient = totals[CLASSIFIER_GRADIENT][self.held] if self.joined else self._gradient()
        ahead, before = self.state["ahead"], self.state["weights"]
        weights = (ahead - self.rate * (gradient + WEIGHT_DECAY * ahead)).astype(np.float32)
        momentum = self.steps / (self.steps + 3)
        self.state = {"weights": weights, "ahead": weights + momentum * (weights - before)}

    def fit_alone(self) -> None:
        while not self.done:
            self.advance({})

    def learned(self) -> Arrays:
        return {"classifier.weights": self.state["weights"][:-1], "classifier.center": self.center}

    def _gradient(self) -> FloatArray:
        errors = expit(self.x @ self.state["ahead"]) - self.y[:, None]
        return self.x.T @ (errors * self.shares)


def rank_sums(rest: FloatArray, logits: FloatArray, roles: Roles) -> FloatArray:
    """Return the number of labelled anomalies, and the summed shares of normal graphs that they
    outrank: by the classifier, by the `rest` of the score, and by both at each of `WEIGHTS`."""
    normal = Baseline.of(logits[roles.trains, None])
    part = np.logaddexp(0, normal.standardize(logits[:, None], roles.copies))
    sums = [roles.examples.sum()]
    for scores in np.column_stack([logits, rest, rest[:, None] + WEIGHTS * part]).T:
        known, found = np.sort(scores[roles.trains]), scores[roles.examples]
        ranks = np.searchsorted(known, found) + np.searchsorted(known, found, side="right")
        sums.append(ranks.sum() / (2 * len(known)))
    return np.array(sums, np.float64)


def chosen_weight(own: FloatArray, group: FloatArray) -> float:
    """Return the classifier's weight, from the `rank_sums` of a site and of its whole group.

    The best of `WEIGHTS` would be too bold: a few anomalies of one kind say nothing of the others.
    So each anomaly that the classifier ranks first adds 1, each that it ranks last takes 1 away,
    and less counts where the rest of the score leaves little to gain.
    """
    count, by_classifier, by_rest, *by_both = group
    if count < FEWEST_ANOMALIES or max(by_both) <= by_rest + 1e-3:
        return 0
    if own[0] >= FEWEST_ANOMALIES and own[3:].max() < own[2]:  # others' anomalies mislead this site
        return 0
    room = min(4 * (1 - by_rest / count), 1)
    return float(np.clip((2 * by_classifier - count) * room, 0, WEIGHTS[-1]))


def _sample(chosen: BoolArray) -> IntArray:
    return np.random.default_rng(0).permutation(np.flatnonzero(chosen))[:MOST_OF_A_CLASS]
