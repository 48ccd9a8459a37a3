import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD

from fedcore.anomaly import motifs
from fedcore.anomaly.motifs import MOTIFS, WIDTH, motif_errors, motif_round, untrained_motifs
from fedcore.secure.fixed_point import WEIGHT_LIMIT


def mixtures(count, seed):
    """Unit rows that are mostly made of `MOTIFS` common directions."""
    common = np.random.default_rng(0).normal(size=(MOTIFS, WIDTH))
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, MOTIFS)) @ common + random.normal(size=(count, WIDTH))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def federate(sites, rounds):
    weights, random = untrained_motifs(), np.random.default_rng(0)
    for _ in range(rounds):
        trained = [motif_round(weights, inputs, random) for inputs in sites]
        weights = np.average(trained, axis=0, weights=[len(inputs) for inputs in sites])
    return weights


def test_sites_too_small_alone_find_the_principal_directions_of_all_their_graphs():
    inputs, new = mixtures(120, seed=1), mixtures(20, seed=2)
    sites = np.split(inputs, [4, *range(12, 120, 12)])
    pooled = TruncatedSVD(MOTIFS, random_state=0).fit(inputs)
    expected = np.linalg.norm(new - pooled.inverse_transform(pooled.transform(new)), axis=1)
    assert motif_errors(federate(sites, 20), new) == pytest.approx(expected, rel=0.15)
    assert (motif_errors(federate(sites[:1], 20), new) > 2 * expected).all()


def test_a_step_leaves_the_span_of_the_site_s_graphs():
    inputs = mixtures(20, seed=1)
    step = federate([inputs], 1) - (1 - motifs.LEARNING_RATE) * untrained_motifs()
    outside = step - np.linalg.pinv(inputs) @ (inputs @ step)
    assert np.linalg.norm(outside) > 0.5 * np.linalg.norm(step)


def test_weights_stay_within_what_can_be_encrypted():
    assert np.abs(federate([np.eye(1, WIDTH, dtype=np.float32)], 100)).max() < WEIGHT_LIMIT
