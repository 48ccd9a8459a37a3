import logging
import os
from pathlib import Path

import pytest

from fedcore.log import log, log_to_console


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
