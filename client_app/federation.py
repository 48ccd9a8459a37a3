"""The other sites, as a job sees them: `fit` a learner with them, or `sum` something.

Each call is one numbered step. Its outcome is saved, so after a restart the job simply runs again,
and finished steps return at once.
"""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from types import coroutine
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np
import torch

from client_app.accountant import Accountant
from client_app.checkpoints import Checkpoints
from fedcore.arrays import Arrays, FloatArray, IntArray, under
from fedcore.errors import OutOfRangeError, PolicyError, RunError
from fedcore.learner import Group, Learner, Update
from fedcore.measures import Measure, Measures
from fedcore.messages import Reply, Request, Result, Step, Term, Total
from fedcore.releases import Release, Route, catalogue
from fedcore.secure.fixed_point import open_average, open_reals, seal_reals, seal_share
from fedcore.secure.sums import Vault
from fedcore.seeds import derive_seed

if TYPE_CHECKING:
    from client_app.edges import CrossEdges

Fitted = TypeVar("Fitted", bound=Learner)
Totals = dict[str, Total]


@coroutine
def _send(reply: Reply) -> Generator[Reply, None, None]:
    """Suspend the job until the request that follows this reply, if it is counted."""
    yield reply


@dataclass
class Federation:
    """Without a `vault` the site is alone: its own terms are the totals, and none is sent."""

    request: Request  # the one being answered
    vault: Vault | None
    checkpoints: Checkpoints
    seed: int
    warn: Callable[[str], None]
    shareable: Callable[[Measures], dict[str, Measure]] = dict  # picks the figures to send
    accountant: Accountant | None = None  # under `epsilon`

    def __post_init__(self) -> None:
        self.learned: Arrays = {}  # by all learners so far
        self.counts: dict[str, int] = {}  # for the coordinator's log, with the next reply
        self.schema_id: str | None = None  # with the next reply, and with any sum by schema
        self.edges: CrossEdges  # for `nodes`
        self.class_holders: Counter[str] = Counter()  # how many sites have labels of each class
        self._number = 0
        self._warned = False

    async def fit(self, learner: Fitted, *others: Learner) -> Fitted:
        """Fit a learner. Any `others` take their steps after it, in the same exchanges."""
        learners: list[Learner] = [learner, *others]
        finished = self._begin()
        if finished in self.checkpoints:
            self._restore(finished, learners)
            self.counts = {}
        else:
            if (interrupted := self._after(self.request.after)) in self.checkpoints:
                self._restore(interrupted, learners)
            while active := [each for each in learners if not each.done]:
                if result := self._collect():
                    self._absorb(active, result)
                else:
                    await self._step(active, learners)
            self._save(finished, learners)
        for each in learners:
            self.learned |= each.learned()
        return learner

    async def sum(
        self, release: Release, values: FloatArray | IntArray, name: str | None = None
    ) -> FloatArray:
        """Return the total of `values` over the site's group."""
        if not self.vault:
            return values.astype(np.float64)
        if self.accountant:
            raise PolicyError(f"Under epsilon, only a learner can send {release.name}.")
        opened = await self.once(
            name or release.name,
            lambda: {release.name: self._seal(release, values)},
            lambda totals: {"total": self._open(release, totals[release.name])},
            "learning" if release.missable else "once",
        )
        return opened["total"]

    async def once(
        self,
        name: str,
        seal: Callable[[], dict[str, Term]],
        read: Callable[[Totals], Arrays],
        kind: Literal["once", "learning"] = "once",
    ) -> Arrays:
        """Take a step of one exchange: `seal` the terms, and keep what is `read` of the totals."""
        if (finished := self._begin()) in self.checkpoints:
            self.counts = {}
            return self.checkpoints.get(finished)
        while not (result := self._collect()):
            step = Step(number=self._number, name=name, kind=kind)
            await _send(
                Reply(step=step, terms=seal(), counts=self.counts, schema_id=self.schema_id)
            )
        self.checkpoints.put(finished, opened := read(result.totals))
        return opened

    def leave(self, counts: dict[str, int]) -> None:
        """Do the rest of the job alone, with these `counts`, and send nothing until it ends."""
        own = {"federation": counts | {"sites": 1}, "group": Group(), "results": []}
        self.request, self.vault = self.request.model_copy(update=own), None

    def last_reply(self, update: Update, delivered_round: int | None) -> Reply:
        if self.accountant:
            self.counts, delivered_round = {}, None
        step = Step(number=0, name="close", kind="last", delivered_round=delivered_round)
        withholds = self.shareable(update.metrics).keys() != update.metrics.keys()
        if withholds and not self.accountant:
            self.counts |= {"of the sites withheld figures over too few examples": 1}
        return self._reply(step, update)

    async def _step(self, active: list[Learner], learners: list[Learner]) -> None:
        seed = derive_seed(self.seed, active[0].name, active[0].steps)
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)
        update = _merged([each.step(self.request.group) for each in active])
        if not self.vault:
            for each in active:
                each.advance({release: np.array(term) for release, term in update.terms.items()})
            if not update.round or self.accountant:
                return
        step = Step(number=self._number, name=active[0].name, kind="learning", round=update.round)
        if self.accountant and self.vault:
            when, sites = f"{self._number}-{active[0].steps}", self.request.group.size
            noised = {r: self.accountant.noised(r, t, when, sites) for r, t in update.terms.items()}
            update = Update(noised)
        reply = self._reply(step, update)
        # Beside the committed state, since this reply may never be counted.
        self._save(newest := self._after(self.request.serial), learners)
        self.checkpoints.discard("after-", {newest, self._after(self.request.after)})
        await _send(reply)

    def _absorb(self, active: list[Learner], result: Result) -> None:
        named = [(catalogue()[name], total) for name, total in result.totals.items()]
        totals = {release: self._open(release, total) for release, total in named}
        for each in active:
            each.advance(totals)

    def _reply(self, step: Step, update: Update) -> Reply:
        figures = {name: measure.value for name, measure in update.metrics.items()}
        for name, value in (figures | {"embedding": update.embedding}).items():
            if value is not None and not np.isfinite(value).all():
                raise OutOfRangeError(f"This site's {name} is not finite.")
        terms = update.terms if self.vault else {}
        return Reply(
            step=step,
            terms={release.name: self._seal(release, values) for release, values in terms.items()},
            metrics=self.shareable(update.metrics),
            counts=self.counts,
            schema_id=self.schema_id,
            embedding=None if update.embedding is None else update.embedding.tolist(),
        )

    @property
    def shared_vault(self) -> Vault:
        if not self.vault:
            raise RunError("A site that is alone has no key.")
        return self.vault

    def _seal(self, release: Release, values: FloatArray | IntArray) -> Term:
        vault, group = self.shared_vault, self.request.group
        if release.route == Route.MEAN:
            content = seal_share(vault, np.asarray(values, np.float32).ravel(), group.share)
        else:
            terms = self.request.federation["sites"] if release.route == Route.SCALE else group.size
            limit = release.limit or 0
            content = seal_reals(vault, values, limit=limit, step=release.step, terms=terms)
        return Term(content=content, shape=values.shape, step=release.step)

    def _open(self, release: Release, total: Total) -> FloatArray:
        is_mean = release.route == Route.MEAN
        just_one = is_mean and total.terms == 1 < self.request.group.size
        if (total.terms == 2 or just_one) and not self._warned:
            self._warned = True
            self.warn("A sum is over two sites at most, so another can work out their updates.")
        if is_mean:
            return open_average(self.shared_vault, total.content, total.shares).reshape(total.shape)
        return open_reals(self.shared_vault, total.content, total.step).reshape(total.shape)

    def _begin(self) -> str:
        self._number += 1
        return f"step-{self._number}"

    def _after(self, serial: int) -> str:
        return f"after-{serial}-in-{self._number}"

    def _collect(self) -> Result | None:
        """Take this step's next result from the request."""
        results = self.request.results
        while results and results[0].number <= self._number:
            if (result := results.pop(0)).number == self._number:
                self.counts = {}
                return result
        if results:
            raise RunError("This site's checkpoint lacks a step that the others have finished.")
        return None

    def _save(self, name: str, learners: Sequence[Learner]) -> None:
        states = enumerate(each.state_dict() for each in learners)
        self.checkpoints.put(name, {f"{i}.{key}": s[key] for i, s in states for key in s})

    def _restore(self, name: str, learners: Sequence[Learner]) -> None:
        arrays = self.checkpoints.get(name)
        for index, each in enumerate(learners):
            each.load_state_dict(under(f"{index}.", arrays))


def _merged(updates: list[Update]) -> Update:
    return Update(
        {release: term for update in updates for release, term in update.terms.items()},
        {name: measure for update in updates for name, measure in update.metrics.items()},
        max(update.round for update in updates),
        next((update.embedding for update in updates if update.embedding is not None), None),
    )
