"""A site's page for `task=anomaly`: how scores are spread, and the flagged graphs by cause."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup
from scipy.sparse import csr_array

from client_app.anomaly.explanations import REASONS
from client_app.anomaly.metrics import ranking_metrics
from client_app.pages.drawing import MAX_EDGES, MAX_NODES, draw
from client_app.pages.heading import heading
from fedcore.arrays import BoolArray, FloatArray
from fedcore.data.forms import GraphSet, Label
from fedcore.layers import adjacency_matrix
from fedcore.pages.charts import Axis, Sample, histogram
from fedcore.pages.style import HEAT, SERIES
from fedcore.pages.templates import Tile, legend, render, shorten, write_page

MAX_DRAWINGS = 1000
VALUES_SHOWN, VALUE_LENGTH = 3, 24
MAX_CAUSES = 30

_SCORES = """<section id="scores">
<h2>Scores</h2>
<p>The higher its score, the less a graph is like those that the detector learned from.
The table of scores lists every graph.</p>
{{ histogram }}
</section>"""
_DRIFT = """<div class="notice warn" id="drift"><bdi>{{ text }}</bdi></div>"""
_FLAGGED = """<section id="flagged">
<h2>Flagged graphs, by cause</h2>
{% if not flagged %}
<p>No graph was flagged. If the site has too few normal graphs for any to be,
its <code>site.log</code> says so.</p>
{% else %}
<div class="scroll"><table id="causes">
<thead><tr><th>Cause</th>
{% for title in ("Graphs", "Highest score", "Labelled anomaly", "Labelled normal") %}
<th class="number">{{ title }}</th>
{% endfor %}
</tr></thead>
<tbody>
{% for group in groups %}
<tr><th><bdi>{{ group.cause | shorten(120) }}</bdi></th>
<td class="number">{{ group.graphs | shown(",") }}</td>
<td class="number">{{ group.highest | shown(".4g") }}</td>
<td class="number">{{ group.anomalies | shown(",") }}</td>
<td class="number">{{ group.normal | shown(",") }}</td></tr>
{% endfor %}
</tbody>
</table></div>
<p>Ringed nodes add most to their graph's score. The p-value is the share of normal graphs expected
to score as high.
{% if flagged > limit %}
<b>{{ limit | shown(",") }} of {{ flagged | shown(",") }} are drawn,</b> the highest of each cause;
the table of scores explains all.
{% endif %}
A drawing holds up to {{ max_nodes }} nodes and {{ max_edges }} edges, nearest to the ringed nodes.
</p>
{{ legend }}
{% for group in groups %}
<details class="cause" open>
<summary><bdi>{{ group.cause | shorten(120) }}</bdi>:
{{ group.graphs | counted("graph") }}</summary>
<div class="cards">
{% for card in group.cards %}
<article>
<header>
<h3><small>{{ card.row.rank }}.</small> Graph <bdi>{{ card.row.graph | shorten(200) }}</bdi></h3>
{% if card.badge %}<span class="badge {{ card.badge[1] }}">{{ card.badge[0] }}</span>{% endif %}
</header>
<p>score <b>{{ card.row.score | shown(".4g") }}</b> ·
p-value {{ card.row.p_value | shown(".2g") }} · {{ card.nodes | counted("node") }}</p>
{{ card.drawing.svg }}
<p><b><bdi>{{ card.row.explanation | shorten(400) }}</bdi></b>
<small>({{ card.row.reason }})</small></p>
<ol type="a">
{% for id, values in card.named %}
<li>node <b><bdi>{{ id | shorten(200) }}</bdi></b>
{% if values %}· <bdi>{{ values }}</bdi>{% endif %}</li>
{% endfor %}
</ol>
{% if not card.named %}<p>No node stands out.</p>{% endif %}
{% if card.drawing.edges < card.edges or card.drawing.nodes < card.nodes %}
<small>Drawn: {{ card.drawing.nodes }} of {{ card.nodes | counted("node") }},
{{ card.drawing.edges }} of {{ card.edges | counted("edge") }}.</small>
{% endif %}
</article>
{% endfor %}
</div>
</details>
{% endfor %}
{% endif %}
</section>"""
_BADGES = {Label.ANOMALY: ("labelled anomaly", "bad"), Label.NORMAL: ("labelled normal", "accent")}


class Scored(NamedTuple):
    """Graphs, and what a model made of them."""

    data: GraphSet
    table: pd.DataFrame  # the rows of scores.csv, in the order of `data`
    learned_from: BoolArray  # [graphs]
    node_scores: FloatArray  # [nodes]
    deviations: dict[str, FloatArray] = {}  # [nodes]: the z-scores of each numeric column
    drift: str = ""


def write_anomaly_page(path: Path, name: str, scored: Scored) -> Path:
    """Write the page of the site `name`, which is blank where a saved model scores."""
    words = scored.table["reason"].map(lambda reason: REASONS[reason].words)
    table = scored.table.assign(
        position=np.arange(len(words)),
        label=scored.data.labels,
        trains=scored.learned_from,
        cause=scored.table.get("cause", words),
        explanation=scored.table.get("explanation", words),
    )
    flagged = table[table["flagged"]].sort_values(["score", "graph"], ascending=[False, True])
    threshold = float(flagged["score"].min()) if len(flagged) else None
    heat_words = {HEAT[0]: "typical of its graph", HEAT[-1]: "adds most to the score"}
    drawings = render(
        _FLAGGED,
        flagged=len(flagged),
        groups=list(_groups(scored, flagged.assign(rank=np.arange(len(flagged)) + 1))),
        legend=legend((heat_words.get(color, ""), color) for color in HEAT),
        limit=MAX_DRAWINGS,
        max_nodes=MAX_NODES,
        max_edges=MAX_EDGES,
    )
    top = heading("Anomalous graphs", name, _figures(table, threshold))
    drift = [render(_DRIFT, text=scored.drift)] if scored.drift else []
    parts = [top, *drift, _distribution(table, threshold), drawings]
    return write_page(path.parent, name or path.stem, parts, path.name)


def _groups(scored: Scored, flagged: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield the causes, that of the highest score first. The rarest of too many are lumped."""
    common = flagged["cause"].value_counts().index[:MAX_CAUSES]
    causes = flagged["cause"].where(flagged["cause"].isin(common), "other causes")
    turns = flagged.groupby(causes).cumcount().sort_values(kind="stable")
    adjacency = adjacency_matrix(scored.data.edge_index, len(scored.data.node_ids))
    for cause, rows in flagged.groupby(causes, sort=False):
        yield {
            "cause": cause,
            "graphs": len(rows),
            "highest": rows["score"].max(),
            "anomalies": (rows["label"] == Label.ANOMALY).sum(),
            "normal": (rows["label"] == Label.NORMAL).sum(),
            "cards": _cards(scored, adjacency, rows[rows.index.isin(turns.index[:MAX_DRAWINGS])]),
        }


