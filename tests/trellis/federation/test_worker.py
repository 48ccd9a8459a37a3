import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Client

import pytest

from client_app import worker
from tests.trellis.federation.programs import Program
from trellis.flower.supervisor import supervise

REVERSER = """
import os, sys
from client_app.worker import serve
serve(sys.argv[1], lambda request: os._exit(1) if request == b"die" else request[::-1])
"""


@pytest.fixture
def reverser():
    """Yield the socket's path, and a function that starts a worker on it."""
    programs = []
    with supervise() as supervisor:
        path = supervisor.folder / "worker.sock"

        def start():
            programs.append(Program([sys.executable, "-c", REVERSER, path], path.with_name("log")))
            programs[-1].wait_for(path.exists)
            return programs[-1]

        yield path, start
        for program in programs:
            program.cut_power()


def test_bytes_of_any_size_go_there_and_back_on_a_private_socket(reverser):
    path, start = reverser
    start()
    assert path.stat().st_mode & 0o777 == 0o600
    for request in (b"", b"abc", bytes(range(256)) * 100_000):
        assert worker.ask(str(path), request) == request[::-1]


def test_a_caller_that_hangs_up_does_not_stop_the_worker(reverser):
    path, start = reverser
    start()
    Client(str(path)).close()
    with Client(str(path)) as impatient:
        impatient.send_bytes(bytes(10_000_000))
    assert worker.ask(str(path), b"ab") == b"ba"


def test_a_request_waits_for_a_worker_that_is_being_restarted(reverser):
    path, start = reverser
    first = start()
    with pytest.raises(OSError, match="stopped before it replied"):
        worker.ask(str(path), b"die")
    first.wait()
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(worker.ask, str(path), b"ab")
        start()
        assert reply.result() == b"ba"


def test_no_worker_is_an_os_error(reverser):
    with pytest.raises(FileNotFoundError):
        worker.ask(str(reverser[0]), b"")
