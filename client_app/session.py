"""One site in one run: it drives the job from request to request."""

import logging
from collections.abc import Coroutine, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from client_app.accountant import Accountant
from client_app.checkpoints import Checkpoints
from client_app.federation import Federation
from client_app.job import Outcome, Site, open_job
from client_app.keyring import Keyring
from client_app.site_log import site_logger
from client_app.source import frozen_model, has_own_data, is_simulated, open_source, results_folder
from fedcore.data.rare import without_rare_values
from fedcore.device import CORES, choose_device, default_threads
from fedcore.errors import PolicyError
from fedcore.learner import Update
from fedcore.measures import Measure, Measures, over_enough, save_figures
from fedcore.messages import Hello, Reply, Request
from fedcore.migration import set_aside
from fedcore.releases import agreeing, catalogue
from fedcore.secure.sums import Vault
from fedcore.seeds import derive_seed
from fedcore.settings import Settings
from fedcore.storage import naming_a_full_disk

RunningJob = tuple[Coroutine[Reply, None, Reply], Federation]


class Session:
    """Holds a site's data, and answers the coordinator's requests."""

    def __init__(self, run: str, settings: Settings, node_config: Mapping[str, Any]) -> None:
        self.settings = settings
        self.source = open_source(settings, node_config)
        self.name = self.source.name
        self.partitions = node_config.get("num-partitions")
        device = node_config.get("device") or self.source.device or settings.device
        self.device = choose_device(device, slot=node_config.get("partition-id", 0))
        cores = node_config.get("cores", CORES)
        self.threads = settings.threads or default_threads(self.source.data.counts(), cores)
        self.folder = results_folder(run, self.name, settings, node_config)
        self.frozen = frozen_model(self.name, settings, node_config)  # read only to rescore
        self.source.require_consent(settings, self.folder)

        if real := not is_simulated(node_config):
            self.source.require_own_network(settings)
        self.checkpoints = Checkpoints(self.folder, durable=real)
        with naming_a_full_disk(self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # its log quotes its data
        # Simulated sites share a console with the coordinator, so they keep most to their files.
        own = has_own_data(settings, node_config)
        self.is_public = not own
        console = logging.INFO if real else logging.WARNING if own else logging.ERROR
        self.log = site_logger(self.name, self.folder / "site.log", console)
        peers = self.source.policy.peers if self.source.policy else {}
        kit = node_config.get("kit")
        self.keyring = Keyring(self.name, self.checkpoints, kit, peers, self.log.info)
        self._running: RunningJob | None = None

    def adopt(self, settings: Settings) -> bool:
        """Take settings that differ in `neighbors` alone, which is settled after the hello."""
        if settings != self.settings.model_copy(update={"neighbors": settings.neighbors}):
            return False
        if settings != self.settings:
            self.source.require_consent(settings, self.folder)
            self.settings, self._running = settings, None
        return True

    def answer(self, request: Request) -> Reply:
        """Return the reply, unless it holds anything that the catalogue does not list."""
        answers = {"hello": self._hello, "key": self._make_key, "step": self._step}
        with naming_a_full_disk(self.folder):
            if request.kind == "hello":
                self.checkpoints.prepare(self.source.data)
            reply = answers[request.kind](request)
        if unlisted := reply.releases() - catalogue(self.settings).keys():
            raise PolicyError(f"These settings have no release {', '.join(sorted(unlisted))}.")
        reply.site = self.name
        return reply

    def _hello(self, request: Request) -> Reply:
        counts = {} if self.settings.epsilon else self.source.data.counts()
        hello = Hello(counts=counts, partitions=self.partitions)
        if request.serial == 0:
            if self.checkpoints.are_outdated():
                kept = set_aside(self.folder, ["model", "*.csv", "report.html", "checkpoint"])
                self.log.info("The files of an earlier release are kept in %s.", kept)
            self.log.info("Joining run %s on %s.", request.run, self.device)
            for notice in self.source.notices:
                self.log.info("%s", notice)
            hello.credential = self.keyring.credential(request.run)
            hello.allows_scores = not (policy := self.source.policy) or "scores" in policy.allow
        elif "closed" not in self.checkpoints:
            if "checksum" in self.checkpoints:
                self.checkpoints.require_same_data(self.name, self.source.data)
            if request.fingerprint:
                self.keyring.run_key(request)
        return Reply(hello=hello)

    def _make_key(self, request: Request) -> Reply:
        return Reply(run_key=self.keyring.make_run_key(request))

    def _step(self, request: Request) -> Reply:
        if "closed" in self.checkpoints:  # the coordinator stopped before it counted our last reply
            return Reply.unpack(self.checkpoints.get_bytes("closed"))
        # A step that fails half-way leaves nothing in memory, so the next starts from the disk.
        running, self._running = self._running, None
        if request.after:  # totals shrink when a site leaves, and a job must not see them change
            request.federation = self._first_totals(request.federation)
        if not running or running[1].request.serial != request.after:
            running = self._start(request)
        job, federation = running
        federation.request = request
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        torch.set_num_threads(self.threads)
        try:
            with _thread_pools().limit(limits=self.threads):
                reply = job.send(None)
            self._running = running
        except StopIteration as end:
            reply = end.value
            self.checkpoints.put_bytes("closed", reply.pack())
            self.checkpoints.discard("", keep={"closed"})
            self.log.info("The results are in %s", self.folder)
        return reply

    def _first_totals(self, totals: dict[str, int]) -> dict[str, int]:
        if "totals" not in self.checkpoints:
            self.checkpoints.put("totals", {name: np.array(n) for name, n in totals.items()})
        return {name: int(n) for name, n in self.checkpoints.get("totals").items()}

    def _start(self, request: Request) -> RunningJob:
        self.checkpoints.require_same_data(self.name, self.source.data)
        settings, vault, accountant = self.settings, None, None
        if agreeing(settings):
            vault = Vault(self.keyring.run_key(request), self.settings.encrypt)
        seed = derive_seed(self.settings.seed, self.name)
        if settings.epsilon:
            accountant = Accountant(settings, self.checkpoints, self.source.ledger)
        federation = Federation(
            request, vault, self.checkpoints, seed, self.log.warning, self._shareable, accountant
        )
        return self._job(federation), federation

    def _shareable(self, figures: Measures) -> dict[str, Measure]:
        """Under epsilon they come from a model without noise, and so cannot be given a bound."""
        if self.settings.epsilon and not self.is_public:
            return {}
        return over_enough(figures) if self.source.policy else dict(figures)

    async def _job(self, federation: Federation) -> Reply:
        data: Any = self.source.data
        settings = self.settings
        shared = without_rare_values(data) if federation.vault else data
        place = self.device, self.folder, self.log.warning
        if settings.rescore_id:
            from client_app.rescoring import load_schema, rescore

            site = Site(self.name, data, shared, settings, *place, load_schema(self.frozen), 1)
            return self._close(federation, await rescore(site, federation, self.frozen))
        schema, peers = await open_job(shared, settings, federation, self.log.info)
        if settings.epsilon:
            shared, settings = data, settings.at_home()
        site = Site(self.name, data, shared, settings, *place, schema.held_by(data), peers)
        if federation.accountant and not federation.vault:
            federation.leave(data.counts())
        if self.settings.task == "anomaly":
            from client_app.anomaly.job import detect

            outcome = await detect(site, federation)
        else:
            from client_app.nodes.job import classify

            outcome = await classify(site, federation)
        return self._close(federation, outcome)

    def _close(self, federation: Federation, outcome: Outcome) -> Reply:
        save_figures(self.folder, outcome.metrics)
        return federation.last_reply(Update({}, outcome.metrics), outcome.delivered_round)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
