"""One site in one run."""

import logging
from collections.abc import Mapping
from typing import Any

from client_app.agreement import Agreement
from client_app.job import Setup
from client_app.neighbor_sums import NeighborSums
from client_app.post import OwnPost, Post, SealedPost
from client_app.shelf import Shelf
from client_app.site_log import site_logger
from client_app.source import has_own_data, is_simulated, open_source, results_folder
from client_app.training import Training
from fedcore.data.forms import GraphPart
from fedcore.device import choose_device
from fedcore.messages import CLOSE, Hello, Opening, Reply, Request
from fedcore.settings import Settings


class Site:
    """Holds a site's data, and answers the coordinator's requests."""

    def __init__(self, run: str, settings: Settings, node_config: Mapping[str, Any]) -> None:
        self.settings = settings
        self.source = open_source(settings, node_config)
        self.name = self.source.name
        self.partitions = node_config.get("num-partitions")
        device = node_config.get("device") or self.source.device or settings.device
        self.device = choose_device(device, slot=node_config.get("partition-id", 0))
        self.folder = results_folder(run, self.name, settings, node_config)

        real = not is_simulated(node_config)
        self.shelf = Shelf(self.folder, durable=real)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # its log may quote its data
        # Simulated sites share a console with the coordinator, so they keep most to their files.
        own = has_own_data(settings, node_config)
        console = logging.INFO if real else logging.WARNING if own else logging.ERROR
        self.log = site_logger(self.name, self.folder / "site.log", console)
        self.agreement = Agreement(self.source.data, settings, self.shelf, self.log.info)
        self.training: Training | None = None

    def answer(self, request: Request) -> Reply:
        reply = self._dispatch(request)
        reply.site = self.name
        return reply

    def _dispatch(self, request: Request) -> Reply:
        if request.step == Opening.HELLO:
            return self._hello(request)
        if request.step in list(Opening):
            opening: Reply = getattr(self.agreement, request.step)(request)
            return opening
        if "closed" in self.shelf:  # the coordinator stopped before it counted our last reply
            return Reply.unpack(self.shelf.get_bytes("closed"))
        reply = self._step(request)
        if request.step == CLOSE:
            self.shelf.put_bytes("closed", reply.pack())
            self.shelf.discard("", keep={"closed"})
            self.log.info("The results are in %s", self.folder)
        return reply

    def _hello(self, request: Request) -> Reply:
        hello = Hello(counts=self.source.data.counts(), partitions=self.partitions)
        if request.serial == 0:
            self.log.info("Joining run %s on %s.", request.run, self.device)
            for notice in self.source.notices:
                self.log.info("%s", notice)
            hello.public_key = self.agreement.public_key()
        elif request.fingerprint and "closed" not in self.shelf:
            self.agreement.check_key(request.fingerprint)
        return Reply(hello=hello)

    def _step(self, request: Request) -> Reply:
        # A step that fails half-way leaves nothing in memory, so the next starts from the disk.
        training, self.training = self.training, None
        if training is None or training.serial != request.after:
            training = Training(self._setup(request), self._post(request), request.after)
        reply = training.answer(request)
        self.training = training
        return reply

    def _setup(self, request: Request) -> Setup[Any]:
        data: Any = self.source.data
        schema = self.agreement.schema(request.mail)
        return Setup(
            name=self.name,
            data=data,
            schema=schema,
            features=schema.encode(data.features),
            schema_peers=request.schema_peers,
            federation=request.federation,
            settings=self.settings,
            device=self.device,
            folder=self.folder,
            shelf=self.shelf,
            warn=self.log.warning,
        )

    def _post(self, request: Request) -> Post:
        if self.settings.strategy == "alone":
            return OwnPost()
        self.agreement.check_key(str(request.fingerprint))
        data, vault = self.source.data, self.agreement.vault
        sums = None
        if isinstance(data, GraphPart) and self.settings.neighbors != "none":
            sums = NeighborSums(data, self.settings, self.shelf, vault)
        return SealedPost(vault, sums, self.log.warning)
