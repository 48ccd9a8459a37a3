"""Draw a graph with the nodes behind its score highlighted (FedCIGAR's Figure 3)."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup, escape
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform

from client_app.pages.layout import neighborhood, place
from fedcore.arrays import BoolArray, FloatArray, IntArray, TextArray
from fedcore.pages.style import HEAT
from fedcore.pages.templates import render, shorten

MAX_NODES, MAX_EDGES = 90, 400
WIDTH, HEIGHT, MARGIN = 320, 230, 16
LONGEST_EDGE = 44
RADIUS_RANGE = (3.5, 11)
# An id is written inside its node if it is short, and the node is large enough for reading it.
INSIDE_LENGTH, INSIDE_RADIUS = 4, 6
LABEL_LENGTH, LABEL_HEIGHT, LETTER_WIDTH = 18, 12, 6

_DRAWING = """<svg class="graph" viewBox="0 0 {{ size }}" role="img" aria-label="The graph">
<path d="{{ edges }}" stroke-width="{{ stroke }}"/><path class="between" d="{{ between }}"/>
<g class="ids" font-size="{{ font }}">{{ nodes }}</g>
{% for x, y, text in labels %}<text class="label" x="{{ x }}" y="{{ y }}">{{ text }}</text>
{% endfor %}
</svg>"""


class Drawing(NamedTuple):
    svg: Markup
    nodes: int  # how many it shows
    edges: int


def draw(adjacency: csr_array, ids: TextArray, scores: FloatArray, named: IntArray) -> Drawing:
    """Draw one graph, or if it is large the surroundings of the `named` nodes."""
    shown = neighborhood(adjacency, named if len(named) else np.zeros(1, int), MAX_NODES)
    if len(shown) < len(ids):
        adjacency = adjacency[shown][:, shown]
    linked, is_named = adjacency.toarray() > 0, np.isin(shown, named)
    points = _fit(place(linked))
    apart = squareform(pdist(points))
    nearest = apart.min(axis=1, where=apart > 0, initial=LONGEST_EDGE)
    radius = round(float(np.clip(0.42 * np.median(nearest), *RADIUS_RANGE)), 1)
    names = [str(name) for name in ids[shown]]
    inside = radius >= INSIDE_RADIUS and max(map(len, names)) <= INSIDE_LENGTH

    edges = _edges(linked, is_named, apart)
    between = is_named[edges].all(axis=1)
    heat = _heat(scores)[shown]
    nodes = [
        _node(points[node], radius, names[node], heat[node], is_named[node], inside)
        for node in np.lexsort((heat, is_named))  # those that matter lie on top
    ]
    labelled = [] if inside else [(*points[i], names[i]) for i in np.flatnonzero(is_named)]
    svg = render(
        _DRAWING,
        size=f"{WIDTH} {HEIGHT}",
        edges=_path(points[edges[~between]]),
        between=_path(points[edges[between]]),
        stroke=1.2 if len(edges) < 3 * len(shown) else 0.5,
        font=round(radius * (1 if max(map(len, names)) < 3 else 0.88), 1),
        nodes=Markup("".join(nodes)),
        labels=_labels(labelled, radius),
    )
    return Drawing(svg, len(shown), len(edges))


def _fit(positions: FloatArray) -> IntArray:
    """Return positions in pixels, centered, and as large as fits."""
    low, high = positions.min(axis=0), positions.max(axis=0)
    size = np.array([WIDTH, HEIGHT])
    scale = np.min((size - 2 * MARGIN) / (high - low + 1e-9), initial=LONGEST_EDGE)
    return np.rint((positions - (low + high) / 2) * scale + size / 2).astype(int)


def _edges(linked: BoolArray, is_named: BoolArray, apart: FloatArray) -> IntArray:
    """Return at most `MAX_EDGES` pairs of nodes: those at named nodes first, then the short."""
    pairs = np.argwhere(np.triu(linked))
    return pairs[np.lexsort((apart[tuple(pairs.T)], -is_named[pairs].sum(axis=1)))[:MAX_EDGES]]


def _heat(scores: FloatArray) -> IntArray:
    """Grade nodes from the graph's median score up to its highest."""
    excess = (scores - np.median(scores)).clip(0)
    return np.rint((len(HEAT) - 1) * excess / (excess.max() or 1)).astype(int)


def _node(point: IntArray, radius: float, name: str, heat: int, named: bool, inside: bool) -> str:
    x, y = point.tolist()
    text = escape(shorten(name, 2 * LABEL_LENGTH))
    look, size = (f"{HEAT[heat]} named", radius + 1.5) if named else (HEAT[heat], radius)
    circle = f'<circle class="{look}" cx="{x}" cy="{y}" r="{size:g}"'
    if inside:
        return f'{circle}/><text x="{x}" y="{y}">{text}</text>'
    return f"{circle}><title>{text}</title></circle>"


def _path(segments: IntArray) -> str:
    return "".join(f"M{a} {b}L{c} {d}" for a, b, c, d in segments.reshape(-1, 4).tolist())


def _labels(nodes: list[tuple[int, int, str]], radius: float) -> list[tuple[int, int, str]]:
    """Put each name as near to its node as the frame and the other names allow."""
    labels: list[tuple[int, int, str]] = []
    for x, y, name in nodes:
        text = shorten(name, LABEL_LENGTH)
        half = len(text) * LETTER_WIDTH // 2
        x = min(max(x, half), WIDTH - half)
        gaps = int(radius) + 8 + LABEL_HEIGHT * np.arange(len(nodes))
        taken = [b for a, b, other in labels if abs(a - x) < half + len(other) * LETTER_WIDTH / 2]
        free = (
            row
            for row in (y + np.outer(gaps, [-1, 1])).flat
            if LABEL_HEIGHT / 2 <= row <= HEIGHT - LABEL_HEIGHT / 2
            and all(abs(row - other) >= LABEL_HEIGHT for other in taken)
        )
        labels.append((x, int(next(free, y)), text))
    return labels
