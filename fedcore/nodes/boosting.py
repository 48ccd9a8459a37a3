"""Gradient-boosted trees across sites, from sums alone.

In each exchange some sites each let scikit-learn grow a small tree on their own gradients, and
propose its shape. In the next, all sites add up gradients and Hessians for each leaf of each
shape, which gives the leaves their values.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from scipy.special import log_softmax, softmax

from fedcore.arrays import Arrays, FloatArray, IntArray, under
from fedcore.learner import Group, Learner, Terms, Update
from fedcore.nodes.forest import DEPTH, LEAVES, NO_SPLIT, SPLITS, Bins, Forest, path, with_splits
from fedcore.nodes.sampling import by_importance, thinned
from fedcore.releases import LEAF_SUMS, TREE_SHAPES

SHAPES = 6  # proposed for a forest in an exchange, by all sites together
MOST_OF_ONE_SITE = 2
SLOTS = 48
SMALLEST_LEAF = 20  # of a proposed shape, in the proposer's nodes
FEWEST_SUMMED = 5  # a site adds nothing to a leaf in which it has fewer nodes
FEWEST_ROWS, MOST_ROWS = 1024, 2**16  # that a site gives a forest
SHARE_GROWN_ON, MOST_GROWN_ON = 1 / 3, 4096  # of those, for one shape
COLUMNS_TRIED = 24  # for a split; a sixth of all, where that is more
LEARNING_RATE = 0.5  # shared by the trees of one exchange
L2 = 3.0
LARGEST_STEP = 4.0
PATIENCE = 3
# In the first exchanges the summed loss may rise by this much, as it does by chance over few nodes.
SLACK, SLACK_EXCHANGES = 3.0, 10
STUMP = np.array([[[0] * SPLITS, [NO_SPLIT] * SPLITS]], np.int32)


@dataclass
class Rows:
    """Nodes, and their logits under the first `trees` trees of the forest being fitted."""

    bins: Bins
    targets: FloatArray  # [rows, classes]: how often each class was seen for the row

    def __post_init__(self) -> None:
        self.logits, self.trees = np.zeros(self.targets.shape, np.float32), 0

    def under(self, forest: Forest) -> FloatArray:
        self.logits = forest.trees(self.trees).logits(self.bins, self.logits)
        self.trees = len(forest.shapes)
        return self.logits


def rows_with(bins: Bins, targets: FloatArray, *, padded: bool = False) -> Rows:
    """Return the rows that have a target. If they are few, others are `padded` in.

    Leaves then hold many nodes even where labels are scarce, and can still part those labels.
    Of very many rows, a weighted sample is returned.
    """
    targets = thinned(targets, MOST_ROWS)
    kept = targets.sum(axis=1) > 0
    if padded and np.count_nonzero(kept) < FEWEST_ROWS:
        others = np.random.default_rng(0).permutation(np.flatnonzero(~kept))
        kept[others[: FEWEST_ROWS - np.count_nonzero(kept)]] = True
    return Rows(bins[kept], targets[kept].astype(np.float32))


class BoostedTrees(Learner):
    """One forest for each of `training`. All stop when their loss on `validation` levels off.

    The first tree has one leaf, which holds the classes' shares. The site's `secret` decides its
    slots, so that other sites cannot tell which shapes are whose.
    """

    def __init__(
        self,
        name: str,
        training: Sequence[Rows],
        exchanges: int,
        secret: bytes,
        validation: Sequence[Rows] = (),
    ) -> None:
        super().__init__(exchanges, loss=np.array(0.0), least=np.array(0.0), stale=np.array(0))
        self.name = name
        self.training = training
        self.validation = validation
        none = np.zeros((0, SPLITS + LEAVES, training[0].targets.shape[1]), np.float32)
        for model in range(len(training)):
            parts = {"shapes": STUMP[:0], "values": none, "proposed": STUMP, "fresh": np.array(0)}
            self.state |= {f"{model}.{key}": part for key, part in parts.items()}
        self.secret = int.from_bytes(hashlib.blake2b(secret).digest())

    @property
    def done(self) -> bool:
        return super().done or bool(self.state["stale"] >= PATIENCE)

    def step(self, group: Group) -> Update:
        rng = np.random.default_rng([self.secret, self.steps])
        sums, slots = [], []
        for model, rows in enumerate(self.training):
            logits = rows.under(forest_of(self.state, model))
            gradients, hessians = _derivatives(logits, rows.targets)
            proposed = self.state[f"{model}.proposed"]
            leaves = [path(shape, rows.bins)[-1] for shape in proposed]
            sums += [_leaf_sums(leaf - SPLITS, gradients, hessians) for leaf in leaves]
            # The proposals are for after this exchange's trees, so guess what those will add.
            if len(proposed):
                own = self._trees(proposed, np.array(sums[-len(proposed) :]))
                logits = logits + sum(map(np.take, own.values, leaves, repeat(0)))
            count = int(min(SHAPES / group.size, MOST_OF_ONE_SITE) + rng.random())
            slots.append(_propose(rows, logits, count, rng))
        terms = np.append(sums, self._change_in_loss())
        return Update({LEAF_SUMS: terms, TREE_SHAPES: np.stack(slots)})

    def absorb(self, totals: Terms) -> None:
        state, classes = self.state, self.training[0].targets.shape[1]
        sums = totals[LEAF_SUMS][:-1].reshape(-1, 2, LEAVES, classes)
        state["loss"] = state["loss"] + totals[LEAF_SUMS][-1]
        slack = SLACK if self.steps < SLACK_EXCHANGES else 0
        if self.steps < 2 or state["loss"] <= state["least"] + slack:
            least = np.minimum(state["loss"], state["least"])
            state |= {"least": least, "stale": np.array(0)}
            for model in range(len(self.training)):
                state[f"{model}.kept"] = np.array(len(state[f"{model}.shapes"]))
        else:
            state["stale"] = state["stale"] + 1
        for model, slots in enumerate(totals[TREE_SHAPES]):
            proposed = state[f"{model}.proposed"]
            new, sums = self._trees(proposed, sums[: len(proposed)]), sums[len(proposed) :]
            for key, part in new._asdict().items():
                state[f"{model}.{key}"] = np.concatenate([state[f"{model}.{key}"], part])
            state[f"{model}.fresh"] = np.array(len(proposed))
            # Shapes that fell into one slot cannot be told apart, and are lost.
            alone = slots[slots[:, 0] == 1, 1:]
            state[f"{model}.proposed"] = alone.reshape(-1, 2, SPLITS).astype(np.int32)

    def learned(self) -> Arrays:
        learned: Arrays = {}
        for model in range(len(self.training)):
            kept = int(self.state[f"{model}.kept"]) if self.state["stale"] else None
            forest = forest_of(self.state, model).trees(0, kept)
            learned |= {
                f"{self.name}.{model}.{key}": part for key, part in forest._asdict().items()
            }
        return learned

    def _trees(self, shapes: IntArray, sums: FloatArray) -> Forest:
        """Give `shapes` their values, from `sums` [trees, 2, LEAVES, classes]."""
        gradients, hessians = sums.swapaxes(0, 1)
        classes = sums.shape[3]
        if self.steps:
            newton = (-gradients / (hessians + L2)).clip(-LARGEST_STEP, LARGEST_STEP)
            leaves = newton * (classes - 1) / classes * LEARNING_RATE / max(len(shapes), 1)
        else:  # at even odds, the two sums give each class's count
            leaves = np.log((hessians * classes / (classes - 1) - gradients).clip(min=0) + 1)
        return Forest(shapes, with_splits(leaves, hessians.sum(axis=2, keepdims=True)))

    def _change_in_loss(self) -> float:
        """Return what the last exchange's trees added, so that it does not matter who was away."""
        change = 0.0
        for model, rows in enumerate(self.validation):
            forest = forest_of(self.state, model)
            fresh = int(self.state[f"{model}.fresh"])
            after = rows.under(forest)
            before = after - forest.trees(len(forest.shapes) - fresh).logits(rows.bins)
            change += (rows.targets * (log_softmax(before, 1) - log_softmax(after, 1))).sum()
        return change


