"""Quick forms of the attacks on `anomaly`. Two sites of 30 graphs are its hardest case."""

import pytest

from benchmarks.audit import anomaly

# 120 graphs a side fix an AUC only to within about 4.
CHANCE = 58


def test_no_default_release_tells_who_holds_a_graph(data_root):
    figures = anomaly.rows(2, quick=True)
    assert max(figures.values()) < CHANCE, figures


def test_each_attack_works_without_its_protection(data_root, monkeypatch):
    monkeypatch.setattr("fedcore.anomaly.embedding.NOISE", 0)
    monkeypatch.setattr("client_app.anomaly.local.FEWEST_HOLDERS", 0)
    figures = anomaly.rows(2, quick=True, **{"network.noise": 0, "network.tolerance": None})
    assert min(figures.values()) > CHANCE, figures


def test_a_shared_profile_tells_it_and_so_needs_consent(data_root):
    keys = {"seed": 0, "profile": "shared", "detector.evidence": "profile"}
    scene = anomaly.stage(anomaly.graphs_of("NCI1"), 2, 30, keys)
    assert anomaly.by_profile(scene) == pytest.approx(100, abs=5)
