"""Draw a graph with the nodes behind its score highlighted (FedCIGAR's Figure 3)."""

from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform

from client_app.pages.layout import neighborhood, place
from fedcore.arrays import BoolArray, FloatArray, IntArray, TextArray
from fedcore.pages.style import FAR, HEAT
from fedcore.pages.templates import render, shorten

MAX_NODES, MAX_EDGES = 90, 400
WIDTH, HEIGHT, MARGIN = 320, 230, 16
LONGEST_EDGE = 44
RADIUS_RANGE = (3.5, 11)
# Ids are written inside the nodes if they are short, and the nodes large enough for reading them.
# Otherwise only named nodes have text: the letter under which the list below gives their id.
INSIDE_LENGTH, INSIDE_RADIUS = 4, 6
TIP_LENGTH = 60

_DRAWING = """<svg class="graph" viewBox="0 0 {{ size }}" role="img" aria-label="The graph">
<path d="{{ edges }}" stroke-width="{{ stroke }}"/><path class="between" d="{{ between }}"/>
<g font-size="{{ font }}">
{%- for x, y, color, named, text, tip in nodes -%}
<circle class="{{ color }}{{ ' named' if named }}" cx="{{ x }}" cy="{{ y }}" r="{{ radii[named] }}">
{%- if tip %}<title>{{ tip }}</title>{% endif %}</circle>
{%- if text %}<text x="{{ x }}" y="{{ y }}">{{ text }}</text>{% endif %}
{%- endfor %}</g>
</svg>"""


class Drawing(NamedTuple):
    svg: Markup
    nodes: int  # how many it shows
    edges: int


def draw(
    adjacency: csr_array,
    ids: TextArray,
    scores: FloatArray,
    named: IntArray,
    far: BoolArray | None = None,
) -> Drawing:
    """Draw one graph, or if it is large the surroundings of the `named` nodes.

    For an alert's neighborhood, `far` marks other sites' nodes, and no list needs letters.
    """
    shown = neighborhood(adjacency, named if len(named) else np.zeros(1, int), MAX_NODES)
    if len(shown) < len(ids):
        adjacency = adjacency[shown][:, shown]
    linked, is_named = adjacency.toarray() > 0, np.isin(shown, named)
    points = _fit(place(linked))
    apart = squareform(pdist(points))
    nearest = apart.min(axis=1, where=apart > 0, initial=LONGEST_EDGE)
    radius = round(float(np.clip(0.42 * np.median(nearest), *RADIUS_RANGE)), 1)
    names = [shorten(name, TIP_LENGTH) for name in ids[shown]]
    longest = max(map(len, names))
    if radius >= INSIDE_RADIUS and longest <= INSIDE_LENGTH:
        texts, tips, font = names, [""] * len(names), radius * min(1, 2.9 / longest)
    else:
        letters = dict(zip(named, ascii_lowercase, strict=False)) if far is None else {}
        texts, tips, font = [letters.get(node, "") for node in shown], names, 11

    edges = _edges(linked, is_named, apart)
    between = is_named[edges].all(axis=1)
    heat = _heat(scores)[shown]
    colors = np.where(False if far is None else far[shown], FAR, np.take(HEAT, heat)).tolist()
    nodes = list(zip(*points.T.tolist(), colors, is_named.tolist(), texts, tips, strict=True))
    svg = render(
        _DRAWING,
        size=f"{WIDTH} {HEIGHT}",
        edges=_path(points[edges[~between]]),
        between=_path(points[edges[between]]),
        stroke=1.2 if len(edges) < 3 * len(shown) else 0.5,
        font=round(font, 1),
        radii={False: radius, True: round(max(radius, INSIDE_RADIUS) + 1.5, 1)},
        nodes=[nodes[node] for node in np.lexsort((heat, is_named))],  # those that matter on top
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


def _path(segments: IntArray) -> str:
    return "".join(f"M{a} {b}L{c} {d}" for a, b, c, d in segments.reshape(-1, 4).tolist())
