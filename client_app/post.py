"""Turn mail into a job's inbox, and its outbox into a reply."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from pydantic import BaseModel

from client_app.job import Inbox, Outbox
from client_app.neighbor_sums import NeighborSums, Transit
from fedcore.arrays import Arrays
from fedcore.errors import OutOfRangeError, RunError
from fedcore.messages import Reply, Request
from fedcore.secure.fixed_point import open_average, open_reals, seal_reals, seal_share
from fedcore.secure.sums import Vault


class Post(Protocol):
    def receive(self, request: Request) -> Inbox: ...
    def send(self, outbox: Outbox, request: Request) -> Reply: ...
    def state(self) -> tuple[Arrays, dict[str, Any]]: ...
    def restore(self, arrays: Arrays, facts: dict[str, Any]) -> None: ...


class _Awaited(BaseModel):
    """How to read the sums that this site has added to."""

    addend_shape: tuple[int, ...] = ()
    addend_step: float = 1
    transit: Transit | None = None
    warned_of_pair: bool = False


class SealedPost:
    """Everything that is added leaves as fixed-point integers under the run's key."""

    def __init__(
        self, vault: Vault, neighbor_sums: NeighborSums | None, warn: Callable[[str], None]
    ) -> None:
        self.vault = vault
        self.neighbor_sums = neighbor_sums
        self.warn = warn
        self.awaited = _Awaited()

    def receive(self, request: Request) -> Inbox:
        mail, awaited = request.mail, self.awaited
        if _is_among_few(request) and not awaited.warned_of_pair:
            awaited.warned_of_pair = True
            self.warn("A sum is over two sites at most, so another can work out their updates.")
        weights = total = neighbors = None
        if mail.average:
            weights = open_average(self.vault, mail.average.total, mail.average.shares)
        if mail.total:
            flat = open_reals(self.vault, mail.total, awaited.addend_step)
            total = flat.reshape(awaited.addend_shape)
        if mail.rows is not None:
            sums, transit = self._under_way()
            neighbors = sums.finish(transit, mail.rows)
        group = request.group_size, request.share
        return Inbox(request.round, request.wants_embedding, weights, total, neighbors, *group)

    def send(self, outbox: Outbox, request: Request) -> Reply:
        reply = _report(outbox)
        if outbox.embedding is not None and request.wants_embedding:
            reply.embedding = outbox.embedding.tolist()
        if outbox.weights is not None and request.share > 0:
            reply.weights = seal_share(self.vault, outbox.weights, request.share)
        if outbox.addend is not None:
            values, limit, step = outbox.addend
            self.awaited.addend_shape, self.awaited.addend_step = values.shape, step
            reply.addend = seal_reals(
                self.vault, values.ravel(), limit=limit, step=step, terms=request.group_size
            )
        if outbox.neighbors is not None and self.neighbor_sums:
            self.awaited.transit, reply.rows = self.neighbor_sums.begin(outbox.neighbors)
            reply.parts = self.neighbor_sums.parts(self.awaited.transit)
        return reply

    def next_part(self, request: Request) -> Reply:
        sums, transit = self._under_way()
        rows = sums.carry_on(transit, request.part, request.mail.rows or b"")
        return Reply(rows=rows, parts=sums.parts(transit))

    def state(self) -> tuple[Arrays, dict[str, Any]]:
        return {}, self.awaited.model_dump()

    def restore(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.awaited = _Awaited.model_validate(facts)

    def _under_way(self) -> tuple[NeighborSums, Transit]:
        if not (self.neighbor_sums and self.awaited.transit):
            raise RunError("A neighbor sum arrived that this site has not added to.")
        return self.neighbor_sums, self.awaited.transit


class OwnPost:
    """For `strategy=alone`: a site is its own group, and only its metrics leave."""

    def __init__(self) -> None:
        self.held: Arrays = {}

    def receive(self, request: Request) -> Inbox:
        if request.deliver_best and "best" in self.held:
            self.held["weights"] = self.held.pop("best")
            del self.held["best_score"]
        total = self.held.pop("total", None)
        return Inbox(request.round, weights=self.held.get("weights"), total=total)

    def send(self, outbox: Outbox, request: Request) -> Reply:
        evaluated = self.held.pop("weights", None)
        score = outbox.metrics.get(str(request.select_by))
        if evaluated is not None and score and score.value >= self.held.get("best_score", -np.inf):
            self.held |= {"best": evaluated, "best_score": np.array(score.value)}
        if outbox.weights is not None:
            self.held["weights"] = outbox.weights.copy()
        if outbox.addend is not None:
            self.held["total"] = outbox.addend.values.astype(np.float64)
        return _report(outbox)

    def state(self) -> tuple[Arrays, dict[str, Any]]:
        return self.held, {}

    def restore(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.held = arrays


def _is_among_few(request: Request) -> bool:
    """Whether some site can take its own term from a sum, and be left with one other's."""
    mail = request.mail
    others_missed = mail.average is not None and mail.average.terms <= 2 < request.group_size
    return (
        request.group_size == 2 or others_missed or (bool(mail.scale) and request.schema_peers == 2)
    )


def _report(outbox: Outbox) -> Reply:
    figures = {name: measure.value for name, measure in outbox.metrics.items()}
    for name, value in (figures | {"embedding": outbox.embedding}).items():
        if value is not None and not np.isfinite(value).all():
            raise OutOfRangeError(f"This site's {name} is not finite.")
    return Reply(metrics=outbox.metrics, counts=outbox.counts)
