"""Start programs in a scratch folder, read what they print, and always clean up after them."""

import collections
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fedcore.errors import RunError
from trellis.flower.environment import LOOPBACK, flower_environment, keep_loopback_direct

KEEPER = Path(__file__).with_name("keeper.py")
POLL_SECONDS = 0.05
Command = Sequence[str | int | Path]
Listener = Callable[[str], None]


class Service:
    """A running program, with everything that it starts."""

    def __init__(self, name: str, keeper: subprocess.Popen[str], listener: Listener | None) -> None:
        self.name = name
        self._keeper = keeper
        self._last_lines: collections.deque[str] = collections.deque(maxlen=20)
        self._reader = threading.Thread(target=self._read, args=(listener,), daemon=True)
        self._reader.start()

    @property
    def running(self) -> bool:
        return self._keeper.poll() is None

    def stop(self) -> int:
        """End the program if it still runs, hear it out, and return its exit status."""
        if (line := self._keeper.stdin) and not line.closed:
            with suppress(BrokenPipeError), line:
                line.write("\n")
        status = self._keeper.wait()
        self._reader.join(timeout=5)
        return status

    def failure(self) -> RunError:
        """Describe the program's unexpected end."""
        headline = f"{self.name} stopped with status {self.stop()}."
        return RunError("\n".join([headline, *self._last_lines]))

    def _read(self, listener: Listener | None) -> None:
        if output := self._keeper.stdout:
            with output:
                for line in map(str.rstrip, output):
                    self._last_lines.append(line)
                    if listener:
                        listener(line)


class Supervisor:
    """Owns services and their scratch folder, which only the user can enter."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment = flower_environment(folder)
        self.services: list[Service] = []

    def start(
        self,
        name: str,
        command: Command,
        listener: Listener | None = None,
        *,
        environment: Mapping[str, str] | None = None,
        grace: float = 0,
    ) -> Service:
        """Start `command`. When stopped, it gets `grace` seconds between SIGTERM and SIGKILL."""
        if not shutil.which(str(command[0]), path=self.environment["PATH"]):
            raise RunError(f"Cannot start {name}: {command[0]} is not installed.")
        keeper = subprocess.Popen(
            [sys.executable, "-P", KEEPER, str(grace), self.folder, *map(str, command)],
            cwd=self.folder,
            env={**self.environment, **(environment or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            # Ctrl-C then reaches only this process, which stops the services in order.
            start_new_session=True,
        )
        self.services.append(Service(name, keeper, listener))
        return self.services[-1]

    def dismiss(self, service: Service) -> int:
        """Stop and forget a service, and return its exit status."""
        status = service.stop()
        self.services.remove(service)
        return status

    def check(self, *, but: Service | None = None) -> None:
        """Raise if a service has stopped."""
        for service in self.services:
            if service is not but and not service.running:
                raise service.failure()

    def wait_for_end(self, service: Service) -> None:
        while service.running:
            self.check(but=service)
            time.sleep(POLL_SECONDS)

    def wait_for_port(self, port: int, seconds: float = 120) -> None:
        """Return once the newest service listens on the loopback `port`."""
        deadline = time.monotonic() + seconds
        while not is_listening(port):
            self.check()
            if time.monotonic() > deadline:
                raise RunError(f"{self.services[-1].name} did not start within {seconds:g} s.")
            time.sleep(POLL_SECONDS)


@contextmanager
def supervise() -> Iterator[Supervisor]:
    """Yield a supervisor. Within the block, SIGTERM acts like Ctrl-C."""
    keep_loopback_direct()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, previous)
        # Not $TMPDIR: sockets are made in here, and their paths must be short.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="trellis-", dir="/tmp"))
        supervisor = Supervisor(Path(folder))
        try:
            yield supervisor
        finally:
            # Newest first, and a second Ctrl-C skips none of them.
            for service in supervisor.services:
                stack.callback(service.stop)


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
