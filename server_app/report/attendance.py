"""Which sites missed which rounds."""

from typing import Any

from markupsafe import Markup

from fedcore.pages.templates import render
from server_app.report.record import Record
from server_app.report.timeline import Cell, site_strips, spans, timeline

REPLIED, MISSED, LEFT = (
    Cell("replied", "faint"),
    Cell("missed", "bad"),
    Cell("left the run", "quiet"),
)

_ATTENDANCE = """<section id="attendance">
<h2>Attendance</h2>
{% if timeline %}
<p>A site misses a round if it is away, late, or fails. The round's average is then the others'.
{% if complete %}{{ complete | counted("site") }} replied in every round.{% endif %}</p>
{{ timeline }}
{% else %}
<p>Every site replied in every round.</p>
{% endif %}
</section>"""
_LABEL = '{{ names }}<div class="soft">{{ absences | join(", ") }}</div>'


def attendance(record: Record) -> Markup:
    if not record.history:
        return Markup()
    cells = {site: [_cell(site, row) for row in record.history] for site in record.sites}
    absent = {site: own for site, own in cells.items() if set(own) != {REPLIED}}
    strips = []
    for names, own in site_strips(absent):
        absences = [span for span in spans(record.rounds, own) if span.cell != REPLIED]
        strips.append((render(_LABEL, names=names, absences=absences), own))
    return render(
        _ATTENDANCE,
        timeline=timeline(record.rounds, strips) if strips else None,
        complete=len(cells) - len(absent),
    )


def _cell(site: str, row: dict[str, Any]) -> Cell:
    return REPLIED if site in row["by_site"] else MISSED if site in row["missing"] else LEFT
