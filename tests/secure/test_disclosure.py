"""What class scores say about a node's features, as docs/privacy.md reports it."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.neighbors import KNeighborsRegressor

from client_app.nodes.score_job import STEP
from fedcore.data.forms import Encoded
from fedcore.nodes import scorer


@pytest.mark.parametrize(
    ("columns", "classes", "least", "most"),
    [(4, 5, 0.9, 1), (2, 2, 0.5, 1), (8, 2, 0.05, 0.25), (20, 2, -0.1, 0.1)],
)
def test_scores_give_away_few_columns_but_not_many(columns, classes, least, most):
    """An adjacent site scores made-up rows with the shared scorer, and takes the closest."""
    random = np.random.default_rng(0)
    known, secret, made_up = (random.normal(size=(n, columns)) for n in (600, 1000, 20_000))
    logits = known @ random.normal(size=(columns, classes)) + random.normal(size=(600, classes))
    projection = scorer.draw_projection(columns, seed=0)

    def inputs(rows):
        features = Encoded(csr_array((len(rows), 0), dtype=np.float32), rows.astype(np.float32))
        return scorer.scorer_inputs(features, projection)

    x, folds = inputs(known), scorer.deal_folds(np.ones(600, bool), seed=0)
    weights = np.zeros((scorer.FOLDS, x.shape[1], classes), np.float32)
    for _ in range(7):
        weights = scorer.train_scorer(weights, x, logits.argmax(axis=1), folds)

    def sent(rows):
        scores = scorer.class_scores(weights, inputs(rows)).reshape(len(rows), -1)
        return np.log(np.rint(scores / STEP) + 1)

    recovered = KNeighborsRegressor(20).fit(sent(made_up), made_up).score(sent(secret), secret)
    print(f"{columns} columns, {classes} classes: {recovered:.0%} of the variance")
    assert least < recovered < most
