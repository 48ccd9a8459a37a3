import logging
import os
from pathlib import Path

import pytest

from fedcore.learner import Group
from fedcore.log import log, log_to_console
from fedcore.releases import Route


@pytest.fixture(scope="session")
def data_root():
    """The folder of unpacked benchmarks. Tests that need it skip without it."""
    root = Path(os.environ.get("TRELLIS_DATA", "/nonexistent"))
    if not (root / "TUDataset").is_dir():
        pytest.skip("set TRELLIS_DATA to a folder of benchmarks")
    return root


@pytest.fixture
def logged(caplog):
    log_to_console()
    caplog.set_level(logging.INFO, log.name)
    log.addHandler(caplog.handler)
    yield caplog
    log.removeHandler(caplog.handler)


@pytest.fixture(scope="session")
def fit_together():
    """Fit one learner a site, with no network. Sites in `away[step]` miss that step."""

    def fit(learners, away=()):
        while not learners[0].done:
            absent = dict(away).get(learners[0].steps, ())
            present = [each for site, each in enumerate(learners) if site not in absent]
            updates = [each.step(Group(len(learners), 1 / len(learners))) for each in present]
            totals = {
                release: sum(update.terms[release] for update in updates)
                / (len(updates) if release.route == Route.MEAN else 1)
                for release in updates[0].terms
            }
            for each in learners:
                each.advance(totals)
        return learners[0]

    return fit
