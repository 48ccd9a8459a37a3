"""The strategies honour the contract of Flower's `Strategy.start`."""

import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord

from client_app.handler import forget_sites
from fedcore.errors import RunError, SettingsError
from fedcore.settings import resolve
from server_app.bookkeeping import Bookkeeper
from server_app.run_folder import RunFolder
from server_app.state import RunState
from server_app.strategies import ClusterAdaptive, SecureAggregation
from trellis.local import RUN_ID, LocalGrid, node_configs


@pytest.fixture(params=[SecureAggregation, ClusterAdaptive])
def strategy(request, tmp_path, counting_job):
    settings = resolve({"out": str(tmp_path), "sites": 2})
    books = Bookkeeper(RunFolder(tmp_path), settings, RunState(run="run", settings=""))
    yield request.param(books, RUN_ID)
    forget_sites()


def test_it_runs_num_rounds_and_returns_their_metrics(strategy):
    result = strategy.start(LocalGrid(node_configs(2)), ArrayRecord(), num_rounds=2)
    assert {n: each["steps"] for n, each in result.train_metrics_clientapp.items()} == {1: 1, 2: 2}


def test_it_waits_no_longer_than_timeout(strategy):
    with pytest.raises(RunError, match="Waited 0 s for 2 of 2 sites"):
        strategy.start(LocalGrid([]), ArrayRecord(), timeout=0.05)


@pytest.mark.parametrize(
    "argument",
    [
        {"initial_arrays": ArrayRecord([np.ones(1)])},
        {"train_config": ConfigRecord({"lr": 1})},
        {"evaluate_fn": lambda *_: None},
    ],
)
def test_it_refuses_what_needs_a_model_at_the_coordinator(strategy, argument):
    with pytest.raises(SettingsError, match=next(iter(argument))):
        strategy.start(LocalGrid([]), **argument)
