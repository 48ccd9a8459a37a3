import json
import shutil
import socket
from datetime import timedelta

import pytest

from fedcore.errors import RunError, SettingsError, StorageError
from fedcore.settings import resolve
from trellis.federation import certificates, coordinator, submit
from trellis.federation.kits import Address, CoordinatorKit, SiteKit
from trellis.federation.provision import add_site, provision, renew, revoke_site
from trellis.federation.submit import run_federation
from trellis.flower.superlink import SuperLink
from trellis.flower.supervisor import free_port


@pytest.fixture
def kits(tmp_path):
    hub = provision(f"127.0.0.1:{free_port()}", ["a", "b"], tmp_path)[0]
    edit(hub, {"superlink-port": free_port()})
    return tmp_path


def edit(kit, changes):
    manifest = kit / "kit.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


def test_each_kit_holds_secrets_that_no_other_has_and_only_its_owner_can_read(kits):
    files = [path for path in kits.rglob("*") if path.is_file()]
    secrets = {path: path.read_bytes() for path in files if b"PRIVATE KEY" in path.read_bytes()}
    assert {str(path.relative_to(kits)) for path in secrets} == {
        "coordinator/ca.key",
        "coordinator/server.key",
        "a/site.key",
        "b/site.key",
    }
    assert len(set(secrets.values())) == 4
    assert all(secret.count(b"BEGIN") == 1 for secret in secrets.values())
    assert not [path for path in [*files, *kits.iterdir()] if path.stat().st_mode & 0o077]


def test_kits_work_wherever_they_are_moved(kits):
    moved = (kits / "a").rename(kits / "some where")
    kit = SiteKit.open(moved)
    assert (kit.name, kit.key) == ("a", moved / "site.key")
    assert list(CoordinatorKit.open(kits / "coordinator").site_keys()) == ["a", "b"]


def test_kits_are_never_overwritten(kits):
    key = (kits / "a" / "site.key").read_bytes()
    with pytest.raises(SettingsError, match="never overwritten"):
        provision("127.0.0.1:8443", ["c", "a"], kits)
    assert (kits / "a" / "site.key").read_bytes() == key
    assert not (kits / "c").exists()


@pytest.mark.parametrize("text", ["hub.example:8443", "192.0.2.1:443", "[2001:db8::1]:8443"])
def test_an_address_comes_back_as_typed(text, tmp_path):
    assert str(SiteKit.open(provision(text, ["a"], tmp_path)[1]).address) == text


@pytest.mark.parametrize(
    "text", ["hub", "hub:", ":80", "hub:0", "hub:65536", "https://hub:1", "hub;x:1", "[1:2]:3"]
)
def test_a_malformed_address_is_refused(text):
    with pytest.raises(SettingsError, match="HOST:PORT"):
        Address.parse(text)


@pytest.mark.parametrize(
    "sites", [[], [""], ["../a"], ["a b"], ["a\n"], ["a", "A"], ["coordinator"], ["x" * 65]]
)
def test_names_that_cannot_be_folders_are_refused(sites, tmp_path):
    with pytest.raises(SettingsError):
        provision("127.0.0.1:8443", sites, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda kit: edit(kit, {"version": 2}), "format version 2"),
        (lambda kit: edit(kit, {"kind": "coordinator kit"}), "is a coordinator kit"),
        (lambda kit: edit(kit, {"name": None}), "lacks a valid 'name'"),
        (lambda kit: (kit / "kit.json").write_text("[1]"), "is not a kit"),
        (lambda kit: (kit / "kit.json").unlink(), "is not a kit"),
        (lambda kit: (kit / "ca.crt").unlink(), "ca.crt is missing"),
        (lambda kit: (kit / "site.key").chmod(0o644), "chmod 600"),
    ],
)
def test_a_damaged_kit_is_explained(kits, damage, message):
    damage(kits / "a")
    with pytest.raises(StorageError, match=message):
        SiteKit.open(kits / "a")


def test_the_coordinator_refuses_bad_site_keys(kits):
    keys = kits / "coordinator" / "sites"
    shutil.copy(keys / "a.pub", keys / "c.pub")
    with pytest.raises(StorageError, match="the same key"):
        coordinator.serve(kits / "coordinator")
    (keys / "c.pub").write_text("nonsense")
    with pytest.raises(StorageError, match=r"c\.pub is not a public key"):
        coordinator.serve(kits / "coordinator")


