"""Both halves of a site's Flower: the SuperNode, and a resident executor for its tasks.

Flower would start a process for each message, and run the submitted bundle in it. The executor
stays, and calls the installed ClientApp. This is the one file of a site that uses Flower beyond
its public API. Usage, for the SuperNode: `python -m trellis.flower.executor OPTIONS...`.
"""

import contextlib
import secrets
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NoReturn

import httpx
from flwr.app import Context, Error, Message, RecordDict, UserConfig
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode, SubStatus
from flwr.proto.node_pb2 import Node
from flwr.proto.runtime_pb2 import (
    AcquireTaskRequest,
    PullAppMessagesRequest,
    PullTaskInputRequest,
    PushTaskOutputRequest,
    SendTaskHeartbeatRequest,
)
from flwr.supercore.constant import TaskType
from flwr.supercore.inflatable import inflatable_protobuf_utils as calls
from flwr.supercore.inflatable import inflatable_utils as objects
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode import start_client_internal
from flwr.supernode.cli.flower_supernode import flower_supernode
from flwr.supernode.runtime.run_clientapp import push_message

from fedcore.log import log
from trellis.flower.environment import LOOPBACK

SHORTEST_PAUSE, LONGEST_PAUSE = 0.01, 0.25
HEARTBEAT_SECONDS = 2
# A SuperNode waits for ever for the reply to a task, so every kind that it makes is taken.
ANY_TASK = AcquireTaskRequest(supported_task_types=[TaskType.CLIENT_APP, TaskType.AGENT_APP])


@dataclass(frozen=True)
class Line:
    """The loopback line between the two. Its files are in a folder that only they can enter.

    The secret keeps other local users from taking tasks, and TLS from posing as the SuperNode.
    """

    folder: Path
    port: int

    def write(self, authority: bytes, certificate: bytes, key: bytes) -> None:
        secret = secrets.token_bytes(32)
        files = {"secret": secret, "ca.crt": authority, "line.crt": certificate, "line.key": key}
        for name, content in files.items():
            (self.folder / name).write_bytes(content)

    def supernode_options(self) -> list[str | int | Path]:
        return [
            *("--isolation", "process"),
            *("--port", self.port),
            *("--superexec-auth-secret-file", self.folder / "secret"),
            *("--ssl-ca-certfile", self.folder / "ca.crt"),
            *("--ssl-certfile", self.folder / "line.crt"),
            *("--ssl-keyfile", self.folder / "line.key"),
        ]


class Executor:
    def __init__(self, line: Line, app: ClientApp, node_config: UserConfig) -> None:
        self.app = app
        self.node_config = node_config
        self.task = RuntimeTokenHttpInterceptor("none yet")
        signature = SuperExecAuthHttpInterceptor(
            master_secret=(line.folder / "secret").read_bytes(),
            protected_methods={"/flwr.proto.Runtime/AcquireTask"},
        )
        token = SimpleNamespace(intercept=lambda *call: self.task.intercept(*call))
        authority = (line.folder / "ca.crt").read_bytes()
        self.client = RuntimeHttpClient.from_server_address(
            f"{LOOPBACK}:{line.port}", False, authority, [signature, token]
        )

    def serve(self) -> NoReturn:
        """Answer task after task. After an exception, the SuperNode needs a new start as well."""
        while True:
            self.task = RuntimeTokenHttpInterceptor(self._next_token())
            with self._heartbeat():
                message, context = self._receive()
                reply = self._answer(message, context)
                # The SuperNode discards a reply, even half-way, that its run no longer wants.
                with contextlib.suppress(objects.ObjectPushError):
                    push_message(self.client, reply, context)
            self.client.PushTaskOutput(PushTaskOutputRequest(sub_status=SubStatus.COMPLETED))

    def _next_token(self) -> str:
        idle_since = time.monotonic()
        while True:
            with contextlib.suppress(httpx.TransportError):  # the SuperNode is starting
                if token := self.client.AcquireTask(ANY_TASK).token:
                    return token
            time.sleep(_pause(idle_since))

    def _receive(self) -> tuple[Message, Context]:
        given = self.client.PullTaskInput(PullTaskInputRequest())
        run, node = given.run.run_id, Node(node_id=given.context.node_id)
        TaskIdentity.task_id, TaskIdentity.run_id = given.task_id, run
        TaskIdentity.node_id = node.node_id
        # The SuperNode announces a task just before it stores the message.
        while not (
            trees := self.client.PullMessages(PullAppMessagesRequest()).message_object_trees
        ):
            time.sleep(SHORTEST_PAUSE)
        message = objects.pull_and_inflate_object_from_tree(
            trees[0],
            calls.make_pull_object_fn_protobuf(self.client.PullObject, node, run),
            calls.make_confirm_message_received_fn_protobuf(
                self.client.ConfirmMessageReceived, node, run
            ),
            return_type=Message,
            max_tries_per_object=None,
            initial_backoff=SHORTEST_PAUSE,
            backoff_cap=LONGEST_PAUSE,
        )
        message.metadata.__dict__["_message_id"] = trees[0].object_id
        return message, Context(run, node.node_id, self.node_config, RecordDict(), {})

    def _answer(self, message: Message, context: Context) -> Message:
        try:
            return self.app(message, context)
        except Exception as error:
            log.warning("Refused a message that is not from a Trellis run: %r", error)
            refusal = Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "This site runs only Trellis.")
            return Message(refusal, reply_to=message)

    @contextlib.contextmanager
    def _heartbeat(self) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(HEARTBEAT_SECONDS):
                with contextlib.suppress(httpx.HTTPError):  # the task's own next call will tell
                    self.client.SendTaskHeartbeat(SendTaskHeartbeatRequest())

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def _pause(since: float) -> float:
    return min(max((time.monotonic() - since) / 10, SHORTEST_PAUSE), LONGEST_PAUSE)


def run_supernode() -> None:
    """Run `flower-supernode`, with two waits cut short that it has no option for.

    It would sleep for 0.5 s between looks for a reply, and for 1 s if an object is not there yet.
    """

    def sleep(seconds: float) -> None:
        time.sleep(SHORTEST_PAUSE if seconds < 1 else seconds)

    start_client_internal.time = SimpleNamespace(sleep=sleep)  # type: ignore[assignment]
    start_client_internal.pull_objects = partial(
        objects.pull_objects, initial_backoff=SHORTEST_PAUSE
    )
    flower_supernode()


if __name__ == "__main__":
    run_supernode()
