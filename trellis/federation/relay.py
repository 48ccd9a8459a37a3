"""Turn a SuperNode's poll for messages into a long poll.

A SuperNode asks for its next message right after replying, which is before that message exists,
and then sleeps for 3 s. While a run is going, this relay keeps the question open and repeats it
to the SuperLink until there is an answer. The SuperLink still checks every signature.
"""

import contextlib
import math
import select
import ssl
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from trellis.flower.environment import LOOPBACK
from trellis.flower.superlink import SuperLink

# A SuperNode gives a request 30 s. After this long without a message, it may as well sleep.
HOLD_SECONDS = 20
POLLS_PER_SECOND = 100  # for all sites together
LONGEST_PAUSE = 0.25
HOP_HEADERS = {"connection", "content-encoding", "content-length", "host", "transfer-encoding"}


class Relay(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, superlink: httpx.Client) -> None:
        super().__init__((LOOPBACK, 0), _Poll)
        self.superlink = superlink
        self.held: set[object] = set()
        self.last_message = -math.inf


class _Poll(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        with contextlib.suppress(ConnectionError):
            self.server.held.add(self)
            try:
                answer = self._ask_until_answered()
            except httpx.HTTPError:
                self.send_error(HTTPStatus.BAD_GATEWAY)
                return
            finally:
                self.server.held.remove(self)
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.items():
                if name not in HOP_HEADERS:
                    self.send_header(name, value)
            self.send_header("content-length", str(len(answer.content)))
            self.end_headers()
            self.wfile.write(answer.content)

    def _ask_until_answered(self) -> httpx.Response:
        relay = self.server
        question = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = [
            (name.encode("latin-1"), value.encode("latin-1"))
            for name, value in self.headers.items()
            if name.lower() not in HOP_HEADERS
        ]
        start, give_up = time.monotonic(), relay.last_message + HOLD_SECONDS
        while True:
            answer = relay.superlink.post(
                "/v1/fleet/pull-messages", content=question, headers=headers
            )
            if not answer.is_success:
                return answer
            if answer.content:  # an empty list of messages is encoded as no bytes
                relay.last_message = time.monotonic()
                return answer
            if time.monotonic() > give_up:
                return answer
            pause = max(
                len(relay.held) / POLLS_PER_SECOND,
                min((time.monotonic() - start) / 10, LONGEST_PAUSE),
            )
            # A message is handed out only once, so none is fetched for a site that has hung up.
            if select.select([self.connection], [], [], pause)[0]:
                raise ConnectionAbortedError

    def log_message(self, format: str, *args: object) -> None:
        """Sites poll many times a second."""


@contextlib.contextmanager
def relay_polls(link: SuperLink) -> Iterator[int]:
    """Serve in the background, and yield the loopback port."""
    client = httpx.Client(
        base_url=f"https://{link.address}",
        verify=ssl.create_default_context(cafile=link.authority),
        limits=httpx.Limits(keepalive_expiry=3),
        timeout=HOLD_SECONDS,
        trust_env=False,
    )
    with client, Relay(client) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_port
        finally:
            relay.shutdown()
