"""A site's page for `task=anomaly`: how scores are spread, and each flagged graph drawn."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from client_app.pages.drawing import MAX_EDGES, MAX_NODES, draw
from client_app.pages.heading import heading
from fedcore.arrays import FloatArray
from fedcore.data.forms import Features, GraphSet, Label
from fedcore.layers import adjacency_matrix
from fedcore.pages.charts import Axis, Sample, histogram
from fedcore.pages.style import HEAT, SERIES
from fedcore.pages.templates import Tile, legend, render, shorten, write_page

MAX_DRAWINGS = 1000
VALUES_SHOWN, VALUE_LENGTH = 3, 24
REASONS = {
    "size": "Unusual count of nodes, edges or cycles",
    "density": "Unusually many or few edges for its size",
    "degrees": "Unusual numbers of neighbors",
    "walks": "Unusual cycles or branching",
    "shapes": "Unusual wiring around its nodes",
    "labels": "Unusual mix of node types",
    "rare_labels": "A rare type of node",
    "patterns": "Unusual neighborhoods",
    "pattern_counts": "Unusual counts of neighborhoods",
    "attributes": "Unusual numeric values",
    "extremes": "An extreme numeric value",
    "motifs": "Unlike its group's normal graphs",
    "reconstruction": "Poorly reconstructed",
}

_SCORES = """<section id="scores">
<h2>Scores</h2>
<p>The higher its score, the less a graph is like those that the detector learned from.
<code>scores.csv</code> lists every graph.</p>
{{ histogram }}
</section>"""
_FLAGGED = """<section id="flagged">
<h2>Flagged graphs</h2>
{% if not flagged %}
<p>No graph was flagged.</p>
{% else %}
<p>Highest score first. Ringed nodes add most to their graph's score. The p-value is the share of
normal graphs expected to score as high.
{% if flagged > limit %}
<b>The first {{ limit | shown(",") }} of {{ flagged | shown(",") }} are drawn;</b>
<code>scores.csv</code> has the reason and the nodes for all.
{% endif %}
A drawing holds up to {{ max_nodes }} nodes and {{ max_edges }} edges, nearest to the ringed nodes.
</p>
{{ legend }}
<div class="cards">
{% for card in cards %}
<article>
{% if card.badge %}<span class="badge {{ card.badge[1] }}">{{ card.badge[0] }}</span>{% endif %}
<h3><small>{{ loop.index }}.</small> Graph <bdi>{{ card.row.graph | shorten(200) }}</bdi></h3>
<p>score <b>{{ card.row.score | shown(".4g") }}</b> ·
p-value {{ card.row.p_value | shown(".2g") }} · {{ card.nodes | counted("node") }}</p>
{{ card.drawing.svg }}
<p><b>{{ reasons[card.row.reason] }}</b> <small>({{ card.row.reason }})</small></p>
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
{% endif %}
</section>"""
_BADGES = {Label.ANOMALY: ("labelled anomaly", "bad"), Label.NORMAL: ("labelled normal", "accent")}


def write_anomaly_page(
    folder: Path, name: str, data: GraphSet, table: pd.DataFrame, node_scores: FloatArray
) -> Path:
    """Write the page of site `name`, from the rows of scores.csv and a score for each node."""
    position = pd.Index(data.graph_ids).get_indexer(table["graph"])
    table = table.assign(position=position, label=data.labels[position])
    table = table.assign(trains=data.trains[position])
    flagged = table[table["flagged"]].sort_values("score", ascending=False, kind="stable")
    threshold = float(flagged["score"].min()) if len(flagged) else None
    heat_words = {HEAT[0]: "typical of its graph", HEAT[-1]: "adds most to the score"}
    drawings = render(
        _FLAGGED,
        flagged=len(flagged),
        cards=_cards(data, flagged.head(MAX_DRAWINGS), np.nan_to_num(node_scores)),
        legend=legend((heat_words.get(color, ""), color) for color in HEAT),
        reasons=REASONS,
        limit=MAX_DRAWINGS,
        max_nodes=MAX_NODES,
        max_edges=MAX_EDGES,
    )
    top = heading("Anomalous graphs", name, _figures(table, threshold))
    return write_page(folder, name, [top, _distribution(table, threshold), drawings])


def _figures(table: pd.DataFrame, threshold: float | None) -> Iterator[Tile]:
    flagged = table["flagged"]
    yield Tile("Flagged", f"{flagged.sum():,}", f"{flagged.mean():.1%} of all graphs")
    yield Tile("Graphs scored", f"{len(table):,}", f"{table['trains'].sum():,} for training")
    if threshold is not None:
        yield Tile("Threshold", f"{threshold:.4g}", "the lowest flagged score")
    for label, title, which in (
        (Label.ANOMALY, "Anomalies found", "labelled anomalies"),
        (Label.NORMAL, "False alarms", "normal test graphs"),
    ):
        known = flagged[(table["label"] == label) & ~table["trains"]]
        if len(known):
            yield Tile(title, f"{known.mean():.1%}", f"{known.sum():,} of {len(known):,} {which}")


def _distribution(table: pd.DataFrame, threshold: float | None) -> Markup:
    scores, trains, labels = (table[name].to_numpy() for name in ("score", "trains", "label"))
    samples = [
        Sample("labelled anomaly", "bad", scores[labels == Label.ANOMALY]),
        Sample("labelled normal", "accent", scores[(labels == Label.NORMAL) & ~trains]),
        Sample("unlabelled", SERIES[4], scores[(labels == Label.UNKNOWN) & ~trains]),
        Sample("training", "quiet", scores[trains]),
    ]
    # A few extreme scores must not squeeze all the others into one bar.
    low, usual = scores.min(), scores.max() if threshold is None else threshold
    high = min(scores.max(), low + 8 * (usual - low)) if usual > low else scores.max()
    caption = "score" if high == scores.max() else f"score (the last bar: up to {scores.max():.4g})"
    chart = histogram(samples, Axis.between(low, high, 10), (1060, 230), caption, threshold)
    return render(_SCORES, histogram=chart)


def _cards(data: GraphSet, rows: pd.DataFrame, scores: FloatArray) -> Iterator[dict[str, Any]]:
    adjacency = adjacency_matrix(data.edge_index, len(data.node_ids))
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
            "named": [(ids[node], _describe(data.features, own.start + node)) for node in named],
        }


def _describe(features: Features, node: int) -> str:
    """Return a node's first few values, categorical ones first."""
    values = [
        (name, column.values[column.codes[node]])
        for name, column in features.categorical.items()
        if column.codes[node] >= 0
    ]
    if (indicators := features.indicators) is not None:
        ones = indicators.indices[slice(*indicators.indptr[node : node + 2])]
        if len(ones) == 1:  # a benchmark's node label; an atom read from SMILES is named by its id
            values.append(("type", ones[0]))
    values += [
        (name, f"{column[node]:,.6g}" if abs(column[node]) >= 1000 else f"{column[node]:.3g}")
        for name, column in features.numeric.items()
        if not np.isnan(column[node])
    ]
    return ", ".join(
        f"{shorten(name, VALUE_LENGTH)}: {shorten(value, VALUE_LENGTH)}"
        for name, value in values[:VALUES_SHOWN]
    )
