"""A real SuperLink, with this process as its ServerApp and as two SuperNodes that fail on cue."""

import hashlib
import time

import pytest
from flwr.app import Message, RecordDict
from flwr.cli.build import build_fab_from_disk
from flwr.proto.control_pb2 import StartRunRequest
from flwr.proto.fab_pb2 import Fab
from flwr.proto.runtime_pb2 import AcquireTaskRequest, PullTaskInputRequest
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid.http_grid import HttpGrid, Run
from flwr.supernode.fleet_http_connection import http_request_response

from fedcore.records import from_record, to_record
from server_app.delivery import steady
from trellis.flower.runs import write_app
from trellis.flower.superlink import SuperLink
from trellis.flower.supervisor import free_port, supervise


class Node:
    def __init__(self, connection):
        self.id, self.receive, self.send, _, _, _, self.push, _ = connection

    def answer(self, content=b"", *, stall=False):
        """Answer the next message and return its type. A stalled upload lacks its last piece."""
        message, _ = self.receive()
        reply = Message(to_record(content) if content else RecordDict(), reply_to=message)
        reply.metadata.__dict__["_message_id"] = reply.object_id
        wanted, session = self.send(reply, get_object_tree(reply), 0)
        pieces = get_all_nested_objects(reply)
        self.rest = [
            (message.metadata.run_id, session, key, pieces[key].deflate()) for key in wanted
        ]
        self.upload(leave=stall)
        return message.metadata.message_type

    def upload(self, leave=0):
        while len(self.rest) > leave:
            self.push(*self.rest.pop())


@pytest.fixture(scope="module")
def link():
    with supervise() as supervisor:
        link = SuperLink(free_port())
        command = ["flower-superlink", "--insecure", "--isolation", "process", "--port", link.port]
        supervisor.start("The SuperLink", command)
        supervisor.wait_for_port(link.port)
        yield link


@pytest.fixture
def grid(link, tmp_path, monkeypatch):
    app = write_app(tmp_path / "app", "server_app.app:app", "client_app.app:app", {})
    fab = build_fab_from_disk(app)
    with link._control() as control:
        bundle = Fab(hash_str=hashlib.sha256(fab).hexdigest(), content=fab)
        run = control.StartRun(StartRunRequest(fab=bundle)).run_id
    runtime = RuntimeHttpClient.from_server_address(link.address, True, None, [])
    task = runtime.AcquireTask(AcquireTaskRequest(supported_task_types=["flwr-serverapp"]))
    flowers = HttpGrid(link.address, insecure=True, token=task.token)
    flowers._runtime_client.PullTaskInput(PullTaskInputRequest())
    flowers.set_run(Run.create_empty(run))
    for name, value in {"run_id": run, "node_id": 1, "task_id": task.task.task_id}.items():
        monkeypatch.setattr(TaskIdentity, f"_{name}", value)
    return steady(flowers)


@pytest.fixture
def nodes(link):
    with (
        http_request_response(link.address, True) as a,
        http_request_response(link.address, True) as b,
    ):
        yield Node(a), Node(b)


def ask(grid, *nodes):
    return grid.push_messages([Message(to_record(b"work"), node.id, "train") for node in nodes])


def pull(grid, ids):
    replies = grid.pull_messages(ids)
    return [(each.metadata.reply_to_message_id, from_record(each.content)) for each in replies]


def lose_patience(grid):
    for errand in grid.errands.values():
        errand.patience = 0


def test_a_stalled_upload_holds_up_nobody_and_counts_once_whole(grid, nodes):
    slow, quick = ids = ask(grid, *nodes)
    nodes[0].answer(b"slow", stall=True)
    nodes[1].answer(b"quick")
    start = time.monotonic()
    assert pull(grid, ids) == [(quick, b"quick")]
    assert time.monotonic() - start < 60  # Flower's own waits for 180 s
    nodes[0].upload()
    assert pull(grid, [slow]) == [(slow, b"slow")]


@pytest.mark.parametrize(
    "lose", [lambda node: node.receive(), lambda node: node.answer(b"first", stall=True)]
)
def test_a_lost_message_or_reply_is_repeated_and_counted_once(grid, nodes, lose):
    node = nodes[0]
    ids = ask(grid, node)
    lose(node)
    lose_patience(grid)
    assert pull(grid, ids) == []
    assert node.answer() == "query"
    assert pull(grid, ids) == []
    assert node.answer(b"again") == "train"
    assert pull(grid, ids) == [(ids[0], b"again")]
    assert pull(grid, ids) == []
    assert node.receive() is None


def test_a_slow_site_is_not_asked_twice(grid, nodes):
    node = nodes[0]
    ids = ask(grid, node)
    lose_patience(grid)
    assert pull(grid, ids) == []
    assert [node.answer(b"late"), node.answer()] == ["train", "query"]
    assert pull(grid, ids) == [(ids[0], b"late")]
    assert node.receive() is None
