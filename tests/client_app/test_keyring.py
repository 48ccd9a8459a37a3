"""A coordinator cannot come to hold the run's key, by adding a key or by replacing one."""

import pytest

from client_app.checkpoints import Checkpoints
from client_app.keyring import Keyring
from fedcore.errors import WrongKeyError
from fedcore.messages import Request
from fedcore.secure.identity import Identity, fingerprint


@pytest.fixture
def keyring(tmp_path):
    def make(name, folder=None):
        kit = tmp_path / (folder or name)
        kit.mkdir()
        (kit / "site.key").write_bytes(Identity.generate())
        return Keyring(name, Checkpoints(kit), str(kit), {}, print)

    return make


def asking(sites, key=None, run="run"):
    credentials = {site.name: site.credential(run) for site in sites}
    keys = {"new_key": key, "fingerprint": key.fingerprint} if key else {}
    return Request(version="", run="run", settings="", kind="key", credentials=credentials, **keys)


def pin(site, *others):
    site.peers = {each.name: fingerprint(each.credential("run").identity) for each in others}


def test_sites_that_pin_each_other_share_one_key(keyring):
    a, b = sites = keyring("a"), keyring("b")
    pin(a, b)
    pin(b, a)
    request = asking(sites, a.make_run_key(asking(sites)))
    assert a.run_key(request).to_bytes() == b.run_key(request).to_bytes()


def test_a_public_key_that_its_site_did_not_sign_gets_nothing(keyring):
    a, b = sites = keyring("a"), keyring("b")
    request, own_key = asking(sites), keyring("hub").credential("run").public_key
    request.credentials["b"] = b.credential("run")._replace(public_key=own_key)
    with pytest.raises(WrongKeyError, match="b does not bear its signature"):
        a.make_run_key(request)


def test_a_signature_from_another_run_does_not_count(keyring):
    a, _ = sites = keyring("a"), keyring("b")
    with pytest.raises(WrongKeyError, match="does not bear its signature"):
        a.make_run_key(asking(sites, run="earlier"))


@pytest.mark.parametrize("name", ["b", "hub"])
def test_a_site_that_is_not_pinned_gets_nothing(keyring, name):
    a, b = keyring("a"), keyring("b")
    pin(a, b)
    with pytest.raises(WrongKeyError, match=f"a site {name} with the identity SHA256:"):
        a.make_run_key(asking([a, b, keyring(name, "hub")]))


@pytest.mark.parametrize("name", ["a", "hub"])
def test_a_key_that_the_coordinator_made_is_refused(keyring, name):
    a, b, hub = keyring("a"), keyring("b"), keyring(name, "hub")
    key = hub.make_run_key(asking([a, b, hub]))
    with pytest.raises(WrongKeyError, match="not made by one of its sites"):
        b.run_key(asking([a, b], key))


def test_a_site_cannot_be_hidden_from_the_others(keyring):
    """The maker pins nobody, and wraps the key for a site that the next one is not shown."""
    a, b = keyring("a"), keyring("b")
    pin(b, a)
    key = a.make_run_key(asking([a, b, keyring("hub")]))
    with pytest.raises(WrongKeyError, match="for these sites"):
        b.run_key(asking([a, b], key))
