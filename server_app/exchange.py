"""One exchange with the sites: what each is asked, and what is made of their replies."""

import math
from collections import defaultdict
from random import SystemRandom
from typing import NamedTuple

import msgpack
import numpy as np
import safetensors.numpy

from fedcore.data.ownership import Part, require_a_shared_edge, require_one_owner
from fedcore.errors import TrellisError
from fedcore.learner import Group
from fedcore.messages import Failure, Reply, Request, Step, Term, Total
from fedcore.releases import Release, Route
from fedcore.secure.errors import DamagedError
from fedcore.secure.routing import Claim, RoutedSum, plan_relays, plan_routes, routes_to_arrays
from fedcore.secure.sums import RunningSum
from server_app.state import RunState

# Dividing by less would magnify the rounding into noise, so such a mean is not handed out.
SMALLEST_SHARES = 0.002
ROUTED = (Route.EDGES, Route.RELAY)


class Sum(NamedTuple):
    running: RunningSum
    layout: Term  # without content
    sites: list[str]


class Exchange:
    """Adds replies as they arrive, and keeps of each only what the coordinator can read."""

    def __init__(
        self, state: RunState, releases: dict[str, Release], groups: list[list[str]], embed: bool
    ) -> None:
        self.state = state
        self.releases = releases
        self.groups = groups
        self.group_of = {site: index for index, group in enumerate(groups) for site in group}
        self.places = {s: place for g in groups for s, place in self._places(g, embed).items()}
        self.federation = state.totals() | {"sites": len(state.members)}

        self.replies: dict[str, Reply] = {}
        self.failures: dict[str, Failure] = {}
        self.first: dict[int, Reply] = {}  # by group: the reply that the others must match
        self.sums: dict[tuple[str, int | str], Sum] = {}  # by release, and group or schema
        self.routed: dict[str, RoutedSum] = {}
        self.kept: dict[str, dict[str, bytes]] = defaultdict(dict)  # terms that are not added
        self.bytes_up = self.bytes_down = 0

    @property
    def step(self) -> Step | None:
        """The step that the replies name. Sites that are alone may close at different times."""
        steps = [reply.step for reply in self.first.values() if reply.step]
        return max(steps, key=lambda step: (step.kind != "last", step.round), default=None)

    def fill(self, request: Request, site: str) -> Request:
        """Complete the request for one site."""
        state, member = self.state, self.state.members[site]
        if state.new_key and not member.after:
            key = state.new_key.model_copy(update={"wrapped": {site: state.new_key.wrapped[site]}})
            request = request.model_copy(update={"new_key": key, "credentials": state.credentials})
        return request.model_copy(
            update={
                "serial": state.serial,
                "after": member.after,
                "fingerprint": state.fingerprint,
                "federation": self.federation,
                "group": self.places[site],
                "results": state.results_for(site),
            }
        )

    def add(self, site: str, reply: Reply) -> None:
        try:
            if not reply.failure:
                self._check(site, reply)
                self._add_terms(site, reply)
        except TrellisError as error:
            reply.failure = Failure(kind=type(error).__name__)
        if reply.failure:
            self.failures[site] = reply.failure
        else:
            self.replies[site] = reply
            self.first.setdefault(self.group_of[site], reply)

    def post_totals(self, number: int) -> None:
        """Leave each total for the sites that are owed it, even if they are away."""
        state = self.state
        state.post(state.working, number, {})
        for (name, among), (running, layout, sites) in self.sums.items():
            release = self.releases[name]
            to = self.groups[among] if isinstance(among, int) else sites
            shares = math.fsum(self.places[site].share for site in sites)
            terms = len(sites)
            if release.route == Route.MEAN:
                terms = sum(self.places[site].share > 0 for site in sites)
            too_light = release.route == Route.MEAN and shares < SMALLEST_SHARES
            if too_light or terms < release.fewest_terms(len(to)):
                continue
            if release.superseding:
                state.withdraw(to, name)
            facts = {"shape": layout.shape, "step": layout.step, "terms": terms, "shares": shares}
            state.post(to, number, {name: Total(content=running.total(), **facts)})
        for name, routed in self.routed.items():
            for site in state.working:
                state.post([site], number, {name: Total(content=routed.total_for(site))})
        for name, contents in self.kept.items():
            if self.releases[name].route == Route.NOTE:
                notes = msgpack.packb(dict(sorted(contents.items())))
                state.post(state.working, number, {name: Total(content=notes)})
            else:
                for site, routes in self._plan_routes(contents).items():
                    state.post([site], number, {name: Total(content=routes)})

    def _check(self, site: str, reply: Reply) -> None:
        first = self.first.get(self.group_of[site], reply)
        if not reply.step or reply.releases() - self.releases.keys():
            raise DamagedError("A reply names no step, or a release that this run does not have.")
        same_step = first.step and first.step.number == reply.step.number
        if not same_step or first.terms.keys() != reply.terms.keys():
            raise DamagedError("A reply is for another step than those of its group.")

    def _add_terms(self, site: str, reply: Reply) -> None:
        """Check all terms before adding any, so that a site is in all sums or in none."""
        fingerprint, checked = str(self.state.fingerprint), []
        terms = {name: term.content for name, term in reply.terms.items()}
        for name, term in reply.terms.items():
            term.content, route = b"", self.releases[name].route
            if route in (Route.SUM, Route.MEAN, Route.SCALE):
                key = name, str(reply.schema_id) if route == Route.SCALE else self.group_of[site]
                total = self.sums.get(key) or Sum(RunningSum(fingerprint), term, [])
                if total.layout != term:
                    raise DamagedError("A term has another shape or step than its sum.")
                checked.append((key, total, total.running.check(terms.pop(name))))
        for name, content in terms.items():
            if self.releases[name].route in ROUTED:
                routed = self.routed.get(name) or RoutedSum(fingerprint, self.state.destinations)
                routed.add(site, content)
                self.routed[name] = routed
            else:
                self.kept[name][site] = content
        for key, total, loaded in checked:
            total.running.include(loaded)
            total.sites.append(site)
            self.sums[key] = total

    def _plan_routes(self, boundaries: dict[str, bytes]) -> dict[str, bytes]:
        self.state.destinations = sites = SystemRandom().sample(list(boundaries), len(boundaries))
        claims = {
            site: Claim(
                *(np.frombuffer(side, np.uint64) for side in msgpack.unpackb(boundaries[site]))
            )
            for site in sites
        }
        parts = {site: Part(far=claim.gives, own=claim.wants) for site, claim in claims.items()}
        require_one_owner(parts)
        require_a_shared_edge(parts)
        plans = [plan_routes(claims)]
        if any(release.route == Route.RELAY for release in self.releases.values()):
            plans.append(plan_relays(claims))
        return {s: safetensors.numpy.save(routes_to_arrays([p[s] for p in plans])) for s in sites}

    def _places(self, group: list[str], embed: bool) -> dict[str, Group]:
        """Shares are the weights of Eq. 14 of GFL-SAR, which FedCIGAR applies within a cluster."""
        sizes = {site: self.state.members[site].counts.get("train", 0) for site in group}
        total = max(sum(sizes.values()), 1)
        return {site: Group(len(group), size / total, embed) for site, size in sizes.items()}
