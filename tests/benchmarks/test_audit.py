"""A quick form of each audit. Each also shows that it fails without the protection."""

import numpy as np

from benchmarks.audit import epsilon


def test_planted_nodes_bound_epsilon_below_the_stated_one_unless_the_noise_is_removed(monkeypatch):
    assert epsilon.lower_bound(1.5, trials=25) < 1.5
    monkeypatch.setattr("fedcore.secure.noise.standard_normal", np.zeros)
    assert epsilon.lower_bound(1.5, trials=25) > 1.5
