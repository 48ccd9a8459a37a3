"""A real coordinator and three sites, each on a machine of its own. All tests share them."""

import json
import signal
import sys
from pathlib import Path

import pytest

from fedcore.errors import RunError
from server_app.standing import Standing
from tests.trellis.federation.federation import PORT, TABLES, federation_of
from tests.trellis.federation.machines import HUB
from tests.trellis.federation.programs import as_flags, can_make_namespaces, rounds_done
from trellis.federation.provision import SUPERLINK_PORT
from trellis.federation.proxy import find_nginx

SITES = ["a", "b", "c"]
COMMON = {"seed": 100, "quorum": 1.0, "pages": False}
JOBS = {
    "anomaly": COMMON | {"task": "anomaly", "rounds": 12},
    "nodes": COMMON
    | {"task": "nodes", "rounds": 2, "classifier.scorer-steps": 1, "classifier.hops": 1},
}
# What a site that misuses its kit gets to hear: a status for each URL, or the kind of error.
KNOCK = """
import http.client, json, ssl, sys
trust = ssl.create_default_context(cafile="kit/ca.crt")
def knock(port, path):
    connection = http.client.HTTPSConnection(sys.argv[1], port, context=trust, timeout=20)
    try:
        connection.request("POST", path, headers={"content-type": "application/protobuf"})
        return connection.getresponse().status
    except OSError as error:
        return type(error).__name__
print(json.dumps([knock(*door) for door in json.loads(sys.argv[2])]))
"""
TAKE_TASK = """
import httpx, ssl, sys
url = f"https://127.0.0.1:{sys.argv[1]}/v1/runtime/acquire-task"
headers = {"content-type": "application/protobuf"}
trust = ssl.create_default_context(cafile=sys.argv[2])
print(httpx.post(url, headers=headers, verify=trust, trust_env=False).status_code)
"""
BUNDLE = """
import pathlib, time
from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
(pathlib.Path.home() / "mark").touch()
server = ServerApp()
client = ClientApp()
client.train()(lambda message, context: Message(RecordDict(), reply_to=message))
@server.main()
def main(grid, context):
    messages = [Message(RecordDict(), node, "train") for node in grid.get_node_ids()]
    for reply in grid.send_and_receive(messages, timeout=100):
        print(reply.error.reason if reply.has_error() else "It ran.")
    # End the run while c waits for the content of a message, which is never uploaded.
    import flwr.superlink.grid.http_grid as uploads
    uploads.push_objects = lambda *_, **__: None
    (c,) = [node.node_id for node in grid.get_nodes() if node.name == "c"]
    grid.push_messages([Message(RecordDict(), c, "train")])
    time.sleep(4)
"""
SUBMIT = """
import pathlib, sys
from fedcore.log import log_to_console
from trellis.federation.kits import CoordinatorKit
from trellis.flower import runs, supervisor
log_to_console()
kit = CoordinatorKit.open(pathlib.Path("kit"))
with supervisor.supervise() as programs:
    app = runs.write_app(programs.folder / "app", "bundle:server", "bundle:client", {})
    (app / "bundle.py").write_text(sys.argv[1])
    runs.run_app(programs, kit.superlink, app)
"""


def waits_for(run):
    waiting = Standing.read(run).waiting
    return waiting and waiting.sites


def check_nothing_of_the_sites_is_at_the_coordinator(federation):
    programs = federation.hub.programs
    federation.coordinator.look()
    assert federation.coordinator.scratch
    folders = [federation.hub.disk, *federation.coordinator.scratch]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert any(path.name == "summary.json" for path in files)
    assert not {path.name for path in files} & {"model.safetensors", *TABLES.values()}
    for path in files + [program.log for program in programs]:
        content = path.read_bytes()
        for secret in (b"ledger-", b"account-", b"wholesaler", b"word-", b"OPENSSH PRIVATE"):
            assert secret not in content, path


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    if not can_make_namespaces():
        pytest.skip("needs root, iproute2 and util-linux to make network namespaces")
    try:
        find_nginx()
    except RunError:
        pytest.skip("needs nginx")
    with federation_of(SITES, tmp_path_factory.mktemp("federation")) as federation:
        yield federation


