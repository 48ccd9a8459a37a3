"""A site's labels, which class to alert on, and what to do where only that class is labelled."""

from typing import NamedTuple

import numpy as np

from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data.forms import Split
from fedcore.data.rare import FEWEST_HOLDERS

# A site's labels are all positive on purpose if chance would make them so less often than this.
UNLIKELY = 0.01


class Labels(NamedTuple):
    classes: IntArray  # [own nodes]: -1 where there is none, or none that the models know
    split: IntArray  # [own nodes] of Split
    positive: int | None = None  # the class to alert on

    @property
    def trains(self) -> BoolArray:
        return self.split == Split.TRAIN

    @property
    def validates(self) -> BoolArray:
        return self.split == Split.VAL

    @property
    def judged(self) -> BoolArray:
        """The test nodes or, at a site without any, the validation nodes."""
        return self.split == (Split.TEST if Split.TEST in self.split else Split.VAL)

    def one_hot(self, members: BoolArray, classes: int) -> FloatArray:
        """Return [own nodes, classes], with zeros for all but the `members`."""
        return (members[:, None] & (self.classes[:, None] == np.arange(classes))).astype(np.float32)


def without_lone_examples(labels: Labels, holders: IntArray) -> Labels:
    """Let the one or two training nodes of a class validate instead, unless many sites hold it.

    A linear model's first step for a class is the sum of its examples' rows, and a site can take
    its own out of that. `holders` is the number of sites that have each class.
    """
    examples = np.bincount(labels.classes[labels.trains], minlength=len(holders))
    lone = np.flatnonzero((examples < FEWEST_HOLDERS) & (holders <= FEWEST_HOLDERS))
    moved = labels.trains & np.isin(labels.classes, lone)
    return labels._replace(
        split=np.where(moved, Split.VAL, labels.split).astype(labels.split.dtype)
    )


def validation_halves(labels: Labels, seed: int) -> IntArray:
    """Deal each class's validation nodes evenly into the halves 0 and 1. Other nodes get -1."""
    members = np.random.default_rng(seed).permutation(np.flatnonzero(labels.validates))
    members = members[np.argsort(labels.classes[members], kind="stable")]
    halves = np.full(len(labels.split), -1, np.int8)
    halves[members] = (np.arange(len(members)) + seed % 2) % 2
    return halves


def class_counts(labels: Labels) -> IntArray:
    """Count the train and val labels of two classes: in row 0 if the site has both, else in 1."""
    counts = np.bincount(labels.classes[labels.trains | labels.validates], minlength=2)
    return np.outer([counts.all(), not counts.all()], counts)


def rarer_class(counts: FloatArray) -> int:
    """Go by the sites that label both classes, since one that does not may label only the rarer."""
    first, second = counts[0] if counts[0].any() else counts[1]
    return int(second <= first)


def with_assumed_negatives(labels: Labels, counts: FloatArray, seed: int) -> Labels:
    """Where only positives are labelled, let the unlabelled nodes stand in for negatives.

    They are dealt to the splits that have no negative, in the proportions of the positives.
    """
    assert labels.positive is not None
    is_positive = labels.classes == labels.positive
    taught = is_positive[labels.trains | labels.validates]
    unlabelled = np.flatnonzero(labels.split == Split.NONE)
    usual = counts[0, labels.positive] / max(counts[0].sum(), 1)
    if not (len(unlabelled) and taught.all() and usual ** len(taught) < UNLIKELY):
        return labels
    lacking = is_positive & ~np.isin(labels.split, labels.split[~is_positive])
    classes, split = labels.classes.copy(), labels.split.copy()
    classes[unlabelled] = 1 - labels.positive
    split[unlabelled] = np.random.default_rng(seed).choice(split[lacking], len(unlabelled))
    return Labels(classes, split, labels.positive)
