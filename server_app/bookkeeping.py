"""Keep a run's accounts: the rows of metrics.jsonl, the traffic by phase, and the summary."""

import platform
from collections import Counter
from importlib import metadata
from typing import Any, Literal

from fedcore.measures import combine
from fedcore.messages import CLOSE, Reply
from fedcore.settings import Settings
from fedcore.version import code_version
from server_app import round_log
from server_app.exchange import Exchange
from server_app.run_folder import RunFolder
from server_app.state import RunState, Traffic

SUMMARY_VERSION = 1
LIBRARIES = ("flwr", "torch", "torch-geometric", "scikit-learn", "tenseal")
OPENING, ROUNDS, NEIGHBOR_SUMS = "open", "rounds", "neighbor sums"


class Bookkeeper:
    def __init__(self, folder: RunFolder, settings: Settings, state: RunState) -> None:
        self.folder = folder
        self.settings = settings
        self.state = state
        self.table = round_log.RoundTable(settings)
        self.last_round: int = max((row["round"] for row in folder.history()), default=0)
        self.versions = {"trellis": code_version(), "python": platform.python_version()}
        self.versions |= {name: metadata.version(name) for name in LIBRARIES}

    def account(
        self,
        exchange: Exchange,
        replies: dict[str, Reply],
        metrics: dict[str, float],
        grouping: dict[str, Any],
        seconds: float,
    ) -> dict[str, Any] | None:
        """Enter and log an exchange. Return its row of metrics.jsonl, if it is a round."""
        state, step = self.state, exchange.step
        spent = Traffic(
            exchanges=1, seconds=seconds, bytes_up=exchange.bytes_up, bytes_down=exchange.bytes_down
        )
        self.spend(_phase_of(exchange), spent)
        if exchange.rows:
            state.neighbor_bytes += exchange.row_bytes
            state.neighbor_seconds += seconds
        counts: Counter[str] = Counter()
        for reply in replies.values():
            counts.update(reply.counts)
        state.counts |= counts
        by_site = {site: combine([reply.metrics]) for site, reply in replies.items()}
        if step.name == CLOSE:
            state.metrics, state.site_metrics = metrics, by_site

        if not step.round or state.part:
            self.table.log_step(exchange, metrics, spent, counts)
            return None
        self.last_round = step.round
        row = {
            "round": step.round,
            "seconds": round(seconds, 4),
            "sites": len(replies),
            **metrics,
            "clusters": exchange.groups,
            **grouping,
            "bytes_up": exchange.bytes_up,
            "bytes_down": exchange.bytes_down,
            "missing": [site for site in state.members if site not in replies],
            "by_site": by_site,
        }
        if embeddings := {s: reply.embedding for s, reply in replies.items() if reply.embedding}:
            row["embeddings"] = {s: [round(x, 5) for x in each] for s, each in embeddings.items()}
        self.table.log_round(row, counts)
        return row

    def spend(self, phase: str, spent: Traffic) -> None:
        total = self.state.traffic.setdefault(phase, Traffic())
        for name, amount in spent:
            setattr(total, name, getattr(total, name) + amount)

    def commit(self, row: dict[str, Any] | None = None) -> None:
        self.folder.commit(self.state, row)
        self.folder.write_json(self.folder.progress, self.summary("running"))

    def summary(
        self, status: Literal["running", "failed", "completed"], error: str | None = None
    ) -> dict[str, Any]:
        """Return the content of summary.json, and of progress.json until the run completes."""
        state, phases = self.state, self.state.traffic
        each_its_own = (self.settings.task, self.settings.strategy) == ("nodes", "alone")
        return {
            "format": SUMMARY_VERSION,
            "run": state.run,
            "status": status,
            "error": error,
            "metrics": state.metrics | {"by_site": state.site_metrics},
            "counts": state.counts,
            "rounds": self.last_round,
            "delivered_round": None if each_its_own else state.delivered_round or self.last_round,
            **{key: sum(getattr(each, key) for each in phases.values()) for key, _ in Traffic()},
            "neighbor_bytes": state.neighbor_bytes,
            "neighbor_seconds": state.neighbor_seconds,
            "phases": {phase: spent.model_dump() for phase, spent in phases.items()},
            "sites": {site: member.counts for site, member in state.members.items()},
            "totals": state.totals(),
            "left": state.left,
            "key_fingerprint": state.fingerprint,
            "settings": self.settings.model_dump(),
            "versions": self.versions,
        }


def _phase_of(exchange: Exchange) -> str:
    if exchange.rows:
        return NEIGHBOR_SUMS
    if exchange.is_opening:
        return OPENING
    return ROUNDS if exchange.step.round else exchange.step.name.replace("_", " ")
