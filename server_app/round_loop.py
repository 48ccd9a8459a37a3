"""The one round loop: a task's steps, exchanged with the sites under a grouping."""

import math
from collections.abc import Iterable

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from fedcore.errors import RunError
from fedcore.log import log
from fedcore.measures import combine
from fedcore.messages import CLOSE, Opening
from fedcore.records import from_record
from server_app import opening, round_log
from server_app.bookkeeping import Bookkeeper
from server_app.clock import Wait
from server_app.exchange import Exchange
from server_app.groupings import Everyone
from server_app.phases.plan import plan
from server_app.phases.step import Step
from server_app.reception import Reception
from server_app.roster import read_reply
from server_app.state import Best
from server_app.wording import explain, list_names


class RoundLoop(Strategy):
    """Flower's global arrays stay empty here, because the coordinator holds no model."""

    exchange: Exchange
    wait: Wait

    def __init__(self, reception: Reception, books: Bookkeeper, grouping: Everyone) -> None:
        self.reception = reception
        self.roster = reception.roster
        self.settings = reception.settings
        self.state = reception.state
        self.books = books
        self.grouping = grouping
        self.steps = plan(self.settings)

    def start(self, grid: Grid, *_: object, **__: object) -> Result:
        """Carry out the rest of the run's plan, and commit after every exchange."""
        self.summary()
        while self.state.position < len(self.steps):
            step = self.steps[self.state.position]
            if step.name == Opening.MOMENTS and not self.state.deliveries:
                self.state.position += 1  # no site has a numeric column to scale
                continue
            self._begin(step)
            self._collect(grid)
            self._check_attendance()
            self._settle()
        return Result()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """Address the open exchange to the connected sites that have not been asked yet."""
        exchange, awaited = self.exchange, self.roster.awaited()
        idle = self.roster.nodes.keys() - awaited
        sites = [site for site in self._missing() if site in idle]
        if exchange.step.name == Opening.KEY:  # one site at a time, until one has made it
            sites = [] if awaited else sites[:1]
        request = self.reception.request(exchange.step.name)
        messages = [
            self.roster.message(self.roster.nodes[site], exchange.fill(request, site))
            for site in sites
        ]
        exchange.bytes_down += sum(len(from_record(message.content)) for message in messages)
        return messages

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[None, None]:
        """Add the replies that have arrived to the open exchange, one by one."""
        for message in replies:
            self.exchange.bytes_up += len(from_record(message.content))
            site = str(self.roster.site_at(message.metadata.src_node_id))
            self.exchange.add(site, read_reply(message))
            self.wait.show_progress(self._missing())
        return None, None

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """Sites evaluate the average that they receive, so no second exchange is needed."""
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        return MetricRecord()

    def summary(self) -> None:
        round_log.log_header(self.settings, self.state)

    def _begin(self, step: Step) -> None:
        state = self.state
        if step.name == Opening.KEY:
            opening.ask_for_key(state)
        if step.deliver_best and state.best and not state.part:
            state.post(list(state.members), average=state.best.average)
            state.delivered_round, state.latest, state.best = state.best.round, None, None
        groups = self.grouping.groups(list(state.members))
        wants_embeddings = bool(step.round) and self.grouping.wants_embeddings
        self.exchange = Exchange(state, step, groups, wants_embeddings)
        self.wait = Wait(round_log.title(step), self.settings.deadline)

    def _collect(self, grid: Grid) -> None:
        round = self.exchange.step.round
        while True:
            self.reception.look_for_absent()
            self.roster.send(self.configure_train(round, ArrayRecord(), ConfigRecord(), grid))
            self.aggregate_train(round, self.roster.receive())
            for site in self.reception.refused.keys() & self._missing():
                self.exchange.failures[site] = self.reception.refused[site]
            if self._is_complete() or self.wait.is_over:
                self.roster.stop_waiting()
                self.reception.seen |= self.state.members.keys()
                return
            self.wait.show_progress(self._missing())
            self.wait.pause()

    def _is_complete(self) -> bool:
        exchange, missing = self.exchange, self._missing()
        if len(exchange.replies) + len(missing) < self._needed():
            return True  # too many have failed, and waiting cannot mend that
        if exchange.step.name == Opening.KEY:
            return bool(exchange.replies)
        if not exchange.step.round:
            return not missing
        # A round does not wait for a site that was seen to go, but does for one not yet heard from.
        expected = [s for s in missing if s in self.roster.nodes or s not in self.reception.seen]
        return not expected and len(exchange.replies) >= self._needed()

    def _missing(self) -> list[str]:
        answered = self.exchange.replies.keys() | self.exchange.failures.keys()
        return [site for site in self.state.members if site not in answered]

    def _needed(self) -> int:
        step, members = self.exchange.step, len(self.state.members)
        if step.name == Opening.KEY:
            return 1
        # No site can leave between planning the routes and the last sum that goes by them.
        to_come = any(later.needs_everyone for later in self.steps[self.state.position :])
        if step.needs_everyone or (self.state.destinations and to_come and not step.round):
            return members
        quorum = math.ceil(self.settings.quorum * (members + len(self.state.left)) - 1e-9)
        return min(quorum, members)

    def _check_attendance(self) -> None:
        """Name the sites that failed or stayed away, and stop unless enough are left."""
        exchange, what = self.exchange, self.wait.what
        problems = [explain(*failed, self.settings) for failed in sorted(exchange.failures.items())]
        hopeless = len(self.state.members) - len(problems) < self._needed()
        made_key = exchange.step.name == Opening.KEY and exchange.replies
        if (missing := self._missing()) and not hopeless and not made_key:
            problems.append(f"No reply from {list_names(missing)}. Check that it is running.")
        if len(exchange.replies) < self._needed():
            enough = f"{what} needs {self._needed()} of {len(self.state.members)} sites."
            raise RunError("\n".join([enough, *problems[:10]]))
        for problem in problems:
            log.warning("%s: %s", what, problem)
        if not exchange.step.round and exchange.step.name != Opening.KEY:
            self._dismiss(sorted(self.state.members.keys() - exchange.replies.keys()))

    def _dismiss(self, sites: list[str]) -> None:
        """Go on without sites that missed a step which, unlike a round, does not come again."""
        for site in sites:
            del self.state.members[site]
            self.state.left.append(site)
            if self.exchange.step.name == CLOSE:
                log.warning("%s has no model yet. Once it is back, --resume delivers it.", site)
            else:
                log.warning("%s takes no further part in this run.", site)
        self.state.collected(sites)

    def _settle(self) -> None:
        """Turn the replies into the next exchange's state, and commit it."""
        state, exchange, step = self.state, self.exchange, self.exchange.step
        replies = dict(sorted(exchange.replies.items()))
        metrics = combine(reply.metrics for reply in replies.values())
        score = metrics.get(str(step.select_by))
        if state.latest and score is not None and (not state.best or score >= state.best.score):
            state.best = Best(score=score, round=self.books.last_round, average=state.latest)

        state.collected(list(replies))
        exchange.post_sums()
        if exchange.is_opening:
            opening.settle(step.name, replies, state, self.settings)
        else:
            for site in replies:
                state.members[site].after = state.serial

        grouping = self.grouping.describe()
        if step.round and not state.part:
            self.grouping.advance({s: r.embedding for s, r in replies.items() if r.embedding})
            state.grouping = self.grouping.state()
        row = self.books.account(exchange, replies, metrics, grouping, self.wait.seconds)

        parts = max(reply.parts for reply in replies.values())
        state.serial += 1
        state.part = state.part + 1 if state.part + 1 < parts else 0
        state.position += state.part == 0
        # A close that some site missed stays uncommitted, so that resuming repeats it.
        if step.name != CLOSE or len(replies) == len(exchange.group_of):
            self.books.commit(row)
