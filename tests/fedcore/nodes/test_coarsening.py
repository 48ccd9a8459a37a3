"""What class scores say about a node's features, as docs/privacy.md reports it."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor

from fedcore.data.forms import Encoded
from fedcore.nodes import scorer
from fedcore.nodes.coarsening import allowed_detail, coarsened
from fedcore.releases import CLASS_SCORES


@pytest.mark.parametrize(("columns", "classes"), [(4, 5), (2, 2), (8, 2)])
def test_scores_say_little_more_of_the_features_than_the_predicted_class(columns, classes):
    """An adjacent site scores made-up rows with the shared scorer, and takes the closest."""
    random = np.random.default_rng(0)
    known, secret, made_up = (random.normal(size=(n, columns)) for n in (600, 1000, 8000))
    logits = known @ random.normal(size=(columns, classes)) + random.normal(size=(600, classes))
    projection = scorer.draw_projection(columns, seed=0)

    def encoded(rows):
        return Encoded(csr_array((len(rows), 0), dtype=np.float32), rows.astype(np.float32))

    def inputs(rows):
        return scorer.scorer_inputs(encoded(rows), np.empty(0, np.float32), projection)

    x, folds = inputs(known), scorer.deal_folds(600, seed=0)
    one_hot, trained = np.eye(classes)[logits.argmax(axis=1)], []
    for members in (folds == fold for fold in range(scorer.FOLDS)):
        examples = scorer.Examples(x[members], one_hot[members] / members.sum())
        regression = scorer.Regression(examples, torch.device("cpu"))
        trained.append(regression.descend(np.zeros((x.shape[1], classes)), 7 * scorer.LOCAL_STEPS))
    weights = np.stack(trained)

    def sent(rows, coarse=True):
        scores = scorer.class_scores(weights, inputs(rows))
        if coarse:
            scores = coarsened(scores, allowed_detail(encoded(rows), scorer.FOLDS, classes, 1))
        scores = scores[:, 1:]  # a node is silent in its own fold
        return np.log(np.rint(scores.reshape(len(rows), -1) / CLASS_SCORES.step) + 1)

    def attack(coarse):
        heard, simulated = sent(secret, coarse), sent(made_up, coarse)
        attacks = KNeighborsRegressor(20), LinearRegression()
        return max(each.fit(simulated, made_up).score(heard, secret) for each in attacks)

    recovered, from_exact = attack(coarse=True), attack(coarse=False)
    top = [
        sent(rows).reshape(len(rows), -1, classes).sum(1).argmax(1) for rows in (made_up, secret)
    ]
    means = np.stack([made_up[top[0] == index].mean(axis=0) for index in range(classes)])
    by_class = r2_score(secret, means[top[1]])
    print(f"{columns=}, {classes=}: {recovered=:.1%}, {by_class=:.1%}, {from_exact=:.1%}")
    assert recovered < (by_class + from_exact) / 2 < from_exact
