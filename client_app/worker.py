"""The line between a short-lived ClientApp and the site's resident worker.

Flower starts a new process for every message, and that process cannot afford to import PyTorch.
So it passes the message's bytes over a Unix socket to a process that already has.
"""

import contextlib
import os
import socket
import time
from collections.abc import Callable
from multiprocessing.connection import Client, Connection
from pathlib import Path

RESTART_SECONDS = 60


def ask(socket_path: str, request: bytes) -> bytes:
    """Return the worker's reply to `request`. Raise OSError if there is none to be had."""
    with _connect(socket_path) as connection:
        connection.send_bytes(request)
        try:
            return connection.recv_bytes()
        except EOFError:
            raise ConnectionResetError("The worker stopped before it replied.") from None


def serve(socket_path: str, handle: Callable[[bytes], bytes]) -> None:
    """Answer requests one at a time, for ever, on a socket that only its owner can use."""
    with socket.socket(socket.AF_UNIX) as listener:
        # The socket takes its name only once it is private and ready.
        draft = Path(f"{socket_path}.{os.getpid()}")
        listener.bind(str(draft))
        draft.chmod(0o600)
        listener.listen()
        draft.replace(socket_path)
        while True:
            connection = Connection(listener.accept()[0].detach())
            # A ClientApp that is stopped halfway is no reason to stop.
            with contextlib.suppress(EOFError, OSError), connection:
                connection.send_bytes(handle(connection.recv_bytes()))


def _connect(socket_path: str) -> Connection:
    """A socket that refuses belongs to a worker that died, and is being started again."""
    deadline = time.monotonic() + RESTART_SECONDS
    while True:
        try:
            return Client(socket_path, "AF_UNIX")
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
