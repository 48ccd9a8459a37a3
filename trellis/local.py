"""The local engine: the same ServerApp and ClientApp, joined by a grid in this process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import torch
from flwr.app import Context, Message, RecordDict
from flwr.serverapp import Grid

from client_app.app import app as client_app
from client_app.handler import forget_sites
from client_app.source import SIMULATED, Source
from fedcore.settings import Settings
from fedcore.settings.run_config import to_run_config
from server_app.app import app as server_app

RUN_ID = 1
FIRST_NODE_ID = 100


class LocalGrid(Grid):
    """A site works when its reply is pulled, so only one reply is in memory at a time."""

    def __init__(self, node_configs: Sequence[Mapping[str, Any]]) -> None:
        self.contexts = {
            node: Context(RUN_ID, node, dict(config), RecordDict(), {})
            for node, config in enumerate(node_configs, FIRST_NODE_ID)
        }
        self.queue: dict[str, Message] = {}
        self.message_ids = count()

    def get_node_ids(self) -> list[int]:
        return list(self.contexts)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        pushed = {str(next(self.message_ids)): message for message in messages}
        for message_id, message in pushed.items():
            vars(message.metadata)["_message_id"] = message_id  # as Flower's own grids do
        self.queue |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        for message_id in message_ids:
            if message := self.queue.pop(message_id, None):
                yield self.deliver(message)

    def deliver(self, message: Message) -> Message:
        return client_app(message, self.contexts[message.metadata.dst_node_id])

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        return list(self.pull_messages(self.push_messages(messages)))

    def _outside_flower(self, *_: object, **__: object) -> Any:
        raise NotImplementedError("The local engine has no Flower run.")

    set_run = create_message = _outside_flower
    run = property(_outside_flower)


def node_configs(sites: int, sources: Sequence[Source] = ()) -> list[dict[str, Any]]:
    """Return what Flower's simulation gives each node, plus its data where that is at hand."""
    configs: list[dict[str, Any]] = [
        {"partition-id": index, "num-partitions": sites, SIMULATED: True} for index in range(sites)
    ]
    for config, source in zip(configs, sources, strict=False):
        config |= {"source": source, "name": source.name}
    return configs


def run_locally(settings: Settings, grid: Grid) -> None:
    """Run to the end, and leave the caller's PyTorch generator and thread count as they were."""
    threads = torch.get_num_threads()
    try:
        with torch.random.fork_rng(devices=[]):
            server_app(grid, Context(RUN_ID, 0, {}, RecordDict(), dict(to_run_config(settings))))
    finally:
        forget_sites()
        torch.set_num_threads(threads)
