import io
import sys
import time

import pytest

from fedcore import progress
from fedcore.progress import counted, showing


class Output(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.isatty = lambda: terminal


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")


def test_a_terminal_shows_nested_work_as_text_and_keeps_the_log(monkeypatch):
    monkeypatch.setattr(sys, "stdout", output := Output(terminal=True))
    deadline = time.monotonic() + 60
    with showing("Scoring"), showing("[bold]\x07"):
        for item in counted("ab", "graphs"):
            print(f"[{item}]")
            while item == "b" and "Scoring: [bold]: 1 of 2 graphs" not in output.getvalue():
                assert time.monotonic() < deadline
                time.sleep(0.01)
    assert "[a]\n" in output.getvalue()
    assert sys.stdout is output


def test_a_log_gets_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stdout", output := Output(terminal=False))
    with showing("Scoring"):
        assert list(counted("ab", "graphs")) == ["a", "b"]
    assert output.getvalue() == ""
