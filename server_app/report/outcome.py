"""The top of the report: whether the run completed, and what came of it."""

import shlex
from collections.abc import Iterator

from markupsafe import Markup

from fedcore.consent import consents_needed
from fedcore.data.problems import counted
from fedcore.pages.templates import Tile, render, tiles
from server_app.report.metrics import metrics_of
from server_app.report.record import Record
from server_app.round_log import alert_headlines, is_alerting
from server_app.wording import format_bytes

TASKS = {"anomaly": "Anomaly detection", "nodes": "Node classification"}
STATUSES = {
    "completed": ("Completed", "good"),
    "running": ("In progress", "warn"),
    "stopped": ("Stopped", "warn"),
    "failed": ("Failed", "bad"),
}
HEADLINES = ("auc", "f1", "recall", "false_alarms", "accuracy", "val_accuracy")

_OUTCOME = """<header id="outcome">
<p class="eyebrow"><span class="badge {{ color }}">{{ status }}</span> Run {{ summary.run }}</p>
<h1>{{ task }}{% if sites %} at {{ sites | counted("site") }}{% endif %}</h1>
<p>{{ facts | join(" · ") }}</p>
{% if summary.status in ("failed", "stopped") %}
<div class="notice bad"><b>The run stopped {{ when }}.</b>
{% if summary.error %}<pre>{{ summary.error }}</pre>{% endif %}
{% if sites %}<p>To continue it, repeat its command with <code>{{ resume }}</code></p>{% endif %}
</div>
{% elif summary.status == "running" %}
<div class="notice warn"><b>This is the run as it stood {{ when }}.</b>
<p><code>{{ refresh }}</code> brings this page up to date.</p></div>
{% endif %}
{% if summary.left %}
<div class="notice warn"><b>No model was delivered to</b>
{% for site in summary.left %}<bdi>{{ site }}</bdi>{{ "." if loop.last else "," }} {% endfor %}
<p>A site leaves the run when it misses a step that does not come again.</p></div>
{% endif %}
{{ tiles }}
</header>"""


def outcome(record: Record) -> Markup:
    summary, settings = record.summary, record.settings
    status, color = STATUSES[summary["status"]]
    done, folder = summary["rounds"], shlex.quote(str(record.folder))
    return render(
        _OUTCOME,
        summary=summary,
        status=status,
        color=color,
        task=TASKS[settings.task],
        sites=len(record.sites),
        facts=_facts(record),
        when=f"after round {done} of {settings.rounds}" if done else "before its first round",
        resume=f"--out {folder} --resume",
        refresh=f"trellis report {folder}",
        tiles=tiles(_figures(record)),
    )


def _facts(record: Record) -> Iterator[str]:
    summary, settings = record.summary, record.settings
    if totals := summary["totals"]:
        held = "graph" if settings.task == "anomaly" else "node"
        yield counted(totals[f"{held}s"], held)
    rescored = f"scored with the frozen models of run {settings.rescore_id}"
    yield rescored if settings.rescore_id else f"strategy {settings.strategy}"
    if settings.encrypt and settings.strategy != "alone":
        yield "CKKS-encrypted sums"
    if beyond := consents_needed(settings):
        yield f"discloses more than the defaults: {', '.join(beyond.values())}"
    yield from (f"{what}: {count:,}" for what, count in summary["counts"].items() if count)


def _figures(record: Record) -> Iterator[Tile]:
    summary, figures = record.summary, record.figures
    names = alert_headlines(figures) if is_alerting(figures) else HEADLINES
    measured = [name for name in names if name in figures]
    for name in measured:
        title, shape, meaning = metrics_of(record)[name]
        note = meaning if record.is_completed else f"in round {figures.get('round')}"
        yield Tile(title, format(figures[name], shape), note)
    if record.is_completed and not measured:
        yield Tile("Models delivered", str(len(summary["sites"])), "no test labels to measure on")
    if record.is_completed and summary["delivered_round"] not in (None, summary["rounds"]):
        delivered = f"round {summary['delivered_round']}"
        yield Tile("Delivered", delivered, f"the best of {summary['rounds']} in validation")
    yield Tile("Time", format_duration(summary["seconds"]), counted(summary["rounds"], "round"))
    traffic = format_bytes(summary["bytes_up"] + summary["bytes_down"])
    yield Tile("Traffic", traffic, counted(summary["exchanges"], "exchange"))


def format_duration(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds >= 6000 else ("min", 60) if seconds >= 100 else ("s", 1)
    return f"{seconds / size:.1f} {unit}"