def _figures(table: pd.DataFrame, threshold: float | None) -> Iterator[Tile]:
    flagged = table["flagged"]
    yield Tile("Flagged", f"{flagged.sum():,}", f"{flagged.mean():.1%} of all graphs")
    trained = f"{table['trains'].sum():,} for training" if table["trains"].any() else "all new"
    yield Tile("Graphs scored", f"{len(table):,}", trained)
    if threshold is not None:
        yield Tile("Threshold", f"{threshold:.4g}", "the lowest flagged score")
    for label, title, which in (
        (Label.ANOMALY, "Anomalies found", "labelled anomalies"),
        (Label.NORMAL, "False alarms", "normal test graphs"),
    ):
        known = flagged[(table["label"] == label) & ~table["trains"]]
        if len(known):
            yield Tile(title, f"{known.mean():.1%}", f"{known.sum():,} of {len(known):,} {which}")
    tests = table[(table["label"] != Label.UNKNOWN) & ~table["trains"]]
    figures = ranking_metrics(*(tests[name].to_numpy() for name in ("label", "score", "flagged")))
    if figures:
        yield Tile("AUC", f"{figures['auc'].value:.3f}", f"on {len(tests):,} that did not train")


def _distribution(table: pd.DataFrame, threshold: float | None) -> Markup:
    scores, trains, labels = (table[name].to_numpy() for name in ("score", "trains", "label"))
    samples = [
        Sample("labelled anomaly", "bad", scores[labels == Label.ANOMALY]),
        Sample("labelled normal", "accent", scores[(labels == Label.NORMAL) & ~trains]),
        Sample("unlabelled", SERIES[4], scores[(labels == Label.UNKNOWN) & ~trains]),
        Sample("training", "quiet", scores[trains & (labels != Label.ANOMALY)]),
    ]
    # A few extreme scores must not squeeze all the others into one bar.
    low, usual = scores.min(), scores.max() if threshold is None else threshold
    high = min(scores.max(), low + 8 * (usual - low)) if usual > low else scores.max()
    caption = "score" if high == scores.max() else f"score (the last bar: up to {scores.max():.4g})"
    chart = histogram(samples, Axis.between(low, high, 10), (1060, 230), caption, threshold)
    return render(_SCORES, histogram=chart)


def _cards(scored: Scored, adjacency: csr_array, rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    data, scores = scored.data, np.nan_to_num(scored.node_scores)
    for row, names in zip(rows.itertuples(), rows.filter(like="node_").to_numpy(), strict=True):
        own = slice(*data.ptr[row.position : row.position + 2])
        graph, ids = adjacency[own, own], data.node_ids[own]
        named = np.concatenate([np.flatnonzero(ids == name) for name in names])
        yield {
            "row": row,
            "badge": _BADGES.get(row.label),
            "nodes": len(ids),
            "edges": graph.nnz // 2,
            "drawing": draw(graph, ids, scores[own], named),
            "named": [(ids[node], _describe(scored, own.start + node)) for node in named],
        }


def _describe(scored: Scored, node: int) -> str:
    """Return a node's first category, and its most unusual numbers."""
    features, z = scored.data.features, scored.deviations
    numeric = sorted(features.numeric, key=lambda name: -abs(z[name][node]) if name in z else 0)
    values = [
        (name, column.values[column.codes[node]])
        for name, column in features.categorical.items()
        if column.codes[node] >= 0
    ]
    if (indicators := features.indicators) is not None:
        ones = indicators.indices[slice(*indicators.indptr[node : node + 2])]
        if len(ones) == 1:  # a benchmark's node label; an atom read from SMILES is named by its id
            values.append(("type", ones[0]))
    numbers = [
        (name, f"{value:,.6g}" if abs(value) >= 1000 else f"{value:.3g}")
        for name in numeric
        if not np.isnan(value := features.numeric[name][node])
    ]
    values = [pair for pair in values if pair[1] != scored.data.node_ids[node]]
    values = values[:1] + numbers + values[1:]
    return ", ".join(
        f"{shorten(name, VALUE_LENGTH)}: {shorten(value, VALUE_LENGTH)}"
        for name, value in values[:VALUES_SHOWN]
    )
