"""A site's page when there is a class to alert on: how good the alerts are, and the top ones."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from scipy.sparse import csr_array

from client_app.pages.drawing import draw
from client_app.pages.heading import heading
from fedcore.arrays import BoolArray, FloatArray
from fedcore.data.forms import GraphPart
from fedcore.layers import adjacency_matrix
from fedcore.measures import Measure
from fedcore.pages.charts import Axis, Chart
from fedcore.pages.style import FAR, HEAT
from fedcore.pages.templates import Tile, legend, render, write_page

MAX_ALERTS, MAX_NEIGHBORS = 24, 20
CURVE_POINTS = 200

_DRIFT = """<div class="notice warn"><b>The data has changed.</b> <bdi>{{ text }}</bdi></div>"""
_CURVE = """<section id="curve">
<h2>Precision and recall</h2>
<p>On this site's {{ tested | shown(",") }} {{ kind }} nodes,
of which {{ positives | shown(",") }} have the class
<bdi>{{ positive }}</bdi>. Each point is one length of the list of alerts.
{% if kind != "test" %}
These nodes also fitted the blend, so the figures are a little high.
{% endif %}
{% if alone %}Alone, the site trained the same models on its own labels and edges.{% endif %}</p>
{{ chart }}{{ legend }}
</section>"""
_ALERTS = """<section id="alerts">
<h2>Top alerts</h2>
{% if cards %}
<p>The {% if flagged > cards | length %}{{ cards | length }} highest of {% endif %}
{% if unseen %}{{ flagged | counted("flagged node") }} whose labels the models did not see.
{% else %}{{ flagged | counted("flagged validation node") }}, since the models saw the label of
every flagged node.{% endif %}
<code>predictions.csv</code> ranks every node. A drawing rings the node,
among up to {{ neighbors }} of its neighbors. The usual range holds 8 in 10
of this site's nodes.</p>
{{ legend }}
<div class="cards">
{% for card in cards %}
<article>
<header>
<h3><small>{{ loop.index }}.</small> <bdi>{{ card.node | shorten(200) }}</bdi></h3>
{% if card.label %}
<span class="badge {{ card.color }}"><bdi>labelled {{ card.label | shorten(24) }}</bdi></span>
{% endif %}
</header>
<p>score <b>{{ card.score | shown(".3f") }}</b> · {{ card.neighbors | counted("neighbor") }},
{{ card.elsewhere | shown(",") }} at other sites</p>
{{ card.svg }}
<ol>{% for reason in card.reasons %}<li><bdi>{{ reason | shorten(300) }}</bdi></li>{% endfor %}</ol>
</article>
{% endfor %}
</div>
{% else %}<p>No node was flagged, other than training nodes.</p>{% endif %}
</section>"""


@dataclass(frozen=True)
class Alerts:
    """A site's results. The arrays have a row for each own node."""

    data: GraphPart
    table: pd.DataFrame  # of predictions.csv
    positive: str
    scores: FloatArray
    tested: BoolArray
    kind: str  # of the nodes that are `tested`: test, or validation
    is_positive: BoolArray
    metrics: Mapping[str, Measure]
    alone: FloatArray | None = None  # the scores that the site would have got by itself
    drift: str = ""

    @cached_property
    def adjacency(self) -> csr_array:
        data = self.data
        return adjacency_matrix(data.edge_index, len(data.node_ids) + len(data.far_names))


def write_alerts_page(folder: Path, name: str, alerts: Alerts) -> Path:
    parts = [heading(f"Alerts for class {alerts.positive}", name, _figures(alerts))]
    if alerts.drift:
        parts.append(render(_DRIFT, text=alerts.drift))
    if "auc" in alerts.metrics:
        parts.append(_curve(alerts))
    return write_page(folder, name, [*parts, _top(alerts)])


