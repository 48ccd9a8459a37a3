"""Apply the linear models in `learned`, in the same way during a run and after it."""

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import Arrays, FloatArray
from fedcore.data.encoding import BUCKETS_PER_NAME
from fedcore.data.forms import Encoded
from fedcore.data.schema import Schema
from fedcore.nodes.architecture import Neighbors
from fedcore.nodes.coarsening import allowed_detail
from fedcore.nodes.evidence import Clues, LateClues, spread_clues
from fedcore.nodes.graph import View
from fedcore.nodes.score_sums import Chains
from fedcore.nodes.scorer import class_scores, scorer_inputs


def inputs(learned: Arrays, features: Encoded) -> csr_array:
    return scorer_inputs(features, learned["rarity"], learned["projection"])


def start_chains(
    schema: Schema, neighbors: Neighbors, learned: Arrays, features: Encoded, adjacency: csr_array
) -> Chains:
    """Return the chains of score sums before their first hop."""
    scores = class_scores(learned["scorer"], inputs(learned, features))
    hashed = schema.sparse_buckets or schema.named("categorical")
    detail = allowed_detail(features, len(schema.classes), BUCKETS_PER_NAME if hashed else 1)
    folds, labels = learned["folds"], learned["labels"]
    return Chains(scores, detail, adjacency, folds, labels, disclose=neighbors == "labels")


def alone_and_summed(learned: Arrays, features: Encoded, view: View) -> list[csr_array]:
    """Under feature sums one model reads own nodes' rows, and the other known nodes' sums."""
    discrete = features.discrete.shape[1]
    means = Encoded(view.x[:, :discrete], view.x[:, discrete:].toarray())
    return [inputs(learned, features), inputs(learned, means)]


def feature_clues(learned: Arrays, features: Encoded, view: View, hops: int) -> Clues:
    pairs = zip(learned["scorer"], alone_and_summed(learned, features, view), strict=True)
    first = [class_scores(model[None], x)[:, 0] for model, x in pairs]
    return spread_clues(first, view.adjacency, hops)


def local_clues(learned: Arrays, features: Encoded, adjacency: csr_array, hops: int) -> Clues:
    """Without neighbor sums there is one model, and its scores travel within the site."""
    alone = class_scores(learned["scorer"], inputs(learned, features))[:, 0]
    return spread_clues([alone], adjacency, hops)


def late_clues(learned: Arrays, features: Encoded, network: FloatArray) -> LateClues:
    student = class_scores(learned["student"], inputs(learned, features))
    return LateClues(network, student, np.maximum(learned["labels"], learned["val_labels"]))
