"""Keep a run's accounts: the rows of metrics.jsonl, the traffic by phase, and the summary."""

import platform
from collections import Counter
from collections.abc import Iterable
from importlib import metadata
from typing import Any, Literal

from fedcore.errors import SettingsError
from fedcore.measures import combine
from fedcore.messages import OPEN, Reply, Step
from fedcore.releases import catalogue
from fedcore.settings import Settings
from fedcore.version import code_version
from server_app import round_log
from server_app.exchange import Exchange
from server_app.run_folder import RunFolder
from server_app.state import RunState, Traffic

SUMMARY_VERSION = 1
LIBRARIES = ("flwr", "torch", "torch-geometric", "scikit-learn", "tenseal")
ROUNDS, NEIGHBOR_SUMS = "rounds", "neighbor sums"


class Bookkeeper:
    def __init__(self, folder: RunFolder, settings: Settings, state: RunState) -> None:
        self.folder = folder
        self.settings = settings
        self.state = state
        self.table = round_log.RoundTable(settings)
        self.last_round: int = max((row["round"] for row in folder.history()), default=0)
        self.versions = {"trellis": code_version(), "python": platform.python_version()}
        self.versions |= {name: metadata.version(name) for name in LIBRARIES}

    def adjust(self, **changes: float | None) -> None:
        """Change the settings that are given, for the sites too."""
        given = {key: value for key, value in changes.items() if value is not None}
        settings = Settings.model_validate(self.settings.model_dump(exclude_unset=True) | given)
        if self.state.members and settings.rounds != self.settings.rounds:
            raise SettingsError(f"This run has begun, with {self.settings.rounds} rounds.")
        self.settings, self.state.settings = settings, settings.model_dump_json()

    def enter(
        self, exchange: Exchange, step: Step, about_groups: dict[str, Any], seconds: float
    ) -> None:
        """Log an exchange, and commit it."""
        state, replies = self.state, dict(sorted(exchange.replies.items()))
        spent = Traffic(
            exchanges=1, seconds=seconds, bytes_up=exchange.bytes_up, bytes_down=exchange.bytes_down
        )
        phase = NEIGHBOR_SUMS if exchange.routed else ROUNDS if step.round else step.name
        self.spend(phase, spent, replies.values())
        if exchange.routed:  # these totals go out with the next exchange
            posted = (each.totals for each in state.deliveries if each.serial + 1 == state.serial)
            state.neighbor_bytes += sum(
                len(t.content) for totals in posted for t in totals.values()
            )
            state.neighbor_bytes += exchange.bytes_up
        counts: Counter[str] = Counter()
        for reply in replies.values():
            counts.update(reply.counts)
        state.counts |= {what: state.counts.get(what, 0) + n for what, n in counts.items()}
        missing = [site for site in state.working if site not in replies]
        row = {
            "round": step.round,
            "seconds": round(seconds, 4),
            "sites": len(replies),
            **combine(reply.metrics for reply in replies.values()),
            "clusters": exchange.groups,
            **about_groups,
            "bytes_up": exchange.bytes_up,
            "bytes_down": exchange.bytes_down,
            "missing": missing,
            "by_site": {site: combine([reply.metrics]) for site, reply in replies.items()},
        }
        if embeddings := {s: reply.embedding for s, reply in replies.items() if reply.embedding}:
            row["embeddings"] = {s: [round(x, 5) for x in each] for s, each in embeddings.items()}
        if step.name != OPEN:
            self.table.log(str(step.round or step.name), row, counts)
        # A round that is done again keeps its first row.
        is_new = step.round > self.last_round
        self.last_round = max(self.last_round, step.round)
        self.commit(row if is_new else None)

    def spend(self, phase: str, spent: Traffic, replies: Iterable[Reply]) -> None:
        total = self.state.traffic.get(phase, Traffic()).model_dump()
        self.state.traffic[phase] = Traffic(**{key: total[key] + amount for key, amount in spent})
        sent = Counter(name for reply in replies for name in reply.releases())
        self.state.released = dict(sent + Counter(self.state.released))

    def commit(self, row: dict[str, Any] | None = None) -> None:
        self.folder.commit(self.state, row)
        self.folder.write_json(self.folder.progress, self.summary("running"))

    def summary(
        self, status: Literal["running", "stopped", "failed", "completed"], error: str | None = None
    ) -> dict[str, Any]:
        """Return the content of summary.json, and of progress.json until the run completes."""
        state, settings = self.state, self.settings
        phases = {phase: spent.model_dump() for phase, spent in state.traffic.items()}
        closed = {site: member for site, member in state.members.items() if member.closed}
        by_site = {site: combine([member.metrics]) for site, member in closed.items()}
        rounds = {member.delivered_round or self.last_round for member in closed.values()}
        noised = any(catalogue()[name].sensitivity for name in state.released)
        without_model = state.working if status == "completed" else []
        return {
            "format": SUMMARY_VERSION,
            "run": state.run,
            "status": status,
            "error": error,
            "metrics": combine(each.metrics for each in closed.values()) | {"by_site": by_site},
            "counts": state.counts,
            "rounds": self.last_round,
            "delivered_round": None if len(rounds) > 1 else max(rounds, default=self.last_round),
            **{key: sum(each[key] for each in phases.values()) for key, _ in Traffic()},
            "neighbor_bytes": state.neighbor_bytes,
            "neighbor_seconds": state.traffic.get(NEIGHBOR_SUMS, Traffic()).seconds,
            "phases": phases,
            "epsilon": settings.epsilon and settings.epsilon * noised,
            "releases": {
                name: {"to": each.reader(settings), "shows": each.shows, "times": times}
                for name, each in catalogue(settings).items()
                if (times := state.released.get(name))
            },
            "sites": {
                s: each.counts for s, each in state.members.items() if s not in without_model
            },
            "totals": state.totals(),
            "left": state.left + without_model,
            "key_fingerprint": state.fingerprint,
            "settings": settings.model_dump(),
            "versions": self.versions,
        }