def test_each_machine_sees_only_its_own_folder(federation):
    for name in SITES:
        machine = federation.machines[name]
        assert set(machine.call("ls").split()) <= {"anomaly", "nodes", "kit", "results"}
        assert json.loads(machine.call("cat", machine.home / "kit" / "kit.json"))["name"] == name
    assert "anomaly" not in federation.hub.call("ls", "-R")


def test_sites_cannot_reach_the_control_api(federation):
    control = "/v1/control/list-runs"
    doors = {
        (PORT, control): 403,
        (PORT, f"/{control}"): 403,
        (PORT, "/v1/fleet/../control/list-runs"): 403,
        (PORT, "/v1/fleet/%2e%2e/control/list-runs"): 403,
        (PORT, "/v1/fleet/register-node"): 403,
        (PORT, "/v1/runtime/acquire-task"): 403,
        (PORT, "/health"): 403,
        (SUPERLINK_PORT, control): "ConnectionRefusedError",
        # These are passed on, and then refused for want of a signature.
        (PORT, "/v1/fleet/get-run"): 401,
        (PORT, "/v1/fleet/pull-messages"): 401,
    }
    heard = federation.machines["a"].call(sys.executable, "-c", KNOCK, HUB, json.dumps(list(doors)))
    assert json.loads(heard) == list(doors.values())
    listening = federation.hub.call("ss", "--listening", "--tcp", "--numeric", "--no-header")
    addresses = {line.split()[3] for line in listening.splitlines()}
    assert {a for a in addresses if not a.startswith("127.0.0.1:")} == {f"0.0.0.0:{PORT}"}


def test_nodes_match_the_local_engine_though_stopped_while_a_site_works(federation):
    federation.serve("nodes")
    slow = federation.sites["b"].member("federation.resident")
    run = federation.run("run-1", *as_flags(JOBS["nodes"]))
    run.wait_for(lambda: "Sites " in run.output)
    slow.suspend()
    run.wait_for(lambda: waits_for(federation.hub.disk / "run-1") == ["b"])
    status = federation.status()
    assert status["run"]["waiting"]["sites"] == ["b"]
    assert status["busy"] and status["run"]["status"] == "running"
    assert [site["connected"] for site in status["sites"].values()] == [True] * len(SITES)
    assert "--resume" in federation.command("stop", "kit")
    assert run.wait() == 1
    assert "--resume" in run.output
    slow.resume()
    assert "stopped" in federation.command("status", "kit")

    run = federation.run("run-1", "--resume")
    assert run.wait() == 0, run.output
    assert "CKKS-encrypted" in run.output
    federation.check_equal(
        federation.hub.disk / "run-1", federation.run_locally(JOBS["nodes"], "1")
    )
    check_nothing_of_the_sites_is_at_the_coordinator(federation)


def test_rescoring_that_run_repeats_each_site_s_table_in_a_new_folder(federation):
    federation.serve("nodes")
    run = federation.run("rescored", "--rescore", "run-1")
    assert run.wait() == 0, run.output
    for name in SITES:
        results = federation.machines[name].view / "results"
        first, second = results.glob(f"*/sites/{name}/predictions.csv")
        assert first.read_text() == second.read_text()
    check_nothing_of_the_sites_is_at_the_coordinator(federation)


def test_a_failing_site_sends_only_the_kind_of_its_error(federation):
    federation.serve("nodes")
    run = federation.run("run-2", "--set=task=nodes", "--set=encrypt=false")
    assert run.wait() == 1
    assert "PolicyError" in run.output
    assert "Traceback" not in run.output
    detail = next(
        line
        for site in federation.sites.values()
        for line in site.output.splitlines()
        if "plaintext" in line
    )
    assert detail.removeprefix("error: ") not in run.output


