"""Bytes and time by phase."""

from markupsafe import Markup

from fedcore.pages.templates import render
from server_app.report.outcome import format_duration
from server_app.report.record import Record
from server_app.wording import format_bytes

_COSTS = """{% macro line(name, spent) %}
<tr><th>{{ name | capitalize }}</th><td class="number">{{ spent.exchanges }}</td>
{% for key, show in amounts.items() %}
<td class="number">{{ show(spent[key]) }}{{ (spent[key] / (total[key] or 1)) | meter }}</td>
{% endfor %}
</tr>
{% endmacro %}
<section id="costs">
<h2>Time and traffic</h2>
<p>Time is the coordinator's, from asking to the last reply. Bytes are summed over all sites.</p>
<div class="scroll"><table>
<thead><tr><th>Phase</th>
{% for title in ("Exchanges", "Time", "From sites", "To sites") %}
<th class="number">{{ title }}</th>
{% endfor %}
</tr></thead>
{% for phase, spent in total.phases.items() %}{{ line(phase, spent) }}{% endfor %}
<tfoot>{{ line("total", total) }}</tfoot>
</table></div>
</section>"""


def costs(record: Record) -> Markup:
    if not record.summary["phases"]:
        return Markup()
    amounts = {"seconds": format_duration, "bytes_up": format_bytes, "bytes_down": format_bytes}
    return render(_COSTS, total=record.summary, amounts=amounts)
