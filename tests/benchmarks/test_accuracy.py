import json
import os
import time

import pytest

from benchmarks.accuracy.__main__ import TABLES
from benchmarks.accuracy.cases import Results
from benchmarks.accuracy.tables import Table, percent


def test_every_case_has_valid_settings_and_equal_cases_are_shared(tmp_path):
    results = Results(tmp_path, {})
    paths = {name: set(map(results.path, table.runs([0]))) for name, table in TABLES.items()}
    # One table spells the default strategy out, and the other does not.
    assert len(paths["anomaly"] & paths["strategies"]) == 5


def test_a_table_shows_what_has_been_run_and_runs_nothing_twice(tmp_path):
    results = Results(tmp_path, {})
    for seed, auc in enumerate([0.7, 0.8]):
        outcome = {"summary": {"metrics": {"auc": auc}}}
        results.path({"seed": seed}).write_text(json.dumps(outcome))
    cells = [percent({}, "auc"), percent({"rounds": 1}, "auc"), "99"]
    table = Table("name", "Title.", ["a", "b", "c"], {"row": cells})

    assert "| row | 75.0 ± 7.1 | not run | 99 |" in table.markdown([0, 1], results.find)
    assert "75.0 ± 7.1 (2 of 3 seeds)" in table.markdown([0, 1, 2], results.find)
    assert results.complete([{"seed": 0}], workers=1) == 0
    assert results.find({"seed": 0}) == {"summary": {"metrics": {"auc": 0.7}}}


def test_an_interruption_starts_no_queued_run(tmp_path, monkeypatch):
    def interrupt(started):
        while not any(future.running() for future in started):
            time.sleep(0.01)
        raise KeyboardInterrupt

    monkeypatch.setattr("benchmarks.accuracy.cases.as_completed", interrupt)
    monkeypatch.setattr("os.environ", os.environ.copy())
    with pytest.raises(KeyboardInterrupt):
        Results(tmp_path, {}).complete([{"rounds": 1}], workers=1)
    assert not list(tmp_path.iterdir())
