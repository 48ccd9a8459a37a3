"""Kits as version 1 laid them out. Their keys and certificates are in standard formats."""

import json

from trellis.federation.kits import Address, CoordinatorKit, SiteKit

ADDRESS = Address("hub.example.org", 8443)


def write_kit(folder, manifest, names):
    """Write each file with its own name as content, so that no key is kept in the repository."""
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name)
        (folder / name).chmod(0o600)
    common = {"version": 1, "address": "hub.example.org:8443"}
    (folder / "kit.json").write_text(json.dumps(common | manifest))
    return folder


def test_a_site_kit_of_version_1_opens(tmp_path):
    names = ["ca.crt", "site.key"]
    kit = SiteKit.open(write_kit(tmp_path, {"kind": "site kit", "name": "a"}, names))
    assert (kit.name, kit.address) == ("a", ADDRESS)
    assert [path.read_text() for path in (kit.authority, kit.key)] == names


def test_a_coordinator_kit_of_version_1_opens(tmp_path):
    names = ["ca.crt", "server.crt", "server.key", "sites/a.pub"]
    manifest = {"kind": "coordinator kit", "superlink-port": 19093}
    kit = CoordinatorKit.open(write_kit(tmp_path, manifest, names))
    assert (kit.superlink_port, kit.address) == (19093, ADDRESS)
    paths = kit.authority, kit.certificate, kit.key, kit.site_keys()["a"]
    assert [path.read_text() for path in paths] == names
