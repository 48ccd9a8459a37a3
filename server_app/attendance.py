"""Whom an exchange waits for, how many it needs, and what becomes of those who miss it."""

import math
from collections import Counter

from fedcore.errors import RunError, SchemaError
from fedcore.log import log
from fedcore.settings import Settings
from server_app.clock import Wait
from server_app.exchange import Exchange
from server_app.handshake import Handshake
from server_app.wording import explain, list_names


class Attendance:
    """The first reply says what kind of step this is. Until then, all sites are waited for."""

    def __init__(self, exchange: Exchange, handshake: Handshake, settings: Settings) -> None:
        self.exchange = exchange
        self.state = exchange.state
        self.handshake = handshake
        self.settings = settings
        self.wait = Wait("The next step", settings.deadline, handshake.books.folder.waiting)

    @property
    def missing(self) -> list[str]:
        answered = self.exchange.replies.keys() | self.exchange.failures.keys()
        return [site for site in self.state.working if site not in answered]

    @property
    def kind(self) -> str | None:
        return self.exchange.step.kind if self.exchange.step else None

    @property
    def needed(self) -> int:
        state = self.state
        if self.kind == "once" and state.destinations:  # routes and bounds hold for all or none
            return len(state.members)
        quorum = math.ceil(self.settings.quorum * (len(state.members) + len(state.left)) - 1e-9)
        return min(quorum, len(state.members)) - (len(state.members) - len(state.working))

    def show_progress(self) -> None:
        if step := self.exchange.step:
            self.wait.what = step.title
        self.wait.show_progress(self.missing)

    def is_settled(self) -> bool:
        """Whether there is no more to wait for."""
        exchange, handshake = self.exchange, self.handshake
        for site in handshake.refused.keys() & self.missing:
            exchange.failures[site] = handshake.refused[site]
        self.show_progress()
        replied, missing = len(exchange.replies), self.missing
        if self.wait.is_over or replied + len(missing) < self.needed:
            return True
        if self.kind != "learning":
            return not missing
        # A learner does not wait for a site that was seen to go, but does for one not yet heard.
        expected = [s for s in missing if s in handshake.roster.nodes or s not in handshake.seen]
        return not expected and replied >= self.needed

    def check(self) -> None:
        """Name the sites that failed or stayed away, and stop unless enough are left."""
        state, exchange, what = self.state, self.exchange, self.wait.what
        self.handshake.roster.stop_waiting()
        self.handshake.seen |= state.members.keys()
        problems = [explain(*failed, self.settings) for failed in sorted(exchange.failures.items())]
        if self.missing and len(state.working) - len(problems) >= self.needed:
            problems.append(f"No reply from {list_names(self.missing)}. Check that it is running.")
        if len(exchange.replies) < self.needed:
            enough = f"{what} needs {self.needed} of {len(state.working)} sites."
            raise RunError("\n".join([enough, *problems[:10]]))
        for problem in problems:
            log.warning("%s: %s", what, problem)
        self._compare_schemas()
        for site in sorted(set(state.working) - exchange.replies.keys()):
            if self.kind == "once":  # unlike a learner's step, it cannot be caught up on
                log.warning("%s takes no further part in this run.", site)
                del state.members[site]
                state.left.append(site)
                state.withdraw([site])
            elif self.kind != "learning":
                log.warning("%s has no model yet. Once it is back, --resume delivers it.", site)

    def _compare_schemas(self) -> None:
        schemas = {site: r.schema_id for site, r in self.exchange.replies.items() if r.schema_id}
        usual = [schema for schema, _ in Counter(schemas.values()).most_common(1)]
        odd = [site for site, schema in schemas.items() if schema not in usual]
        if odd and self.settings.task == "nodes":
            raise SchemaError(
                f"The feature columns of {list_names(odd)} differ from those of "
                f"{list_names(schemas.keys() - odd)}. Each site's own log says how. Make them the "
                "same, or ignore the others in site.yaml, and run again into a new folder."
            )
        if odd:
            self.handshake.roster.say_once(
                f"Columns  differ at {list_names(odd)}, so each site keeps its own input and "
                "output layers",
                log.info,
            )