def test_the_coordinator_refuses_an_expired_certificate(tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "LIFETIME", timedelta(days=-1))
    with pytest.raises(StorageError, match="certificate expired"):
        coordinator.serve(provision("127.0.0.1:8443", ["a"], tmp_path)[0])


def test_the_coordinator_refuses_a_port_in_use(kits):
    port = CoordinatorKit.open(kits / "coordinator").superlink_port
    with socket.create_server(("127.0.0.1", port)), pytest.raises(RunError, match="is in use"):
        coordinator.serve(kits / "coordinator")


def test_a_run_needs_a_coordinator_and_its_sites(kits):
    with pytest.raises(RunError, match="Start `trellis coordinator"):
        run_federation(resolve({}), kits / "coordinator")
    with pytest.raises(SettingsError, match="c: not in this federation"):
        run_federation(resolve({"site-names": ["a", "c"]}), kits / "coordinator")


def test_adding_and_revoking_change_no_other_kit(kits):
    before = {path: path.read_bytes() for path in kits.rglob("*") if path.is_file()}
    assert SiteKit.open(add_site("c", kits)).name == "c"
    revoke_site("a", kits / "coordinator")
    assert list(CoordinatorKit.open(kits / "coordinator").site_keys()) == ["b", "c"]
    del before[kits / "coordinator/sites/a.pub"]
    assert all(path.read_bytes() == content for path, content in before.items())
    for change, name, message in [
        (add_site, "B", "Two parties"),
        (add_site, "a", "never overwritten"),
        (add_site, "../d", "cannot name a site"),
        (revoke_site, "a", "not in this federation"),
    ]:
        with pytest.raises(SettingsError, match=message):
            change(name, kits)


def test_revoking_during_a_run_says_how_not_to_wait(kits, monkeypatch, logged):
    monkeypatch.setattr(SuperLink, "nodes", lambda _: [])
    with socket.create_server(
        ("127.0.0.1", CoordinatorKit.open(kits / "coordinator").superlink_port)
    ):
        for name, runs in (("a", []), ("b", ["a run"])):
            monkeypatch.setattr(SuperLink, "unfinished_runs", lambda _, runs=runs: runs)
            revoke_site(name, kits)
            assert ("deadline" in logged.text) == bool(runs)


def test_a_site_that_keeps_knocking_does_not_fill_the_log(monkeypatch, logged):
    hear, knock = coordinator.SuperLinkLog().hear, "[/v1/fleet/activate-node] No SuperNode found"
    for _ in range(3):
        hear(knock)
    assert logged.text.count("not in this kit") == 1
    monkeypatch.setattr(coordinator, "REPEAT_SECONDS", -1)
    hear(knock)
    assert logged.text.count("not in this kit") == 2


def test_a_kit_without_its_authority_key_takes_new_sites_and_says_how_to_renew(kits):
    edit(kits / "coordinator", {"version": 1})
    (kits / "coordinator/ca.key").write_bytes(certificates.new_authority().key)
    with pytest.raises(StorageError, match="is not the key of"):
        renew(kits)
    (kits / "coordinator/ca.key").unlink()
    add_site("c", kits)
    with pytest.raises(StorageError, match=r"0\.1\.0.*hand out the new kits"):
        renew(kits)


def test_of_two_runs_submitted_at_once_one_is_refused(kits, monkeypatch):
    """The second comes while the SuperLink has not yet heard of the first."""
    hub, settings = kits / "coordinator", resolve({"out": str(kits / "run")})

    def submit_another(*_):
        monkeypatch.setattr(submit, "run_trellis", lambda *_: None)
        with pytest.raises(RunError, match="busy with another run"):
            run_federation(settings, hub)

    monkeypatch.setattr(submit, "run_trellis", submit_another)
    monkeypatch.setattr(SuperLink, "unfinished_runs", lambda _: [])
    with socket.create_server(("127.0.0.1", CoordinatorKit.open(hub).superlink_port)):
        run_federation(settings, hub)
        run_federation(settings, hub)
