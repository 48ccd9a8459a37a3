"""A deployed Grid on which no site can hold up another, and no message is lost.

Flower's own blocks on a reply until all of it has been uploaded, and hands out each message only
once. This is the one file of the coordinator that uses Flower beyond its public API.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from flwr.app import Error, Message, MessageType, RecordDict
from flwr.common.constant import ErrorCode
from flwr.proto.message_pb2 import ConfirmMessageReceivedRequest, ObjectTree, PullObjectRequest
from flwr.proto.runtime_pb2 import PullAppMessagesRequest
from flwr.serverapp import Grid
from flwr.supercore.inflatable.inflatable_object import iterate_object_tree
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.superlink.grid.http_grid import HttpGrid

from fedcore.log import log

FIRST_ROLL_CALL_SECONDS = 10


@dataclass
class _Errand:
    """A message on its way, and what has arrived of the reply."""

    message: Message
    sent: float = field(default_factory=time.monotonic)
    patience: float = FIRST_ROLL_CALL_SECONDS
    roll_calls: list[str] = field(default_factory=list)
    reply: ObjectTree | None = None
    contents: dict[str, bytes] = field(default_factory=dict)


class SteadyGrid:
    """A SuperNode answers in order. So a message is lost if a later roll call is answered first."""

    def __init__(self, grid: HttpGrid) -> None:
        self.grid = grid
        self.errands: dict[str, _Errand] = {}  # by the id that the message was first sent under

    def __getattr__(self, name: str) -> Any:
        return getattr(self.grid, name)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        batch = list(messages)
        ids = list(self.grid.push_messages(batch))
        self.errands |= {key: _Errand(sent) for key, sent in zip(ids, batch, strict=False) if key}
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        """Yield the replies that are whole. A message that is not named is given up."""
        self.errands = {key: self.errands[key] for key in message_ids if key in self.errands}
        announced = self._announced_replies()
        for errand in self.errands.values():  # a reply is announced only once
            errand.reply = errand.reply or announced.get(errand.message.metadata.message_id)
        for key, errand in list(self.errands.items()):
            reply = self._download(errand)
            if reply is None and not self._follow_up(key, announced):
                gone = Error(ErrorCode.NODE_UNAVAILABLE, "The SuperNode is not registered.")
                reply = Message(gone, reply_to=errand.message)
            if reply is not None:
                del self.errands[key]
                reply.metadata.__dict__["_reply_to_message_id"] = key
                yield reply

    def _announced_replies(self) -> dict[str, ObjectTree]:
        ids = [each.message.metadata.message_id for each in self.errands.values() if not each.reply]
        ids += [call for errand in self.errands.values() for call in errand.roll_calls]
        answer = self.grid._runtime_client.PullMessages(PullAppMessagesRequest(message_ids=ids))
        pairs = zip(answer.messages_list, answer.message_object_trees, strict=True)
        return {reply.metadata.reply_to_message_id: tree for reply, tree in pairs}

    def _download(self, errand: _Errand) -> Message | None:
        """Fetch what has been uploaded since the last look, and return the reply once whole."""
        if errand.reply is None:
            return None
        client, node, run = self.grid._runtime_client, self.grid.node, self.grid.run.run_id
        for part in iterate_object_tree(errand.reply):
            if part.object_id not in errand.contents:
                request = PullObjectRequest(node=node, run_id=run, object_id=part.object_id)
                if not (answer := client.PullObject(request)).object_available:
                    return None
                errand.contents[part.object_id] = answer.object_content
        root = errand.reply.object_id
        client.ConfirmMessageReceived(
            ConfirmMessageReceivedRequest(node=node, run_id=run, message_object_id=root)
        )
        return cast(Message, inflate_object_from_contents(root, errand.contents))

    def _follow_up(self, key: str, announced: dict[str, ObjectTree]) -> bool:
        """Call the roll, ever more seldom, and repeat a lost message. False if Flower refuses."""
        errand = self.errands[key]
        about = errand.message.metadata
        if announced.keys() & errand.roll_calls:
            log.debug("A message for SuperNode %d was lost, and is sent again.", about.dst_node_id)
            content, kind = errand.message.content, about.message_type
            again = Message(content, about.dst_node_id, kind, group_id=about.group_id)
            self.errands[key] = _Errand(again)
            return any(self.grid.push_messages([again]))
        if time.monotonic() - errand.sent > errand.patience:
            errand.patience = 2 * (time.monotonic() - errand.sent)
            call = Message(RecordDict(), about.dst_node_id, MessageType.QUERY)
            errand.roll_calls += self.grid.push_messages([call])
            return all(errand.roll_calls)
        return True


def steady(grid: Grid) -> Grid:
    """A simulation has no network to lose anything on."""
    return cast(Grid, SteadyGrid(grid)) if isinstance(grid, HttpGrid) else grid
