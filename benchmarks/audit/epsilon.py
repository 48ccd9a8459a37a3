"""A lower bound on epsilon, from how well one of two sites tells a planted node's label."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import beta

from client_app.accountant import Accountant
from client_app.checkpoints import Checkpoints
from fedcore.learner import Group
from fedcore.nodes.private import PrivateLinear
from fedcore.releases import NOISY_GRADIENT
from fedcore.settings import Settings, resolve

NODES = 400
CONFIDENCE = 0.95


def evidence(label: int, settings: Settings) -> float:
    """Return how much the victim's terms speak for `label` 1, given all its other nodes.

    The planted node alone has the first feature, so those rows of the gradient are its own.
    """
    discrete = csr_array(np.eye(2)[np.minimum(np.arange(NODES), 1)])
    labels = np.r_[label, np.arange(1, NODES) % 2]
    victim = PrivateLinear(discrete, np.full((NODES, 1), np.nan), labels, classes=2, noise=1)
    found = 0.0
    with tempfile.TemporaryDirectory() as folder:
        accountant = Accountant(settings, Checkpoints(Path(folder)), None)
        while not victim.done:
            terms, step = victim.step(Group(2, 0.5)).terms, str(victim.steps)
            sent = {r: accountant.noised(r, term, step, sites=2) for r, term in terms.items()}
            if NOISY_GRADIENT in sent:
                found += sent[NOISY_GRADIENT][0] @ [1, -1]
            victim.advance(sent)
    return found


def lower_bound(epsilon: float, trials: int) -> float:
    """Return the bound of Jagielski et al. (2020). Separate trials choose the threshold."""
    settings = resolve({"task": "nodes", "epsilon": epsilon})
    draws = np.array([[evidence(label, settings) for label in (0, 1)] for _ in range(2 * trials)])
    choosing, testing = np.split(draws, 2)

    def bound(sample: np.ndarray, threshold: float) -> float:
        false, true = (sample > threshold).sum(axis=0)
        risk = (1 - CONFIDENCE) / 2
        least = beta.ppf(risk, true, trials - true + 1) if true else 0
        most = beta.ppf(1 - risk, false + 1, trials - false) if false < trials else 1
        return float(np.log(max((least - settings.delta) / most, 1)))

    return bound(testing, max(choosing.ravel(), key=lambda threshold: bound(choosing, threshold)))


def print_table(trials: int = 100) -> None:
    print("\n| Stated epsilon | Lower bound | Without the noise |\n|---|---|---|")
    for stated in (1, 2):
        with patch("fedcore.secure.noise.standard_normal", np.zeros):
            bare = lower_bound(stated, trials)
        print(f"| {stated} | {lower_bound(stated, trials):.2f} | {bare:.2f} |", flush=True)
