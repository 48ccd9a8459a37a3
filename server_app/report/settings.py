"""The run's settings, and the versions that it ran on."""

import json
from typing import NamedTuple

from markupsafe import Markup

from fedcore.pages.templates import render
from fedcore.settings import resolve
from fedcore.settings.loading import flatten, known_keys
from server_app.report.record import Record

UNUSED_SECTIONS = {"anomaly": ("classifier.",), "nodes": ("network.", "clusters.", "detector.")}

_SETTINGS = """{% macro listed(rows) %}
<table class="settings">
{% for row in rows %}
<tr><th><code>{{ row.key }}</code></th><td><code><bdi>{{ row.value }}</bdi></code></td>
<td class="soft">{{ row.meaning | with_code }}</td></tr>
{% endfor %}
</table>
{% endmacro %}
<section id="settings">
<h2>Settings</h2>
<p>Those that differ from the task's defaults.</p>
{{ listed(changed) }}
<details><summary>{{ usual | length }} more, at their defaults</summary>
{{ listed(usual) }}
</details>
<small>{{ versions.items() | map("join", " ") | join(" · ") }}</small>
</section>"""


class Row(NamedTuple):
    key: str
    value: str
    meaning: str


def settings(record: Record) -> Markup:
    task = record.settings.task
    meanings = {key: field.description or "" for key, field in known_keys()}
    defaults = flatten(resolve({"task": task}).model_dump())
    changed: list[Row] = []
    usual: list[Row] = []
    for key, value in flatten(record.summary["settings"]).items():
        if not key.startswith(UNUSED_SECTIONS[task]):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            row = Row(key, text, meanings.get(key, ""))
            (usual if value == defaults.get(key) else changed).append(row)
    return render(_SETTINGS, changed=changed, usual=usual, versions=record.summary["versions"])
