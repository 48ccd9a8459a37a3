"""Loss and metrics by round, overall and for each site."""

import numpy as np
from markupsafe import Markup

from fedcore.pages.charts import Axis, Chart
from fedcore.pages.style import SERIES
from fedcore.pages.templates import legend, render
from server_app.report.metrics import ALERT_METRICS, METRICS
from server_app.report.record import Record
from server_app.round_log import columns_for

SHARES = METRICS | ALERT_METRICS
WIDTH, HEIGHT = 1030, 200
# A smaller range than this would blow up a metric's noise into a story.
LEAST_RANGE = 0.05

_LEARNING = """<section id="learning">
<h2>Learning</h2>
<p>In each round a site measures the model that it received, and then trains on from it.
{{ remark }}</p>
<div class="columns">
{% for title, chart in charts.items() %}<div><h3>{{ title }}</h3>{{ chart }}</div>{% endfor %}
</div>
{{ legend }}
</section>"""


def learning(record: Record) -> Markup:
    measured = {name: value for row in record.history for name, value in row.items()}
    names = [name for name in columns_for(record.settings.task, measured) if name in measured]
    if not names:
        return Markup()
    few = len(record.sites) <= len(SERIES)
    colors = {site: SERIES[i] if few else "quiet" for i, site in enumerate(record.sites)}
    charts = {}
    for name in names:
        title = SHARES[name].title if name in SHARES else "Training loss"
        chart = _chart(record, name, colors, WIDTH // len(names))
        charts[title] = chart.svg(f"{title} by round")
    sites = list(colors.items()) if few else [("one site; point at a line for its name", "quiet")]
    return render(
        _LEARNING,
        charts=charts,
        legend=legend([("all sites", "ink"), *sites]),
        remark=_remark(record),
    )


def _remark(record: Record) -> str:
    """Say why the curves need not end at the delivered figures."""
    settings = record.settings
    if settings.task == "anomaly":
        return "It measures on a sample of its graphs." if settings.detector.watched_graphs else ""
    if settings.is_blended:
        return "These curves are the network's, before it is blended with the other models."
    return ""


def _chart(record: Record, name: str, colors: dict[str, str], width: int) -> Chart:
    rows, rounds = record.history, record.rounds
    overall = [row.get(name, np.nan) for row in rows]
    by_site = [[row["by_site"].get(site, {}).get(name, np.nan) for row in rows] for site in colors]
    low, high = np.nanmin([overall, *by_site]), np.nanmax([overall, *by_site])
    if name in SHARES:
        low = max(min(low, high - LEAST_RANGE), 0)
    x = Axis.between(1, max(rounds[-1], 2), whole=True)
    chart = Chart(x, Axis.between(low, high), (width, HEIGHT), "round")
    for (site, color), values in zip(colors.items(), by_site, strict=True):
        chart.line(rounds, values, color, site)
    chart.line(rounds, overall, "ink", "all sites")
    # A round's average is measured in the round after it.
    delivered = record.summary["delivered_round"]
    if record.is_completed and delivered and delivered < rounds[-1]:
        chart.rule(delivered + 1, f"delivered: the result of round {delivered}")
    return chart
