"""What the operator reads: a header, one aligned line an exchange, and a closing summary."""

from collections.abc import Mapping
from typing import Any

from fedcore.consent import consents_needed
from fedcore.log import log
from fedcore.releases import agreeing, left_out
from fedcore.settings import Settings
from fedcore.version import RELEASE
from server_app.state import RunState
from server_app.wording import format_bytes, list_names

COLUMNS = {"anomaly": ("loss", "auc", "f1"), "nodes": ("loss", "val_accuracy", "accuracy")}
HEADLINES = ("auc", "f1", "accuracy", "val_accuracy", "average_precision")
# With a class to alert on, accuracy says little.
ALERT_COLUMNS = ("loss", "val_average_precision", "average_precision")
ALERT_HEADLINES = ("average_precision", "average_precision_alone", "recall", "false_alarms", "auc")


def columns_for(task: str, figures: Mapping[str, Any]) -> tuple[str, ...]:
    return ALERT_COLUMNS if is_alerting(figures) else COLUMNS[task]


def alert_headlines(figures: Mapping[str, Any]) -> tuple[str, ...]:
    """Sites without test nodes report on their validation nodes."""
    prefix = "" if figures.keys() & set(ALERT_HEADLINES) else "val_"
    return tuple(prefix + name for name in ALERT_HEADLINES)


def is_alerting(figures: Mapping[str, Any]) -> bool:
    """Whether these are figures of a positive class of nodes, which only the sites know of."""
    in_round = "average_precision" in figures and "round" in figures
    ranked = in_round or bool(
        {"recall", "false_alarms", "val_average_precision", "val_recall"} & figures.keys()
    )
    return ranked and bool({"accuracy", "val_accuracy"} & figures.keys())


def log_start(settings: Settings, run: str) -> None:
    verb = "resuming" if settings.resume else "starting"
    log.info("Trellis %s, %s a run in %s", RELEASE, verb, settings.out)
    if settings.site_names:
        log.info("Run      %s, which also names its folder at each real site", run)


def log_header(settings: Settings, state: RunState) -> None:
    totals = state.totals()
    held = "graphs" if settings.task == "anomaly" else "nodes"
    option = (
        f"profile={settings.profile}" if held == "graphs" else f"neighbors={settings.neighbors}"
    )
    chosen = settings.task, settings.strategy, option, settings.rounds, settings.seed
    if settings.rescore_id:
        log.info(
            "Task     %s, with the frozen models of run %s", settings.task, settings.rescore_id
        )
    else:
        log.info("Task     %s, strategy=%s, %s, %d rounds, seed %d", *chosen)
    log.info("Sites    %s", list_names(state.members))
    if totals:
        training = "" if settings.rescore_id else f", of which {totals['train']:,} train"
        log.info("Data     %s", f"{totals[held]:,} {held}{training}")
    sums = "CKKS-encrypted sums" if settings.encrypt else "sums in the clear"
    beyond = ", ".join(consents_needed(settings))
    privacy = f"{sums}; also discloses: {beyond}" if beyond else sums
    log.info("Privacy  %s", privacy if agreeing(settings) else "nothing is shared")
    if settings.epsilon:
        log.info("Epsilon  %g, at delta %g", settings.epsilon, settings.delta)
        log.info(
            "         Without a private form, and so left out: %s", ", ".join(left_out(settings))
        )
        log.info("         Each site has its own figures, in metrics.json")


def headlines(metrics: Mapping[str, Any]) -> str:
    names = alert_headlines(metrics) if is_alerting(metrics) else HEADLINES
    figures = ", ".join(f"{name} {metrics[name]:.3f}" for name in names if name in metrics)
    return figures or "no test figures"


def log_outcome(summary: Mapping[str, Any]) -> None:
    log.info("")
    for phase, spent in [*summary["phases"].items(), ("total", summary)]:
        exchanges = f"{spent['exchanges']} exchange{'s' if spent['exchanges'] > 1 else ' '}"
        up, down = format_bytes(spent["bytes_up"]), format_bytes(spent["bytes_down"])
        log.info("%-14s %13s %9s up %9s down %7.1f s", phase, exchanges, up, down, spent["seconds"])
    log.info("")
    round = summary["delivered_round"]
    models = {None: "each site's best model", 0: "the models"}.get(
        round, f"the models of round {round}"
    )
    done = "Rescored" if summary["settings"].get("rescore-id") else f"Delivered {models}"
    log.info("%s: %s", done, headlines(summary["metrics"]))
    if summary["left"]:
        log.warning("No model was delivered to %s.", list_names(summary["left"]))
    report = " (open report.html)" if summary["settings"]["pages"] else ""
    log.info("Results are in %s%s", summary["settings"]["out"], report)


class RoundTable:
    def __init__(self, settings: Settings) -> None:
        self.metrics: tuple[str, ...] = COLUMNS[settings.task]
        self.clustered = settings.strategy == "cluster"
        self.headed = False

    def log(self, name: str, row: Mapping[str, Any], counts: Mapping[str, int]) -> None:
        if self.metrics != ALERT_COLUMNS and is_alerting(row):
            self.metrics, self.headed = ALERT_COLUMNS, False
        if not self.headed:
            self.headed = True
            log.info("")
            self._line("round", "sites", list(self.metrics), "clusters", "up", "down", "seconds")
        sites = f"{row['sites']}/{row['sites'] + len(row['missing'])}"
        figures = [f"{row[key]:.4f}" if key in row else "-" for key in self.metrics]
        clusters = f"{len(row['clusters'])} {row['phase']}" if "phase" in row else ""
        up, down = format_bytes(row["bytes_up"]), format_bytes(row["bytes_down"])
        self._line(name, sites, figures, clusters, up, down, f"{row['seconds']:.2f}")
        for what, count in counts.items():
            if count:
                log.info("%14s  %s %s", "", f"{count:,}", what)

    def _line(self, name: str, sites: str, figures: list[str], clusters: str, *costs: str) -> None:
        cells = [name.rjust(14), sites.rjust(7)]
        cells += [f.rjust(max(7, len(m))) for f, m in zip(figures, self.metrics, strict=True)]
        cells += [clusters.rjust(9)] if self.clustered else []
        log.info("%s", "  ".join(cells + [cost.rjust(8) for cost in costs]))
