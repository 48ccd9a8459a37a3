"""Which SuperNode is which site, and which requests are still unanswered."""

import time
from collections.abc import Callable, Iterable, Iterator

from flwr.app import Message, MessageType, Metadata
from flwr.serverapp import Grid

from fedcore.log import log
from fedcore.messages import Failure, Reply, Request
from fedcore.records import from_record, to_record

COORDINATOR_NODE_ID = 1
MESSAGE_LIFETIME_SECONDS = 12 * 3600
GREET_AGAIN_SECONDS = 5


def read_reply(message: Message) -> Reply:
    """A reply that does not validate is that site's failure, and not the run's."""
    try:
        return Reply.unpack(from_record(message.content))
    except ValueError:
        return Reply(failure=Failure(kind="DamagedError"))


class Roster:
    """Sites are known by the name that they report, since a restart may change a node's id.

    A node that fails or misses a deadline is forgotten, and greeted like a new one. So no later
    round waits for it, and it is back once it answers.
    """

    def __init__(self, grid: Grid, run_id: int, admit: Callable[[int, Reply], None]) -> None:
        self.grid = grid
        self.run_id = run_id
        self.admit = admit
        self.nodes: dict[str, int] = {}
        self.asked: dict[str, int] = {}  # message id -> node
        self.greeted: dict[str, int] = {}
        self.resting: dict[int, float] = {}  # node -> when it may be greeted again
        self.registered: dict[int, str] = {}  # the name that a node's key was registered under
        self.said: set[str] = set()

    def message(self, node: int, request: Request) -> Message:
        # The usual constructor works only inside Flower's runtime, and the local engine is not.
        metadata = Metadata(
            run_id=self.run_id,
            message_id="",
            src_node_id=COORDINATOR_NODE_ID,
            dst_node_id=node,
            reply_to_message_id="",
            group_id=str(request.serial),
            created_at=time.time(),
            ttl=MESSAGE_LIFETIME_SECONDS,
            message_type=MessageType.TRAIN,
        )
        return Message(content=to_record(request.pack()), metadata=metadata)  # type: ignore[call-overload]

    def greet_strangers(self, hello: Request) -> None:
        known = {*self.nodes.values(), *self.greeted.values()}
        self.registered = {node.node_id: node.name for node in self.grid.get_nodes()}
        strangers = [
            node
            for node in sorted(self.registered)
            if node not in known and self.resting.get(node, 0) <= time.monotonic()
        ]
        self.greeted |= self._push([self.message(node, hello) for node in strangers])

    def send(self, messages: Iterable[Message]) -> None:
        self.asked |= self._push(list(messages))

    def receive(self) -> Iterator[Message]:
        """Yield the answers to open requests that have arrived, and admit the nodes that greet."""
        if not (self.asked or self.greeted):
            return
        for message in self.grid.pull_messages([*self.greeted, *self.asked]):
            # Flower's own error replies carry no sender, so replies are matched by message id.
            replied_to = message.metadata.reply_to_message_id
            if (node := self.greeted.pop(replied_to, None)) is not None:
                self.resting[node] = time.monotonic() + GREET_AGAIN_SECONDS
                self._check_hello(node, message)
            elif (node := self.asked.pop(replied_to, None)) is not None:
                if message.has_error():
                    self.forget(node)
                else:
                    yield message

    def site_at(self, node: int) -> str | None:
        return next((site for site, found in self.nodes.items() if found == node), None)

    def awaited(self) -> set[str]:
        busy = set(self.asked.values())
        return {site for site, node in self.nodes.items() if node in busy}

    def stop_waiting(self) -> None:
        """Give up on the open requests, so that a late reply is never counted."""
        for node in set(self.asked.values()):
            self.forget(node)

    def forget(self, node: int) -> None:
        self.nodes = {site: found for site, found in self.nodes.items() if found != node}
        self.asked = {key: found for key, found in self.asked.items() if found != node}
        self.resting.pop(node, None)

    def say_once(self, text: str, say: Callable[[str, str], None] = log.warning) -> None:
        if text not in self.said:
            self.said.add(text)
            say("%s", text)

    def _check_hello(self, node: int, message: Message) -> None:
        if message.has_error():
            code = message.error.code
            self.say_once(f"SuperNode {node} failed with Flower's error {code}. See its log.")
            return
        reply, registered = read_reply(message), self.registered.get(node)
        if registered and reply.site not in (None, registered):
            self.say_once(
                f"SuperNode {node} has the key of {registered}, but calls itself {reply.site}."
            )
        else:
            self.admit(node, reply)

    def _push(self, messages: list[Message]) -> dict[str, int]:
        """Return the messages that Flower took. It refuses those for a node that has gone."""
        if not messages:
            return {}
        accepted = set(self.grid.push_messages(messages))
        pushed = {}
        for message in messages:
            if message.metadata.message_id in accepted:
                pushed[message.metadata.message_id] = message.metadata.dst_node_id
            else:
                self.forget(message.metadata.dst_node_id)
        return pushed
