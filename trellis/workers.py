"""The local engine on several cores: each forked worker keeps some of the sites in its memory."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from logging.handlers import BufferingHandler
from multiprocessing.connection import Connection, wait
from typing import Any, cast

import msgpack
import torch
from flwr.app import Message

from client_app.handler import handle
from fedcore.data import benchmarks
from fedcore.errors import RunError, TrellisError
from fedcore.log import log
from fedcore.records import from_record, to_record
from fedcore.settings import Settings
from trellis.local import FIRST_NODE_ID, LocalGrid

NodeConfigs = Sequence[Mapping[str, Any]]
LATE_IMPORTS = {
    "anomaly": ["sklearn.metrics"],
    "nodes": ["sklearn.metrics", "sklearn.tree", "torch.fx.experimental.symbolic_shapes"],
}


class ForkedGrid(LocalGrid):
    """A worker gets one request at a time, so neither end of a full pipe waits for the other."""

    def __init__(self, node_configs: NodeConfigs, pipes: list[Connection]) -> None:
        super().__init__(node_configs)
        self.pipes = pipes

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        waiting: dict[Connection, deque[Message]] = {pipe: deque() for pipe in self.pipes}
        for message in filter(None, (self.queue.pop(key, None) for key in message_ids)):
            waiting[self.pipes[_index(message) % len(self.pipes)]].append(message)
        try:
            for pipe, messages in waiting.items():
                _ask_first(pipe, messages)
            while busy := [pipe for pipe, messages in waiting.items() if messages]:
                pipe = cast(Connection, wait(busy)[0])
                reply, lines = msgpack.unpackb(pipe.recv_bytes())
                answered = waiting[pipe].popleft()
                _ask_first(pipe, waiting[pipe])
                for level, text in lines:
                    log.log(level, "%s", text)
                yield Message(to_record(reply), reply_to=answered)
        except (EOFError, ConnectionError):
            raise RunError(
                "A process that simulates sites was killed, perhaps for want of memory. With "
                "OMP_NUM_THREADS=1, sites take turns and need less."
            ) from None


def _index(message: Message) -> int:
    return message.metadata.dst_node_id - FIRST_NODE_ID


def _ask_first(pipe: Connection, messages: deque[Message]) -> None:
    if messages:
        pipe.send_bytes(msgpack.packb([_index(messages[0]), from_record(messages[0].content)]))


@contextmanager
def grid_for(node_configs: NodeConfigs, settings: Settings) -> Iterator[LocalGrid]:
    """Share the cores that PyTorch may use among the sites.

    Forked workers need no imports and no copy of the data. CUDA does not survive a fork, so beside
    a GPU the sites take turns.
    """
    cores = torch.get_num_threads()
    count = min(cores, len(node_configs))
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if count == 1 or torch.cuda.device_count() or not can_fork:
        yield LocalGrid([{**config, "cores": cores} for config in node_configs])
        return
    _preload(node_configs, settings)
    configs = [{**config, "cores": cores // count} for config in node_configs]
    pipes, workers = [], []
    try:
        for _ in range(count):
            ours, theirs = multiprocessing.Pipe()
            worker = multiprocessing.get_context("fork").Process(
                None, _work, args=(theirs, configs)
            )
            worker.start()
            theirs.close()
            pipes.append(ours)
            workers.append(worker)
        yield ForkedGrid(configs, pipes)
    finally:
        for worker in workers:
            worker.kill()  # a site's files are whole at any moment
            worker.join()


def _preload(node_configs: NodeConfigs, settings: Settings) -> None:
    """Load once what every worker of every run would load for itself, which takes seconds."""
    for module in (f"client_app.{settings.task}.job", *LATE_IMPORTS[settings.task]):
        import_module(module)
    if "source" not in node_configs[0]:
        with suppress(TrellisError):  # the site will report it
            benchmarks.load_site(settings, 0, len(node_configs))


def _work(pipe: Connection, configs: NodeConfigs) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # OpenMP would wait for the forking thread's team, which a fork does not copy.
    threading.Thread(target=_serve, args=(pipe, configs), daemon=True).start()
    if parent := multiprocessing.parent_process():
        parent.join()


def _serve(pipe: Connection, configs: NodeConfigs) -> None:
    """Answer requests. What sites log goes back with the reply, to the caller's own handlers."""
    log.handlers, log.propagate = [kept := BufferingHandler(sys.maxsize)], False
    try:
        while True:
            index, request = msgpack.unpackb(pipe.recv_bytes())
            reply = handle(request, configs[index])
            lines = [(record.levelno, logging.Formatter().format(record)) for record in kept.buffer]
            kept.flush()
            pipe.send_bytes(msgpack.packb([reply, lines]))
    finally:
        os._exit(1)
