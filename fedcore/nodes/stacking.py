"""The blend's features: what speaks for each class at a node. None of it leaves the site.

Each is an array [own nodes, classes].
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax

from fedcore.arrays import FloatArray, IntArray
from fedcore.nodes.blend import log_odds
from fedcore.nodes.nearby import others_labels, training_labels
from fedcore.nodes.score_sums import Chains

LARGEST_FEATURE = 10
# A class with this many examples has its affinity shrunk by half.
AFFINITY_PRIOR = 5
# The first weights of the network, self-training early and late, and labels 1 and 2 hops away.
LATE_GUESS = (0.3, 0.0, 0.2, 0.0, 0.0)
# Self-training's first average is timid, and the blend's pull would deny it a large weight.
FIRST_AVERAGE_GAIN = 4
# Where edges say nothing, kinship is large noise. Made small, it needs many examples to count.
KINSHIP_BESIDE_TREES = 0.1
PRIVATE_GUESS = 0.3  # of the model that sites share under epsilon


class LateFeatures(NamedTuple):
    """What joins the blend after the rounds. No model is taught from it."""

    network: FloatArray | None = None  # class probabilities
    # [own nodes, 2, classes]: after its first exchange, and after its last
    self_trained: FloatArray | None = None
    labels: IntArray | None = None  # -1 but for training and validation nodes


def spread(first: list[FloatArray], adjacency: csr_array, hops: int) -> list[FloatArray]:
    """Continue the `first` hops over the edges that the site knows, which costs no exchange."""
    alone, found = first[0], list(first)
    sizes = np.diff(adjacency.indptr)[:, None] + np.float32(1)
    while len(found) <= hops:
        found.append((adjacency @ found[-1] + found[-1]) / sizes)
    return [hop[: len(alone)] for hop in found]


def gather(
    hops: list[FloatArray],
    kinship: FloatArray,
    adjacency: csr_array,
    labels: IntArray,
    bias: FloatArray,
    late: LateFeatures,
    trees: FloatArray | None = None,
    private: FloatArray | None = None,
) -> FloatArray:
    """Return all features, in the order of `first_guess`: [own nodes, classes, pieces].

    `hops` are class probabilities from the node alone, then from ever further away. `labels` is -1
    but for training nodes. `bias` is the site's `label_bias`. `trees` are logits, and
    `private` is class probabilities.
    """
    absent = np.zeros_like(kinship)
    if trees is not None:
        kinship = kinship * KINSHIP_BESIDE_TREES
    pieces = [*map(log_odds, hops), *hops, *training_labels(adjacency, labels, bias), kinship]
    pieces.append(absent if late.network is None else log_odds(late.network))
    if late.self_trained is None:
        pieces += [absent, absent]
    else:
        first, last = map(log_odds, late.self_trained.swapaxes(0, 1))
        pieces += [FIRST_AVERAGE_GAIN * first, last]
    pieces += (
        [absent, absent] if late.labels is None else others_labels(adjacency, late.labels, bias)
    )
    if trees is not None:
        # Unsmoothed, or a rare class's low scores would all be alike.
        network = absent if late.network is None else np.log(late.network + 1e-12)
        pieces += [log_softmax(trees, axis=1), network]
    if private is not None:
        pieces.append(np.log(private + 1e-12))
    return np.stack(pieces, axis=2, dtype=np.float32).clip(-LARGEST_FEATURE, LARGEST_FEATURE)


def first_guess(hops: int, trees: bool = False, network: bool = False) -> FloatArray:
    """Return the weight that each piece has until validation nodes say otherwise."""
    logs, means = np.full(hops + 1, 2 / (hops + 1)), np.zeros(hops + 1)
    guess = np.concatenate([logs, means, [0.2, 0.2, 0.0], LATE_GUESS])
    if not trees:
        return guess
    guess[np.setdiff1d(np.arange(len(guess)), label_pieces(hops))] = 0
    guess[2 * (hops + 1) + 5] = 1  # self-training, which runs where labels are too few for trees
    return np.append(guess, [0.5, 0.5] if network else [1, 0])


def label_pieces(hops: int) -> IntArray:
    """Return where the counts of nearby labels are among the pieces."""
    return 2 * (hops + 1) + np.array([0, 1, 6, 7])


def affinity_terms(chains: Chains) -> FloatArray:
    """Return the neighbors' mean scores, summed over each class's training nodes.

    The result is [classes, classes]. A node uses the chains that did not see its label.
    """
    members = np.flatnonzero(chains.labels >= 0)
    around = chains.around[members].sum(axis=1) - chains.around[members, chains.folds[members]]
    terms = np.zeros((around.shape[1],) * 2)
    np.add.at(terms, chains.labels[members], _shares(around))
    return terms


def kinship(chains: Chains, affinity: FloatArray) -> FloatArray:
    """How much a node's neighbors look like those of each class, whether alike or different."""
    examples = affinity.sum(axis=1, keepdims=True)
    usual = affinity.sum(axis=0) / max(examples.sum(), 1)
    typical = (affinity - examples * usual) / (examples + AFFINITY_PRIOR)
    around = chains.around.sum(axis=1)
    sizes = np.square(typical).sum(axis=1)
    closeness = ((_shares(around) - usual) @ typical.T - sizes / 2) / (sizes.mean() + 1e-6)
    return closeness * np.log1p(around.sum(axis=1, keepdims=True) / chains.around.shape[1]) / 2


def _shares(sums: FloatArray) -> FloatArray:
    return sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-6)