def _figures(alerts: Alerts) -> Iterator[Tile]:
    metrics, flagged = alerts.metrics, alerts.table["flagged"]
    if "auc" in metrics:
        joined, chance = (
            metrics["average_precision"].value,
            alerts.is_positive[alerts.tested].mean(),
        )
        yield Tile("Average precision", f"{joined:.1%}", f"{chance:.1%} by chance")
        if alone := metrics.get("average_precision_alone"):
            gain = f"{100 * (joined - alone.value):+.1f} points"
            yield Tile("What joining gained", gain, f"{alone.value:.1%} for this site alone")
    for key, title, kind in (
        ("recall", "Recall", "positive"),
        ("false_alarms", "False alarms", "negative"),
    ):
        if key in metrics:
            share, nodes, _ = metrics[key]
            yield Tile(
                title,
                f"{share:.1%}",
                f"{share * nodes:,.0f} of {nodes:,.0f} {kind} {alerts.kind} nodes",
            )
    yield Tile("Flagged", f"{flagged.sum():,}", f"of {len(flagged):,} nodes")


def _curve(alerts: Alerts) -> Markup:
    from sklearn.metrics import precision_recall_curve

    truth, metrics = alerts.is_positive[alerts.tested], alerts.metrics
    chart = Chart(Axis.between(0, 1), Axis.between(0, 1), (540, 250), "recall")
    chart.label(chart.across(0).item(), 6, "precision", gap=0)
    curves = [
        ("in the federation" if alerts.alone is not None else "precision", "accent", alerts.scores)
    ]
    if alerts.alone is not None:
        curves.insert(0, ("this site alone", "warn", alerts.alone))
    for label, color, scores in curves:
        precision, recall, _ = precision_recall_curve(truth, scores[alerts.tested])
        # Recall falls along the curve, so these are the shortest lists that reach each level.
        points = np.unique(
            np.searchsorted(-recall, -np.linspace(0, 1, CURVE_POINTS)[1:], "right") - 1
        )
        chart.line(recall[points], precision[points], color, label)
    keys = [curve[:2] for curve in reversed(curves)]
    found, wrong = (metrics[key].value * metrics[key].weight for key in ("recall", "false_alarms"))
    if found + wrong:
        tip = f"flagged: {found:,.0f} positives and {wrong:,.0f} negatives"
        chart.dot(metrics["recall"].value, found / (found + wrong), "ink", tip)
        keys.append(("flagged", "ink"))
    return render(
        _CURVE,
        tested=len(truth),
        kind=alerts.kind,
        positives=truth.sum(),
        positive=alerts.positive,
        alone=alerts.alone is not None,
        chart=chart.svg("Precision by recall"),
        legend=legend(keys),
    )


def _top(alerts: Alerts) -> Markup:
    flagged = alerts.table[alerts.table["flagged"]]
    unseen = flagged[~flagged["split"].isin(["train", "val"])]
    # Where every node has a label and none tests, the page would otherwise show no alert.
    rows = unseen if len(unseen) else flagged[flagged["split"] == "val"]
    words = {FAR: "at another site", HEAT[0]: "low score", HEAT[-1]: "highest in the drawing"}
    return render(
        _ALERTS,
        flagged=len(rows),
        unseen=len(unseen),
        cards=list(_cards(alerts, rows.head(MAX_ALERTS))),
        neighbors=MAX_NEIGHBORS,
        legend=legend((words.get(color, ""), color) for color in (FAR, *HEAT)),
    )


def _cards(alerts: Alerts, rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    data, adjacency = alerts.data, alerts.adjacency
    names = np.concatenate([data.node_ids, data.far_names])
    scores = np.pad(alerts.scores, (0, len(data.far_names)))
    places = pd.Index(data.node_ids).get_indexer(rows["node"])
    for node, (_, row) in zip(places, rows.iterrows(), strict=True):
        neighbors = adjacency[[node]].indices
        shown = np.append(
            node, neighbors[np.argsort(-scores[neighbors], kind="stable")[:MAX_NEIGHBORS]]
        )
        around, far = adjacency[shown][:, shown], shown >= len(data.node_ids)
        drawing = draw(around, names[shown], scores[shown], np.zeros(1, int), far)
        code = data.labels.codes[node]
        yield {
            "node": row["node"],
            "score": row["score"],
            "label": data.labels.values[code] if code >= 0 else "",
            "color": "bad" if alerts.is_positive[node] else "accent",
            "neighbors": len(neighbors),
            "elsewhere": np.count_nonzero(neighbors >= len(data.node_ids)),
            "svg": drawing.svg,
            "reasons": row.filter(like="reason_").dropna().tolist(),
        }
