"""Tables of the figures by site and by class."""

from markupsafe import Markup

from fedcore.pages.templates import render
from server_app.report.metrics import metrics_of
from server_app.report.record import Record

# Of more sites than this, the rest of the table is folded away.
ROWS_SHOWN = 12
COUNTS = {
    "graphs": "Graphs",
    "nodes": "Nodes",
    "edges": "Edges",
    "cross_edges": "To other sites",
    "train": "Training",
}
BY_CLASS = {"precision": "Precision", "recall": "Recall", "average_precision": "Average precision"}

_TABLE = """{% macro figure(value, shape, bar) %}
<td class="number">
{%- if value is none %}&ndash;{% else %}{{ value | shown(shape) }}{{ value | meter if bar }}
{%- endif %}</td>
{% endmacro %}
<section id="{{ id }}">
<h2>{{ title }}</h2>
<p>{{ remark }}</p>
{% set folded = rows | length > shown %}
{% if folded %}<input type="checkbox" class="unfold" id="all-{{ id }}">{% endif %}
<div class="scroll"><table>
<thead><tr><th>{{ subject }}</th>
{% for title, _, _ in columns %}<th class="number">{{ title }}</th>{% endfor %}
</tr></thead>
{% for name, values in rows %}
<tr{% if loop.index > shown %} class="folded"{% endif %}><th><bdi>{{ name }}</bdi></th>
{% for value in values %}{{ figure(value, *columns[loop.index0][1:]) }}{% endfor %}
</tr>
{% endfor %}
</table></div>
{% if folded %}<label for="all-{{ id }}">Show all {{ rows | length }}</label>{% endif %}
</section>"""


def by_site(record: Record) -> Markup:
    held, figures = record.summary["sites"], record.figures["by_site"]
    if not record.sites:
        return Markup()
    counts = [key for key in COUNTS if any(key in each for each in held.values())]
    known = metrics_of(record)
    metrics = [name for name in known if name in record.figures]
    sites, remark = record.sites, "What each site holds."
    if metrics:
        source = "its delivered model" if record.is_completed else "the last round"
        remark = f"What each site holds, and the figures of {source} on its own data."
    if metrics and len(sites) > ROWS_SHOWN:
        sites = sorted(sites, key=lambda site: figures.get(site, {}).get(metrics[0], 2))
        remark += " The weakest come first."
    columns = [(COUNTS[key], ",", False) for key in counts]
    columns += [(known[name].title, known[name].format, name == metrics[0]) for name in metrics]
    rows = [
        (site, [*map(held.get(site, {}).get, counts), *map(figures.get(site, {}).get, metrics)])
        for site in sites
    ]
    return _table("Sites", "Site", remark, columns, rows)


def by_class(record: Record) -> Markup:
    keys = (name.rpartition("_") for name in record.figures)
    classes = sorted(
        {int(index) for kind, _, index in keys if kind in BY_CLASS and index.isdigit()}
    )
    if not classes:
        return Markup()
    remark = "The coordinator knows a class only by its place among the sorted names, from 0."
    columns = [(title, ".3f", True) for title in BY_CLASS.values()]
    rows = [(str(i), [record.figures.get(f"{kind}_{i}") for kind in BY_CLASS]) for i in classes]
    return _table("Classes", "Class", remark, columns, rows)


def _table(
    title: str,
    subject: str,
    remark: str,
    columns: list[tuple[str, str, bool]],
    rows: list[tuple[str, list[float | None]]],
) -> Markup:
    """Return a section. A column is a title, a format, and whether its cells have a bar."""
    words = {"id": title.lower(), "title": title, "subject": subject, "remark": remark}
    return render(_TABLE, **words, columns=columns, rows=rows, shown=ROWS_SHOWN)
