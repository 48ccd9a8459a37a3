"""Strips that show something about sites from round to round."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from fedcore.pages.charts import Axis
from fedcore.pages.templates import render

MOST_UNMERGED, NAMES_SHOWN = 10, 4
LETTERS_ACROSS = 60  # about as many fit along a strip

_TIMELINE = """<div class="timeline">
{% for label, spans in strips %}
<div>{{ label }}</div>
<div class="strip">
{% for span in spans %}
<span class="{{ span.cell.color }}" style="flex:{{ span.last - span.first + 1 }}"
 title="{{ span }}: {{ span.cell.text }}">
{%- if (span.last - span.first + 1) * letters >= span.cell.text | length %}{{ span.cell.text }}
{%- endif %}</span>
{% endfor %}
</div>
{% endfor %}
<div class="soft">Round</div>
<div class="strip">
{% for round in rounds %}<span class="blank" style="flex:1">{{ round if round in ticks }}</span>
{%- endfor %}
</div>
</div>"""
_NAMES = """{% macro listed(names) %}
{% for name in names %}<bdi>{{ name }}</bdi>{{ ", " if not loop.last }}{% endfor %}
{% endmacro %}
{{ listed(names[:shown]) }}
{% if names[shown:] %}
<details><summary>and {{ names[shown:] | length }} more</summary>{{ listed(names[shown:]) }}
</details>
{% endif %}"""


class Cell(NamedTuple):
    """How one round looks in a strip."""

    text: str
    color: str


class Span(NamedTuple):
    """Rounds in a row that look alike."""

    cell: Cell
    first: int
    last: int

    def __str__(self) -> str:
        first, last = self.first, self.last
        return f"round {first}" if first == last else f"rounds {first} to {last}"


Strip = tuple[str, Sequence[Cell]]


def spans(rounds: Sequence[int], cells: Sequence[Cell]) -> list[Span]:
    runs = (list(run) for _, run in groupby(zip(cells, rounds, strict=True), lambda pair: pair[0]))
    return [Span(*run[0], run[-1][1]) for run in runs]


def site_strips(by_site: Mapping[str, Sequence[Cell]]) -> list[Strip]:
    """Give each site a strip. Of many, those with the same history share one."""
    alike = defaultdict(list)
    for site, cells in by_site.items():
        alike[tuple(cells)].append(site)
    each = 1 if len(by_site) <= MOST_UNMERGED else len(by_site)
    return [
        (render(_NAMES, names=alike[cells][first : first + each], shown=NAMES_SHOWN), cells)
        for cells in sorted(alike, key=lambda cells: cells[::-1])
        for first in range(0, len(alike[cells]), each)
    ]


def timeline(rounds: Sequence[int], strips: Sequence[Strip]) -> Markup:
    return render(
        _TIMELINE,
        strips=[(label, spans(rounds, cells)) for label, cells in strips],
        rounds=rounds,
        ticks={rounds[0], *Axis.between(0, rounds[-1], 10, whole=True).ticks},
        letters=LETTERS_ACROSS / len(rounds),
    )