def forest_of(arrays: Arrays, prefix: int | str) -> Forest:
    parts = under(f"{prefix}.", arrays)
    return Forest(parts["shapes"], parts["values"])


def _derivatives(logits: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
    p, weights = softmax(logits, axis=1), targets.sum(axis=1, keepdims=True)
    return weights * p - targets, weights * p * (1 - p)


def _leaf_sums(leaf: IntArray, gradients: FloatArray, hessians: FloatArray) -> FloatArray:
    sums = [[np.bincount(leaf, of, LEAVES) for of in each.T] for each in (gradients, hessians)]
    return (np.array(sums) * (np.bincount(leaf, minlength=LEAVES) >= FEWEST_SUMMED)).swapaxes(1, 2)


def _propose(rows: Rows, logits: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """Put `count` shapes into random slots, each after a 1. Their sum does not say whose any is."""
    from sklearn.tree import DecisionTreeRegressor

    slots = np.zeros((SLOTS, 1 + 2 * SPLITS))
    bins, columns = rows.bins, rows.bins.shape[1]
    if not count or len(bins) < 2 * SMALLEST_LEAF or not rows.targets.any():
        return slots
    gradients, _ = _derivatives(logits, rows.targets)
    # A row without a target has no gradient, but says as well as any how the Hessian is spread.
    weights = 1.001 - np.square(softmax(logits, axis=1)).sum(axis=1)
    weights *= np.maximum(rows.targets.sum(axis=1), 1)
    # Two classes' gradients mirror each other.
    targets = gradients[:, 1 if gradients.shape[1] == 2 else 0 :] / weights[:, None]
    # Growing is most of the work, so it looks mostly at the rows that are still got wrong.
    errors = np.abs(gradients).sum(axis=1)
    size = np.clip(SHARE_GROWN_ON * len(bins), FEWEST_ROWS, MOST_GROWN_ON)
    for slot in rng.permutation(SLOTS)[:count]:
        some, factors = by_importance(errors + errors.mean() / 2 + 1e-9, size, rng)
        grower = DecisionTreeRegressor(
            max_depth=DEPTH,
            min_samples_leaf=SMALLEST_LEAF,
            max_features=min(max(COLUMNS_TRIED, columns // 6), -(-columns // 2)),
            random_state=rng.integers(2**31),
        )
        x = np.asfortranarray(bins[some], np.float32)
        tree = grower.fit(x, targets[some], weights[some] * factors, check_input=False).tree_
        shape, pending = STUMP[0].copy(), [(0, 0)]
        for theirs, ours in pending:
            if (left := tree.children_left[theirs]) >= 0:
                shape[:, ours] = tree.feature[theirs], int(tree.threshold[theirs])
                pending += [(left, 2 * ours + 1), (tree.children_right[theirs], 2 * ours + 2)]
        slots[slot] = 1, *shape.ravel()
    return slots
