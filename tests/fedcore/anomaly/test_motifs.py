import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import roc_auc_score

from fedcore.anomaly import motifs
from fedcore.anomaly.motifs import DIRECTIONS, WIDTH, motif_errors, motif_round, untrained_motifs
from fedcore.secure.fixed_point import WEIGHT_LIMIT

GROUP = 11


def mixtures(count, seed):
    """Unit rows that are mostly made of `DIRECTIONS` common directions."""
    common = np.random.default_rng(0).normal(size=(DIRECTIONS, WIDTH))
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, DIRECTIONS)) @ common + random.normal(size=(count, WIDTH))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def federate(sites, rounds):
    weights, random = untrained_motifs(), np.random.default_rng(0)
    for _ in range(rounds):
        trained = [motif_round(weights, inputs, GROUP, random) for inputs in sites]
        weights = np.average(trained, axis=0, weights=[len(inputs) for inputs in sites])
    return weights


def test_sites_too_small_alone_find_the_principal_directions_of_all_their_graphs():
    inputs, new = mixtures(120, seed=1), mixtures(20, seed=2)
    sites = np.split(inputs, [4, *range(12, 120, 12)])
    pooled = TruncatedSVD(DIRECTIONS, random_state=0).fit(inputs)
    expected = np.linalg.norm(new - pooled.inverse_transform(pooled.transform(new)), axis=1)
    assert motif_errors(federate(sites, 20), new) == pytest.approx(expected, rel=0.15)
    assert motif_errors(federate(sites[:1], 20), new).mean() > 2 * expected.mean()


def test_a_step_leaves_the_span_of_the_site_s_graphs():
    inputs = mixtures(20, seed=1)
    step = federate([inputs], 1) - (1 - motifs.LEARNING_RATE) * untrained_motifs()
    outside = step - np.linalg.pinv(inputs) @ (inputs @ step)
    assert np.linalg.norm(outside) > 0.5 * np.linalg.norm(step)


def test_the_noise_drowns_much_of_what_a_single_graph_has_to_itself(monkeypatch):
    random = np.random.default_rng(0)
    rows = 1.5 * random.normal(size=WIDTH) + random.normal(size=(400, WIDTH))
    rows = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
    taught = motifs.FEWEST_GRAPHS // 2

    def membership_auc():
        errors = motif_errors(federate(np.array_split(rows[:taught], GROUP), 20), rows)
        return roc_auc_score(np.arange(len(rows)) >= taught, errors)

    assert membership_auc() < 0.85
    monkeypatch.setattr(motifs, "NOISE", 0)
    assert membership_auc() > 0.98


def test_weights_stay_within_what_can_be_encrypted():
    assert np.abs(federate([np.eye(1, WIDTH, dtype=np.float32)], 100)).max() < WEIGHT_LIMIT
