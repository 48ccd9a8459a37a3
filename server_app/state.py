"""All that the coordinator knows about a run. It holds no model, no data and no key."""

from collections import Counter

from fedcore.measures import Measure
from fedcore.messages import NewKey, Packed, Result, Total
from fedcore.secure.identity import Credential


class Member(Packed):
    """A site that takes part."""

    counts: dict[str, int]
    after: int = 0  # the last exchange in which its reply was counted
    closed: bool = False  # whether it has its model
    metrics: dict[str, Measure] = {}  # of that model
    delivered_round: int | None = None


class Delivery(Packed):
    """A total, kept once however many sites still have to get it. An exchange may have none."""

    serial: int
    number: int  # of the step
    totals: dict[str, Total]
    to: list[str]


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
    # Until all sites have the key.
    new_key: NewKey | None = None
    credentials: dict[str, Credential] = {}
    # The members, once neighbor sums are planned. Routes give places in this list, not names, so
    # its order is random and no site learns it.
    destinations: list[str] = []

    serial: int = 1  # of the next exchange
    deliveries: list[Delivery] = []
    clusters: str | None = None  # the state of the cluster-adaptive strategy, as JSON

    traffic: dict[str, Traffic] = {}  # by phase
    neighbor_bytes: int = 0
    released: dict[str, int] = {}  # how often each release has left a site
    counts: dict[str, int] = {}  # what sites have counted, such as flagged graphs
    history_bytes: int = 0  # how much of metrics.jsonl this state accounts for

    @property
    def working(self) -> list[str]:
        return [site for site, member in self.members.items() if not member.closed]

    def totals(self) -> dict[str, int]:
        """Add up the members' counts."""
        totals: Counter[str] = Counter()
        for member in self.members.values():
            totals.update(member.counts)
        return dict(totals)

    def post(self, to: list[str], number: int, totals: dict[str, Total]) -> None:
        self.deliveries.append(Delivery(serial=self.serial, number=number, totals=totals, to=to))

    def results_for(self, site: str) -> list[Result]:
        results: dict[int, Result] = {}
        for each in self.deliveries:
            if site in each.to:
                results.setdefault(each.serial, Result(number=each.number)).totals |= each.totals
        return list(results.values())

    def withdraw(self, sites: list[str], release: str | None = None) -> None:
        """Drop all that waits for `sites`, or their totals of one release."""
        gone = set(sites)
        for delivery in self.deliveries:
            if release is None or release in delivery.totals:
                delivery.to = [site for site in delivery.to if site not in gone]
        self.deliveries = [delivery for delivery in self.deliveries if delivery.to]
