import pkgutil
from importlib import import_module

import pytest

from benchmarks import performance


@pytest.mark.parametrize("module", [m.name for m in pkgutil.iter_modules(performance.__path__)])
def test_a_benchmark_that_no_test_runs_still_fits_the_source(module):
    assert import_module(f"{performance.__name__}.{module}").__doc__
