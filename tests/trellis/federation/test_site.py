"""What a site says before it joins, against a stand-in that speaks TLS with the kit's identity."""

import contextlib
import socket
import ssl
import threading
import time
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from benchmarks.example_folders import write_example
from fedcore.errors import DataError, DeviceError, RunError, StorageError
from trellis.federation import certificates, site
from trellis.federation.kits import Address, CoordinatorKit, SiteKit
from trellis.federation.preflight import check_connection
from trellis.federation.provision import provision, renew
from trellis.flower.supervisor import free_port


@pytest.fixture(autouse=True)
def no_web_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def make_kits(folder, port=None, host="127.0.0.1"):
    hub, own = provision(f"{host}:{port or free_port()}", ["a"], folder)
    return CoordinatorKit.open(hub), SiteKit.open(own)


@contextlib.contextmanager
def stand_in(kit, seconds_off=0, status=401, host="127.0.0.1"):
    class Refusal(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_response_only(status)
            self.send_header("Date", self.date_time_string(time.time() + seconds_off))
            self.send_header("Content-Length", "0")
            self.end_headers()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(kit.certificate, kit.key)
    with HTTPServer((host, kit.address.port), Refusal) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def test_a_closed_port(tmp_path):
    _, kit = make_kits(tmp_path)
    with pytest.raises(RunError, match=f"Cannot reach the coordinator at {kit.address}.*firewall"):
        site.serve(kit.folder, tmp_path, tmp_path, None, 14)


def test_an_unknown_name(tmp_path, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    _, kit = make_kits(tmp_path, host="hub.invalid")
    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(RunError, match=r"hub\.invalid is unknown here.*/etc/hosts"):
        check_connection(kit)


def test_a_kit_from_another_federation(tmp_path):
    hub, _ = make_kits(tmp_path / "new")
    _, old = make_kits(tmp_path / "old", hub.address.port)
    with stand_in(hub), pytest.raises(RunError, match="not from this kit's federation"):
        check_connection(old)


def test_an_address_that_the_certificate_does_not_name(tmp_path):
    hub, kit = make_kits(tmp_path)
    edited = SiteKit(kit.folder, Address("127.0.0.2", kit.address.port), kit.name)
    with stand_in(hub, host="127.0.0.2"), pytest.raises(RunError, match=r"not for 127\.0\.0\.2"):
        check_connection(edited)


def test_an_expired_certificate_is_renewed_for_the_same_kits(tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "LIFETIME", timedelta(days=-1))
    hub, kit = make_kits(tmp_path)
    with stand_in(hub), pytest.raises(RunError, match=r"not valid on .* clock.* renew"):
        check_connection(kit)
    monkeypatch.setattr(certificates, "LIFETIME", timedelta(days=1))
    renew(tmp_path)
    with stand_in(hub):
        check_connection(kit)


@pytest.mark.parametrize(("seconds_off", "word"), [(-30, "ahead of"), (400, "behind")])
def test_a_wrong_clock(tmp_path, seconds_off, word):
    hub, kit = make_kits(tmp_path)
    with stand_in(hub, seconds_off), pytest.raises(RunError, match=f"s {word} the.*set-ntp"):
        check_connection(kit)


def test_a_proxy_without_its_superlink(tmp_path):
    hub, kit = make_kits(tmp_path)
    with stand_in(hub, status=502), pytest.raises(RunError, match="start the coordinator again"):
        check_connection(kit)


def test_a_clock_that_flower_accepts_passes_on_to_the_data(tmp_path):
    hub, kit = make_kits(tmp_path)
    (tmp_path / "empty").mkdir()
    with stand_in(hub, seconds_off=100), pytest.raises(DataError, match="empty"):
        site.serve(kit.folder, tmp_path / "empty", tmp_path / "out", None, 14)


def test_a_missing_device(tmp_path):
    hub, kit = make_kits(tmp_path)
    write_example("anomaly", [tmp_path / "data"], seed=100)
    with pytest.raises(DeviceError, match="not 'gpu'"):
        site.serve(kit.folder, tmp_path / "data", tmp_path / "out", "gpu", 14)
    with stand_in(hub), pytest.raises(DeviceError, match="cuda:99"):
        site.serve(kit.folder, tmp_path / "data", tmp_path / "out", "cuda:99", 14)


def test_a_results_folder_that_cannot_be_made(tmp_path):
    hub, kit = make_kits(tmp_path)
    with stand_in(hub), pytest.raises(StorageError, match="Change --out"):
        site.serve(kit.folder, tmp_path, kit.key / "out", None, 14)
