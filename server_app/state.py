"""All that the coordinator knows about a run. It holds no model, no data and no key."""

from collections import Counter
from typing import Any

from fedcore.messages import Average, Mail, Packed, SchemaSummary


class Member(Packed):
    """A site that takes part."""

    counts: dict[str, int]
    public_key: bytes
    has_key: bool = False
    agreed: SchemaSummary | None = None
    after: int = 0  # the last training step in which its reply was counted


class Delivery(Packed):
    """One field of `Mail`, kept once however many sites still have to get it."""

    field: str
    mail: Mail
    to: list[str]


class Best(Packed):
    """The average that has done best on validation data so far."""

    score: float
    round: int
    average: Average


class Traffic(Packed):
    exchanges: int = 0
    seconds: float = 0
    bytes_up: int = 0
    bytes_down: int = 0


class RunState(Packed):
    run: str
    settings: str  # as JSON
    members: dict[str, Member] = {}
    left: list[str] = []  # sites that missed a step which cannot be made up for
    fingerprint: str | None = None
    # The members, once neighbor sums are planned. Routes give places in this list, not names, so
    # its order is random and no site learns it.
    destinations: list[str] = []

    # The next exchange: its place in the plan, its part of a neighbor sum, and its number.
    position: int = 0
    part: int = 0
    serial: int = 1

    deliveries: list[Delivery] = []
    latest: Average | None = None
    best: Best | None = None
    delivered_round: int | None = None
    grouping: str | None = None  # the grouping's own state, as JSON

    traffic: dict[str, Traffic] = {}  # by phase
    neighbor_bytes: int = 0
    neighbor_seconds: float = 0
    counts: dict[str, int] = {}  # what sites have counted, such as flagged graphs
    metrics: dict[str, float] = {}  # of the delivered models
    site_metrics: dict[str, dict[str, float]] = {}
    history_bytes: int = 0  # how much of metrics.jsonl this state accounts for

    def totals(self) -> dict[str, int]:
        """Add up the members' counts."""
        totals: Counter[str] = Counter()
        for member in self.members.values():
            totals.update(member.counts)
        return dict(totals)

    def post(self, to: list[str], **item: Any) -> None:
        """Leave one field of `Mail` for sites, in place of any that they have not collected."""
        (field,) = item
        self._withdraw(to, field)
        self.deliveries.append(Delivery(field=field, mail=Mail(**item), to=to))

    def mail_for(self, site: str) -> Mail:
        waiting = (delivery for delivery in self.deliveries if site in delivery.to)
        return Mail(**{each.field: getattr(each.mail, each.field) for each in waiting})

    def collected(self, sites: list[str]) -> None:
        self._withdraw(sites, None)

    def _withdraw(self, sites: list[str], field: str | None) -> None:
        gone = set(sites)
        for delivery in self.deliveries:
            if field in (None, delivery.field):
                delivery.to = [site for site in delivery.to if site not in gone]
        self.deliveries = [delivery for delivery in self.deliveries if delivery.to]
