"""The papers' strategies. They differ in who is summed with whom, and know no task's steps.

Whether sums are plain or CKKS is up to the sites' `encrypt`: the coordinator adds either kind.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from fedcore.errors import SettingsError
from fedcore.measures import combine
from fedcore.records import from_record
from fedcore.releases import EMBEDDING, catalogue
from server_app import round_log
from server_app.attendance import Attendance
from server_app.bookkeeping import Bookkeeper
from server_app.exchange import Exchange
from server_app.handshake import Handshake
from server_app.roster import read_reply


class SecureAggregation(Strategy):
    """GFL-SAR's strategy: one sum over all sites, which the coordinator cannot read."""

    exchange: Exchange
    attendance: Attendance
    handshake: Handshake

    def __init__(self, books: Bookkeeper, flower_run_id: int) -> None:
        self.books = books
        self.state = books.state
        self.flower_run_id = flower_run_id

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord | None = None,
        num_rounds: int | None = None,
        timeout: float | None = None,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:
        """Exchange with the sites until they have their models, and commit after each exchange.

        `num_rounds` and `timeout` replace the settings `rounds` and `deadline`. The coordinator
        holds no model, so the result has metrics alone, and the other arguments are refused.
        """
        if initial_arrays or train_config or evaluate_config or evaluate_fn:
            raise SettingsError(
                "The coordinator holds no model, and sites read the run's settings. Leave out "
                "initial_arrays, train_config, evaluate_config and evaluate_fn."
            )
        self.books.adjust(rounds=num_rounds, deadline=timeout)
        self.handshake = Handshake(grid, self.flower_run_id, self.books)
        self.handshake.open_run()
        self.summary()
        self.prepare()
        result, last = Result(), False
        while self.state.working and not last:
            last = self._run_exchange(grid, result)
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """Address the open exchange to the connected sites that have not been asked yet."""
        roster, request = self.handshake.roster, self.handshake.request("step")
        idle = roster.nodes.keys() - roster.awaited()
        messages = [
            roster.message(roster.nodes[site], self.exchange.fill(request, site))
            for site in self.attendance.missing
            if site in idle
        ]
        self.exchange.bytes_down += sum(len(from_record(each.content)) for each in messages)
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[None, MetricRecord]:
        """Add replies to the open exchange, one by one, and return its metrics so far."""
        for message in replies:
            self.exchange.bytes_up += len(from_record(message.content))
            site = str(self.handshake.roster.site_at(message.metadata.src_node_id))
            self.exchange.add(site, read_reply(message))
            self.attendance.show_progress()
        reports = (reply.metrics for _, reply in sorted(self.exchange.replies.items()))
        return None, MetricRecord(dict(combine(reports)))

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """Sites evaluate the average that they receive, so no second exchange is needed."""
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None

    def summary(self) -> None:
        round_log.log_header(self.books.settings, self.state)

    def prepare(self) -> None:
        """Set up what depends on the run's members."""

    def groups(self) -> tuple[list[list[str]], bool]:
        """Return who is summed with whom, and whether their embeddings are wanted."""
        return [list(self.state.members)], False

    def end_round(self) -> dict[str, Any]:
        """Decide the next round's groups. Return what this round's row says about them."""
        return {}

    def _run_exchange(self, grid: Grid, result: Result) -> bool:
        """Ask, add, check who came, and commit. Return whether that was the job's last step."""
        state, settings, roster = self.state, self.books.settings, self.handshake.roster
        self.exchange = exchange = Exchange(state, catalogue(settings), *self.groups())
        self.attendance = attendance = Attendance(exchange, self.handshake, settings)
        round = self.books.last_round + 1
        while True:
            self.handshake.look_for_absent()
            roster.send(self.configure_train(round, ArrayRecord(), ConfigRecord(), grid))
            _, metrics = self.aggregate_train(round, roster.receive())
            if attendance.is_settled():
                break
            attendance.wait.pause()
        attendance.check()
        if not (step := exchange.step):
            return True  # the others have their models

        state.withdraw(list(exchange.replies))
        for site, reply in exchange.replies.items():
            member = state.members[site]
            member.after = state.serial
            if reply.step and reply.step.kind == "last":
                member.closed, member.metrics = True, reply.metrics
                member.delivered_round = reply.step.delivered_round
        state.new_key, state.credentials = None, {}  # a site that has missed them has left
        if state.fingerprint and step.kind != "last":
            exchange.post_totals(step.number)
        about_groups = self.end_round() if step.round else {}
        if step.round:
            result.train_metrics_clientapp[step.round] = metrics
        state.serial += 1
        self.books.enter(exchange, step, about_groups, attendance.wait.seconds)
        return step.kind == "last"


class ClusterAdaptive(SecureAggregation):
    """FedCIGAR's strategy (Section 3.3): one sum for each cluster of sites that are alike."""

    def prepare(self) -> None:
        from fedcore.clustering.window import ClusterWindow  # scikit-learn is slow to import

        settings = self.books.settings
        if self.state.clusters:
            self.window = ClusterWindow.model_validate_json(self.state.clusters)
        else:
            keys = settings.clusters.model_dump(by_alias=False, exclude={"embedding"})
            self.window = ClusterWindow.start(self.state.members, seed=settings.seed, **keys)

    def groups(self) -> tuple[list[list[str]], bool]:
        clusters = defaultdict(list)
        for site in self.state.members:
            clusters[self.window.assignment[site]].append(site)
        wanted = self.window.wants_embeddings and EMBEDDING.used(self.books.settings)
        return list(clusters.values()), wanted

    def end_round(self) -> dict[str, Any]:
        phase = "update" if self.window.wants_embeddings else "silent"
        replies = sorted(self.exchange.replies.items())
        self.window.advance({site: np.array(r.embedding) for site, r in replies if r.embedding})
        self.state.clusters = self.window.model_dump_json()
        return {"phase": phase}


class Alone(SecureAggregation):
    """The baseline that shares nothing."""

    def groups(self) -> tuple[list[list[str]], bool]:
        return [[site] for site in self.state.members], False


# FedProx and FedStar differ from FedAvg only in what a site does: its loss, and what it sends.
STRATEGIES = dict.fromkeys(["fedavg", "fedprox", "fedstar"], SecureAggregation)
STRATEGIES |= {"cluster": ClusterAdaptive, "alone": Alone}
