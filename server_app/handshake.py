"""Greet SuperNodes: to gather a run's sites, and to take back those that return."""

from typing import Literal

from flwr.serverapp import Grid

from fedcore.errors import RunError
from fedcore.log import log
from fedcore.messages import OPEN, Failure, Hello, Reply, Request
from fedcore.releases import RUN_KEY
from fedcore.settings.model import MAX_SITES
from fedcore.version import code_version
from server_app.bookkeeping import Bookkeeper
from server_app.clock import Wait
from server_app.roster import Roster, read_reply
from server_app.state import Member, Traffic
from server_app.wording import UNNAMED, explain, list_names

# Where nothing says how many sites there are, those that connect within this time take part.
SETTLE_SECONDS = 10
OTHER_DATA = Failure(
    kind="DataError", detail="Its data is not what the run opened with. Put it back."
)


class Handshake:
    def __init__(self, grid: Grid, run_id: int, books: Bookkeeper) -> None:
        self.books = books
        self.settings = books.settings
        self.state = books.state
        self.roster = Roster(grid, run_id, self._admit)
        self.hellos: dict[str, Hello] = {}
        self.seen: set[str] = set()
        self.refused: dict[str, Failure] = {}  # members that came back, but cannot take part

    def request(self, kind: Literal["hello", "key", "step"]) -> Request:
        """Return a request with what all requests of this run have in common."""
        state = self.state
        return Request(version=code_version(), run=state.run, settings=state.settings, kind=kind)

    def open_run(self) -> None:
        """Gather the sites and relay their key, unless the run has done so before."""
        if self.state.members:
            return
        wait = Wait("Opening", self.settings.deadline, self.books.folder.waiting)
        # A site must be able to say what it allows before it is asked for it.
        self.state.settings = self.settings.without_unasked_scores().model_dump_json()
        self._gather(wait)
        replies = [Reply(hello=hello) for hello in self.hellos.values()]
        self._settle_neighbors()
        if RUN_KEY.used(self.books.settings):
            replies.append(self._ask_for_key())
        self.state.members = {s: Member(counts=h.counts) for s, h in sorted(self.hellos.items())}
        exchanges = 1 + bool(self.state.new_key)
        self.books.spend(OPEN, Traffic(exchanges=exchanges, seconds=wait.seconds), replies)
        self.books.commit()

    def look_for_absent(self) -> None:
        """Greet unknown nodes if a member has none."""
        members = self.state.members
        if members.keys() - self.roster.nodes.keys():
            hello = self.request("hello")
            hello.serial = self.state.serial
            if not self.state.new_key:
                hello.fingerprint = self.state.fingerprint
            self.roster.greet_strangers(hello)

    def _settle_neighbors(self) -> None:
        settings = self.settings
        refusing = [site for site, hello in self.hellos.items() if not hello.allows_scores]
        if (
            refusing
            and not settings.epsilon
            and (modest := settings.without_unasked_scores()) != settings
        ):
            settings = modest
            log.info(
                "Edges    between sites are not used. With `allow: [scores]` in site.yaml at %s, "
                "each node would also learn from its neighbors' class scores at other sites.",
                list_names(refusing),
            )
        self.books.settings, self.state.settings = settings, settings.model_dump_json()

    def _ask_for_key(self) -> Reply:
        """Ask one site after another to make the run's key, and to wrap it for all."""
        request, roster = self.request("key"), self.roster
        credentials = {s: h.credential for s, h in sorted(self.hellos.items()) if h.credential}
        request.credentials = self.state.credentials = credentials
        for site, node in sorted(roster.nodes.items()):
            wait = Wait("The key", self.settings.deadline, self.books.folder.waiting)
            roster.send([roster.message(node, request)])
            while roster.awaited() and not wait.is_over:
                for reply in map(read_reply, roster.receive()):
                    if reply.failure:
                        raise RunError(explain(site, reply.failure, self.settings))
                    if reply.run_key:
                        self.state.new_key = reply.run_key
                        self.state.fingerprint = reply.run_key.fingerprint
                        log.info("Key      %s, made by %s", self.state.fingerprint, site)
                        return reply
                wait.show_progress([site])
                wait.pause()
            roster.stop_waiting()
        raise RunError("No site made the run's key. See their logs.")

    def _gather(self, wait: Wait) -> None:
        while missing := self._missing(wait):
            if wait.is_over:
                raise RunError(
                    f"Waited {wait.seconds:.0f} s for {list_names(missing)}. Start what is "
                    "missing, or raise `deadline`."
                )
            wait.show_progress(missing)
            wait.pause()
            self.roster.greet_strangers(self.request("hello"))
            list(self.roster.receive())
        if len(self.hellos) > MAX_SITES:
            raise RunError(f"There are {len(self.hellos)} sites, and a sum holds {MAX_SITES}.")
        idle = all(hello.counts.get("train") == 0 for hello in self.hellos.values())
        if idle and not self.settings.rescore_id:
            raise RunError("No site has anything to train on. Run `trellis check` on the folders.")

    def _missing(self, wait: Wait) -> list[str]:
        if self.settings.site_names:
            return [site for site in self.settings.site_names if site not in self.hellos]
        partitions = max((hello.partitions or 0 for hello in self.hellos.values()), default=0)
        if expected := partitions or self.settings.sites:
            short = expected - len(self.hellos)
            return [f"{short} of {expected} sites"] if short > 0 else []
        settled = self.hellos and not self.roster.greeted and wait.seconds > SETTLE_SECONDS
        return [] if settled else ["the sites"]

    def _admit(self, node: int, reply: Reply) -> None:
        site = reply.site or UNNAMED
        if self.state.members:
            self._take_back(node, site, reply)
        elif reply.site and self.settings.site_names and site not in self.settings.site_names:
            self.roster.say_once(f"{site} is not one of this run's sites, and is left out.")
        elif reply.failure:
            raise RunError(explain(site, reply.failure, self.settings))
        elif self.roster.nodes.get(site, node) != node:
            raise RunError(f"Two sites are called {site}. Rename one of their folders.")
        elif reply.hello:
            self.hellos[site] = reply.hello
            self._seat(site, node)

    def _take_back(self, node: int, site: str, reply: Reply) -> None:
        member = self.state.members.get(site)
        if reply.failure and not reply.site:
            self.roster.say_once(explain(site, reply.failure, self.settings))
        elif not member:
            self.roster.say_once(f"{site} is not one of this run's sites, and is left out.")
        elif not reply.hello or reply.hello.counts != member.counts:
            self.refused[site] = reply.failure or OTHER_DATA
        else:
            self.refused.pop(site, None)
            if site in self.seen:
                log.info("%s is back.", site)
            self._seat(site, node)

    def _seat(self, site: str, node: int) -> None:
        if site in self.roster.nodes:  # restarted under a new id, before the old one timed out
            self.roster.forget(self.roster.nodes[site])
        self.roster.nodes[site] = node
        self.seen.add(site)
