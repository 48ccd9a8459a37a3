import logging
import os
from pathlib import Path

import pytest

from fedcore.learner import Group
from fedcore.log import log, log_to_console
from fedcore.releases import Route

DATA_ROOT = Path(os.environ.get("TRELLIS_DATA") or "/nonexistent").expanduser()


def pytest_runtest_setup(item):
    for path in (path for marker in item.iter_markers("data") for path in marker.args):
        if not (DATA_ROOT / path).exists():
            pytest.skip(f"needs {path} in the folder that TRELLIS_DATA names")


@pytest.fixture(scope="session")
def data_root():
    """The folder of unpacked benchmarks. A test skips where PyG would download one into it.

    A test that reads other files there names them: `@pytest.mark.data("HDFS")`.
    """
    if not DATA_ROOT.is_dir():
        pytest.skip("set TRELLIS_DATA to a folder of benchmarks")
    from torch_geometric.data import Dataset

    download = Dataset._download

    def skip_or_download(dataset):
        folder = Path(dataset.raw_dir)
        ours = folder.resolve().is_relative_to(DATA_ROOT.resolve())
        if ours and not all(Path(path).exists() for path in dataset.raw_paths):
            pytest.skip(f"needs {folder}")
        download(dataset)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dataset, "_download", skip_or_download)
        yield DATA_ROOT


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
