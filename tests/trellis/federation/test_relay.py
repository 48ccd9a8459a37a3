"""The long poll, against a SuperLink that answers from a list."""

import contextlib
import socket
import threading

import httpx
import pytest

from trellis.federation import relay
from trellis.federation.relay import Relay

NOTHING = httpx.Response(200)


def message(content):
    return httpx.Response(200, content=content, headers={"content-type": "application/protobuf"})


@contextlib.contextmanager
def relaying(*answers):
    asked = []

    def superlink(request):
        asked.append(request)
        answer = answers[min(len(asked), len(answers)) - 1]
        if isinstance(answer, Exception):
            raise answer
        return answer

    client = httpx.Client(base_url="http://superlink", transport=httpx.MockTransport(superlink))
    with Relay(client) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server, asked
        finally:
            server.shutdown()


def poll(server, path="/v1/fleet/pull-messages"):
    url = f"http://127.0.0.1:{server.server_port}{path}"
    return httpx.post(url, content=b"node 7", headers={"signature": "abc"}, trust_env=False)


def test_between_runs_a_poll_returns_at_once():
    with relaying(NOTHING) as (server, asked):
        assert poll(server).content == b""
    assert len(asked) == 1


def test_during_a_run_a_poll_waits_for_the_next_message():
    with relaying(message(b"one"), NOTHING, NOTHING, message(b"two")) as (server, asked):
        assert poll(server).content == b"one"
        answer = poll(server)
    assert (answer.content, answer.headers["content-type"]) == (b"two", "application/protobuf")
    assert [(r.content, r.headers["signature"]) for r in asked] == [(b"node 7", "abc")] * 4


def test_the_wait_ends(monkeypatch):
    monkeypatch.setattr(relay, "HOLD_SECONDS", 0.3)
    with relaying(message(b"one"), NOTHING) as (server, _):
        poll(server)
        answer = poll(server)
    assert (answer.status_code, answer.content) == (200, b"")


def test_nothing_is_fetched_for_a_site_that_has_hung_up():
    with relaying(message(b"one"), NOTHING, message(b"two")) as (server, _):
        poll(server)
        with socket.create_connection(server.server_address) as site:
            site.sendall(b"POST / HTTP/1.1\r\nContent-Length: 0\r\n\r\n")
            site.shutdown(socket.SHUT_WR)
            assert site.recv(1) == b""
        assert poll(server).content == b"two"


@pytest.mark.parametrize(
    ("answer", "status"), [(httpx.Response(401), 401), (httpx.ConnectError("down"), 502)]
)
def test_refusals_and_failures_reach_the_site(answer, status):
    with relaying(message(b"one"), answer) as (server, asked):
        poll(server)
        assert poll(server).status_code == status
    assert len(asked) == 2


def test_only_polls_are_passed_on():
    with relaying(NOTHING) as (server, asked):
        poll(server, "/v1/control/list-runs")
    assert [request.url.path for request in asked] == ["/v1/fleet/pull-messages"]
