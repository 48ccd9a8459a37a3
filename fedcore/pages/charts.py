"""Small charts as inline SVG, which take the page's colors and name their marks on hover.

Every run draws some at every site, and a plotting library takes longer to load than they all take.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from fedcore.arrays import FloatArray
from fedcore.pages.templates import legend, render

LEFT, RIGHT, TOP, BOTTOM = 42, 12, 16, 34  # margins around the plot, in pixels
PIXELS_PER_BIN = 14

# On a narrow screen, a wide chart scrolls before its text gets too small to read.
_CHART = """<div class="scroll"><svg class="chart" viewBox="0 0 {{ width }} {{ height }}" role="img"
 aria-label="{{ description }}"
 style="min-width:{{ width * 3 // 5 }}px;max-width:{{ width * 1.25 }}px">
{% for label, y in rows %}
<path class="grid" d="M{{ left }} {{ y }}H{{ right }}"/>
<text x="{{ left - 6 }}" y="{{ y + 4 }}" text-anchor="end">{{ label }}</text>
{% endfor %}
{% for label, x in columns %}
<text x="{{ x }}" y="{{ bottom + 15 }}" text-anchor="middle">{{ label }}</text>
{% endfor %}
<text x="{{ (left + right) / 2 }}" y="{{ height - 3 }}" text-anchor="middle">{{ caption }}</text>
{% for mark in marks %}{{ mark }}{% endfor %}
</svg></div>"""


class Axis(NamedTuple):
    low: float
    high: float
    ticks: list[float]

    @classmethod
    def between(cls, low: float, high: float, ticks: int = 5, *, whole: bool = False) -> Self:
        """Return an axis from `low` to `high`, with about so many `ticks` at round numbers."""
        if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-9):
            margin = 1 if whole else max(abs(low), 1) / 10
            low, high = low - margin, high + margin
        rough = max((high - low) / ticks, whole)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= 0.8 * rough)
        first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
        return cls(low, high, [index * step for index in range(first, last + 1)])

    def labels(self) -> list[str]:
        """Return the ticks as text, all with as many decimals as the longest needs."""
        decimals = max(len(f"{tick:.9f}".rstrip("0").partition(".")[2]) for tick in self.ticks)
        return [f"{tick:,.{decimals}f}" for tick in self.ticks]

    def share(self, values: ArrayLike) -> FloatArray:
        """Return how far along the axis each value lies."""
        return (np.asarray(values, float) - self.low) / (self.high - self.low)


class Chart:
    """Marks over two axes. A `color` is a class of the style sheet, and a `tip` shows on hover."""

    def __init__(self, x: Axis, y: Axis, size: tuple[int, int], caption: str) -> None:
        self.x, self.y, self.caption = x, y, caption
        self.width, self.height = size
        self.marks: list[Markup] = []

    def across(self, x: ArrayLike) -> FloatArray:
        return (LEFT + self.x.share(x) * (self.width - LEFT - RIGHT)).round(1)

    def down(self, y: ArrayLike) -> FloatArray:
        return (TOP + (1 - self.y.share(y)) * (self.height - TOP - BOTTOM)).round(1)

    def line(self, x: ArrayLike, y: ArrayLike, color: str, tip: str) -> None:
        """Join points. The line breaks where `y` is NaN."""
        path, joined = [], False
        for across, down in zip(self.across(x).tolist(), self.down(y).tolist(), strict=True):
            if math.isfinite(down):
                # A step of no length shows a point that has no neighbor.
                path.append(f"L{across} {down}" if joined else f"M{across} {down}h0")
            joined = math.isfinite(down)
        mark = '<path class="line {}" d="{}"><title>{}</title></path>'
        self._add(mark, color, "".join(path), tip)

    def dot(self, x: float, y: float, color: str, tip: str) -> None:
        mark = '<circle class="{}" cx="{}" cy="{}" r="5"><title>{}</title></circle>'
        self._add(mark, color, self.across(x), self.down(y), tip)

    def bar(self, x: ArrayLike, y: ArrayLike, color: str, tip: str) -> None:
        """Fill the rectangle between two values of `x` and two of `y`."""
        (left, right), (bottom, top) = self.across(x), self.down(y)
        mark = '<rect class="{}" x="{}" y="{}" width="{:.1f}" height="{:.1f}">'
        mark += "<title>{}</title></rect>"
        self._add(mark, color, left, top, right - left - 1, max(bottom - top, 1), tip)

    def rule(self, x: float, label: str) -> None:
        """Mark a value of `x` with a dashed line."""
        across = float(self.across(x))
        self._add('<path class="rule" d="M{} 2V{}"/>', across, self.height - BOTTOM)
        self.label(across, 7, label, gap=5)

    def label(self, across: float, down: float, text: str, gap: int) -> None:
        """Write `gap` pixels beside a position in pixels, on the side that has more room."""
        shift, anchor = (gap, "start") if across < self.width / 2 else (-gap, "end")
        mark = '<text class="label" x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>'
        self._add(mark, across + shift, down + 4, anchor, text)

    def svg(self, description: str) -> Markup:
        """Return the chart. `description` stands in for it in a screen reader."""
        return render(
            _CHART,
            **vars(self),
            description=description,
            left=LEFT,
            right=self.width - RIGHT,
            bottom=self.height - BOTTOM,
            rows=zip(self.y.labels(), self.down(self.y.ticks), strict=True),
            columns=zip(self.x.labels(), self.across(self.x.ticks), strict=True),
        )

    def _add(self, mark: str, *values: object) -> None:
        self.marks.append(Markup(mark).format(*values))


class Sample(NamedTuple):
    """One layer of a histogram."""

    label: str
    color: str
    values: FloatArray


def histogram(
    samples: Sequence[Sample],
    x: Axis,
    size: tuple[int, int],
    caption: str,
    threshold: float | None = None,
) -> Markup:
    """Return stacked bars and their legend. Values beyond the axis count in the outer bars."""
    samples = [sample for sample in samples if len(sample.values)]
    edges = np.linspace(x.low, x.high, size[0] // PIXELS_PER_BIN)
    if threshold is not None:  # no bar may straddle it
        edges[np.abs(edges[:-1] - threshold).argmin()] = threshold
    counts = [np.histogram(sample.values.clip(*edges[[0, -1]]), edges)[0] for sample in samples]
    tops = np.cumsum([np.zeros(len(edges) - 1), *counts], axis=0)
    chart = Chart(x, Axis.between(0, max(tops.max(), 1), whole=True), size, caption)
    for layer, sample in enumerate(samples):
        for index in np.flatnonzero(counts[layer]):
            tip = f"{counts[layer][index]:,} {sample.label}"
            chart.bar(edges[index : index + 2], tops[layer : layer + 2, index], sample.color, tip)
    if threshold is not None:
        chart.rule(threshold, "threshold")
    entries = [(f"{each.label} ({len(each.values):,})", each.color) for each in samples]
    return chart.svg(f"Histogram of {caption}") + legend(entries)