def test_no_site_runs_a_submitted_bundle_or_is_wedged_by_its_end(federation):
    federation.serve("anomaly")
    joins = federation.sites["c"].output.count("Connected to")
    output = federation.hub.call(sys.executable, "-c", SUBMIT, BUNDLE)
    assert output.count("This site runs only Trellis.") == len(SITES)
    marks = {mark.parent.name for mark in federation.hub.home.glob("*/mark")}
    assert marks == {"coordinator"}  # whose ServerApp is in the same file
    # Flower leaves such a SuperNode with a task that can never be done.
    federation.sites["c"].wait_for_text("Connected to", joins + 1)


def test_other_users_of_a_site_cannot_take_its_tasks(federation):
    federation.serve("anomaly")
    command = federation.sites["a"].member("--superlink").cmdline()
    port, authority = (command[command.index(flag) + 1] for flag in ("--port", "--ssl-ca-certfile"))
    assert Path(authority).parent.stat().st_mode & 0o077 == 0
    status = federation.machines["a"].call(sys.executable, "-c", TAKE_TASK, port, authority)
    assert int(status) == 401


def test_anomaly_matches_the_local_engine_whatever_is_killed(federation):
    federation.serve("anomaly")
    out = federation.hub.disk / "run-3"
    run = federation.run(out.name, *as_flags(JOBS["anomaly"]))

    run.wait_for(lambda: rounds_done(out) >= 1)
    federation.sites["a"].member("federation.resident").kill()
    killed = federation.sites["b"]
    killed.look()
    killed.process.kill()
    assert not killed.survivors(seconds=30)
    federation.start_site("b")

    run.wait_for(lambda: rounds_done(out) >= 3)
    federation.coordinator.cut_power()
    federation.sites["c"].cut_power()
    assert run.wait() == 1
    assert "--resume" in run.output
    assert "The executor stopped" in federation.sites["a"].output
    assert not (out / "summary.json").exists()

    federation.start_coordinator()
    federation.start_site("c")
    resumed = federation.run(out.name, "--resume")
    assert resumed.wait() == 0, resumed.output
    assert "CKKS-encrypted" in resumed.output
    federation.check_equal(out, federation.run_locally(JOBS["anomaly"], "3"))
    check_nothing_of_the_sites_is_at_the_coordinator(federation)


def test_a_site_is_revoked_and_added_again_without_a_restart(federation):
    federation.serve("anomaly")
    assert "refuses c" in federation.command("provision", "--revoke", "c", "--out", "kit")
    assert list(federation.status()["sites"]) == ["a", "b"]
    site = federation.sites["c"]
    site.wait_for_text("The coordinator refused c")
    federation.coordinator.wait_for_text("whose key is not in this kit")

    assert "admits c" in federation.command("provision", "--add", "c", "--out", "kit")
    joins = site.output.count("Connected to")
    (federation.hub.disk / "c/site.key").rename(federation.machines["c"].disk / "kit/site.key")
    site.wait_for_text("Connected to", joins + 1)


def test_ctrl_c_stops_the_run_and_sigterm_the_services(federation):
    for site in federation.sites.values():
        site.look()
        site.process.terminate()
    for site in federation.sites.values():
        assert site.wait() == 0
        assert not site.survivors()
    federation.sites, federation.task = {}, None

    run = federation.run("run-4")
    run.wait_for_text("starting a run")
    server_app = federation.coordinator.member("flwr-serverapp")
    run.process.send_signal(signal.SIGINT)
    assert run.wait() != 0
    assert not run.survivors()
    federation.coordinator.wait_for(lambda: server_app not in federation.coordinator.survivors())

    federation.coordinator.process.terminate()
    assert federation.coordinator.wait() == 0
    assert not federation.coordinator.survivors()
    assert not any(folder.exists() for folder in federation.coordinator.scratch)
