"""One exchange with the sites: what each is asked, and the sums that their replies make."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable

from fedcore.errors import TrellisError
from fedcore.messages import NEXT_PART, Average, Failure, Opening, Reply, Request
from fedcore.secure.routing import RoutedSum
from fedcore.secure.sums import RunningSum
from server_app.phases.step import Step
from server_app.state import RunState

# Dividing by less would magnify the rounding into noise, so sites then keep their own weights.
SMALLEST_SHARES = 0.002


class Exchange:
    """Adds replies as they arrive, and keeps of each only what the coordinator can read."""

    def __init__(
        self, state: RunState, step: Step, groups: list[list[str]], wants_embeddings: bool
    ) -> None:
        self.state = state
        self.step = step
        self.groups = groups
        self.wants_embeddings = wants_embeddings
        self.group_of = {site: index for index, group in enumerate(groups) for site in group}
        self.shares = {site: share for group in groups for site, share in self._shares(group)}
        self.federation = state.totals() | {"sites": len(state.members)}
        self.schemas = Counter(self._schema_of(site) for site in state.members)

        self.replies: dict[str, Reply] = {}
        self.failures: dict[str, Failure] = {}
        self.sums: dict[Hashable, RunningSum] = {}
        self.terms: dict[Hashable, list[str]] = defaultdict(list)
        self.rows: RoutedSum | None = None
        self.bytes_up = self.bytes_down = self.row_bytes = 0

    def fill(self, request: Request, site: str) -> Request:
        """Complete the request for one site."""
        state, step = self.state, self.step
        return request.model_copy(
            update={
                "step": NEXT_PART if state.part else step.name,
                "position": state.position,
                "round": step.round,
                "part": state.part,
                "serial": state.serial,
                "after": state.members[site].after,
                "fingerprint": state.fingerprint,
                "federation": self.federation,
                "schema_peers": self.schemas[self._schema_of(site)],
                "group_size": len(self.groups[self.group_of[site]]),
                "share": self.shares[site],
                "wants_embedding": self.wants_embeddings,
                "select_by": step.select_by,
                "deliver_best": step.deliver_best,
                "mail": state.mail_for(site),
            }
        )

    def add(self, site: str, reply: Reply) -> None:
        if reply.failure:
            self.failures[site] = reply.failure
            return
        try:
            self._add_terms(site, reply)
        except TrellisError as error:
            self.failures[site] = Failure(kind=type(error).__name__)
            return
        reply.scale = reply.weights = reply.addend = reply.rows = None
        self.replies[site] = reply

    def post_sums(self) -> None:
        """Leave each finished sum for the sites that are owed it."""
        state = self.state
        for key, running in self.sums.items():
            senders = sorted(self.terms[key])
            match key:
                case ("weights", int(group)):
                    self._post_average(self.groups[group], senders, running.total())
                case ("addend", _):
                    state.post(senders, total=running.total())
                case ("scale", _):
                    state.post(senders, scale=running.total())
        if self.rows:
            for site in state.members:
                total = self.rows.total_for(site)
                self.row_bytes += len(total)
                state.post([site], rows=total)

    def _post_average(self, group: list[str], senders: list[str], total: bytes) -> None:
        shares = math.fsum(self.shares[site] for site in senders)
        if shares >= SMALLEST_SHARES:
            average = Average(total=total, shares=shares, terms=len(senders))
            self.state.post(group, average=average)
            if self.step.round:
                self.state.latest = average

    def _add_terms(self, site: str, reply: Reply) -> None:
        fingerprint, group = str(self.state.fingerprint), self.group_of[site]
        schema = reply.agreed.fingerprint if reply.agreed else self._schema_of(site)
        terms = {
            ("weights", group): reply.weights,
            ("addend", group): reply.addend,
            ("scale", schema): reply.scale,
        }
        for key, term in terms.items():
            if term is not None:
                running = self.sums.get(key) or RunningSum(fingerprint)
                running.add(term)
                self.sums[key] = running
                self.terms[key].append(site)
        if reply.rows is not None:
            self.rows = self.rows or RoutedSum(fingerprint, self.state.destinations)
            self.rows.add(site, reply.rows)
            self.row_bytes += len(reply.rows)

    def _shares(self, group: list[str]) -> list[tuple[str, float]]:
        """The weights of Eq. 14 of GFL-SAR, which FedCIGAR applies within a cluster."""
        sizes = [self.state.members[site].counts.get("train", 0) for site in group]
        total = max(sum(sizes), 1)
        return [(site, size / total) for site, size in zip(group, sizes, strict=True)]

    def _schema_of(self, site: str) -> str | None:
        agreed = self.state.members[site].agreed
        return agreed.fingerprint if agreed else None

    @property
    def is_opening(self) -> bool:
        return self.step.name in list(Opening)
