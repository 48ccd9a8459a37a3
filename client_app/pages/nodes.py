"""A site's page for `task=nodes`: the classes, the model's confidence, and nodes to look at."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from markupsafe import Markup

from client_app.pages.heading import heading
from fedcore.data.forms import GraphPart, Split
from fedcore.pages.charts import Axis, Sample, histogram
from fedcore.pages.templates import Tile, render, write_page

MAX_CLASSES, MAX_LISTED = 200, 20

_CLASSES = """<section id="classes">
<h2>Classes</h2>
<p>Precision and recall are measured on this site's test nodes.
{% if classes | length > limit %}
<b>These are the {{ limit }} most predicted of {{ classes | length | shown(",") }} classes.</b>
{% endif %}
<code>predictions.csv</code> lists every node.</p>
<div class="scroll"><table>
<thead><tr><th>Class</th>
{% for title in ("Predicted", "Training labels", "Test labels", "Precision", "Recall") %}
<th class="number">{{ title }}</th>
{% endfor %}
</tr></thead>
{% for class in classes.head(limit).itertuples() %}
<tr><th><bdi>{{ class.Index }}</bdi></th>
<td class="number">{{ class.predicted | shown(",") }}{{ (class.predicted / nodes) | meter }}</td>
<td class="number">{{ class.trained | shown(",") }}</td>
<td class="number">{{ class.tested | shown(",") }}</td>
{% for total in (class.claimed, class.tested) %}
<td class="number">
{% if total %}{{ (class.right / total) | shown(".1%") }}{{ (class.right / total) | meter }}
{% else %}&ndash;{% endif %}
</td>
{% endfor %}
</tr>
{% endfor %}
</table></div>
</section>"""
_CONFIDENCE = """<section id="confidence">
<h2>Confidence</h2>
<p>The probability that the model gives to the class it predicts.</p>
<div class="columns">
{% for title, chart in charts.items() %}<div><h3>{{ title }}</h3>{{ chart }}</div>{% endfor %}
</div>
</section>"""
_DOUBTS = """<section id="doubts">
<h2>Worth a second look</h2>
<p>Up to {{ limit }} nodes of each kind.</p>
<div class="columns">
{% for title, rows, labelled in lists %}
<div class="scroll"><h3>{{ title }}</h3>
{% if rows | length %}
<table>
<thead><tr><th>Node</th>{% if labelled %}<th>Label</th>{% endif %}<th>Prediction</th>
<th class="number">Confidence</th></tr></thead>
{% for row in rows.itertuples() %}
<tr><th><bdi>{{ row.node }}</bdi></th>
{% if labelled %}<td><bdi>{{ row.label }}</bdi></td>{% endif %}
<td><bdi>{{ row.prediction }}</bdi></td>
<td class="number">{{ row.confidence | shown(".1%") }}{{ row.confidence | meter }}</td></tr>
{% endfor %}
</table>
{% else %}<p>None.</p>{% endif %}
</div>
{% endfor %}
</div>
</section>"""


def write_nodes_page(folder: Path, name: str, data: GraphPart, table: pd.DataFrame) -> Path:
    """Write the page of site `name`, from the rows of predictions.csv."""
    position = pd.Index(data.node_ids).get_indexer(table["node"])
    labels = np.array([*data.labels.values, None])[data.labels.codes[position]]  # -1 is a blank
    table = table.assign(label=labels, split=data.split[position])
    table = table.assign(right=table["label"] == table["prediction"])
    test = table[table["split"] == Split.TEST]
    top = heading("Node classes", name, _figures(data, table, test))
    return write_page(
        folder, name, [top, _classes(table, test), _confidence(table, test), _doubts(table)]
    )


def _figures(data: GraphPart, table: pd.DataFrame, test: pd.DataFrame) -> Iterator[Tile]:
    counts = data.counts()
    if len(test):
        right = test["right"]
        yield Tile(
            "Accuracy", f"{right.mean():.1%}", f"{right.sum():,} of {len(test):,} test nodes"
        )
    yield Tile("Nodes classified", f"{len(table):,}", f"{counts['train']:,} for training")
    yield Tile("Median confidence", f"{table['confidence'].median():.1%}", "over all nodes")
    yield Tile("Edges", f"{counts['edges']:,}", f"{counts['cross_edges']:,} to other sites")


def _classes(table: pd.DataFrame, test: pd.DataFrame) -> Markup:
    columns = {
        "predicted": table["prediction"],
        "trained": table["label"][table["split"] == Split.TRAIN],
        "tested": test["label"],
        "claimed": test["prediction"],
        "right": test["label"][test["right"]],
    }
    counts = pd.DataFrame({name: column.value_counts() for name, column in columns.items()})
    counts = counts.fillna(0).astype(int).sort_values("predicted", ascending=False, kind="stable")
    return render(_CLASSES, classes=counts, nodes=len(table), limit=MAX_CLASSES)


def _confidence(table: pd.DataFrame, test: pd.DataFrame) -> Markup:
    tested, right = test["confidence"].to_numpy(), test["right"].to_numpy()
    samples = {"All nodes": [Sample("nodes", "accent", table["confidence"].to_numpy())]}
    if len(test):
        samples["Test nodes"] = [
            Sample("wrong", "bad", tested[~right]),
            Sample("right", "good", tested[right]),
        ]
    size = (1060 // len(samples), 220)
    axis = Axis.between(min(np.floor(10 * table["confidence"].min()) / 10, 0.5), 1)
    charts = {title: histogram(each, axis, size, "confidence") for title, each in samples.items()}
    return render(_CONFIDENCE, charts=charts)


def _doubts(table: pd.DataFrame) -> Markup:
    known = table["label"].notna()
    disputed = table[known & ~table["right"]].nlargest(MAX_LISTED, "confidence")
    unsure = (table if known.all() else table[~known]).nsmallest(MAX_LISTED, "confidence")
    lists = [
        ("Labels that the model most firmly disagrees with", disputed, True),
        (f"Least certain predictions{'' if known.all() else ' without a label'}", unsure, False),
    ]
    return render(_DOUBTS, lists=lists, limit=MAX_LISTED)
