"""Whatever becomes of the supervisor, nothing that it started stays."""

import os
import signal
import sys

import pytest

from fedcore.errors import RunError
from tests.trellis.federation.programs import Program
from trellis.flower.environment import keep_loopback_direct
from trellis.flower.supervisor import free_port, supervise

# A service that ignores SIGTERM, and has left an orphan in a session of its own.
STUBBORN = """
import subprocess, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
orphan = "import subprocess; subprocess.Popen(['sleep', '60'], start_new_session=True)"
subprocess.run([sys.executable, "-c", orphan])
print("ready")
time.sleep(60)
"""
SUPERVISOR = f"""
import sys, time
from trellis.flower.supervisor import supervise
with supervise() as supervisor:
    supervisor.start("stubborn", [sys.executable, "-c", {STUBBORN!r}], print, grace=0.1)
    time.sleep(60)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_process_outlives_the_supervisor(tmp_path, stop):
    program = Program([sys.executable, "-u", "-c", SUPERVISOR], tmp_path / "log")
    try:
        program.wait_for_text("ready")
        assert program.member("sleep 60")
        program.process.send_signal(stop)
        program.wait()
        tidy = stop in (signal.SIGINT, signal.SIGTERM)
        assert not program.survivors(seconds=0 if tidy else 20)
        assert program.scratch and not any(folder.exists() for folder in program.scratch)
    finally:
        program.cut_power()


def test_a_service_that_fails_is_named_with_its_last_words():
    with supervise() as supervisor:
        supervisor.start("The service", ["sh", "-c", "echo no such luck; exit 3"])
        with pytest.raises(RunError, match=r"The service stopped with status 3\.\nno such luck"):
            supervisor.wait_for_port(free_port())


def test_a_missing_program_is_named():
    with supervise() as supervisor, pytest.raises(RunError, match="no-such is not installed"):
        supervisor.start("The service", ["no-such"])


def test_loopback_is_added_once_to_what_bypasses_a_web_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "intranet.example")
    keep_loopback_direct()
    keep_loopback_direct()
    assert os.environ["no_proxy"] == "intranet.example,127.0.0.1"
