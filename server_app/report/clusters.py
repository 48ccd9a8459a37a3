"""Who was averaged with whom in each round, and where sites lie (FedCIGAR's Figure 4)."""

from collections import Counter
from itertools import count
from string import ascii_uppercase

import numpy as np
from markupsafe import Markup

from fedcore.arrays import FloatArray
from fedcore.data.problems import counted
from fedcore.pages.charts import Axis, Chart
from fedcore.pages.style import CLUSTERS
from fedcore.pages.templates import legend, render, shorten
from server_app.report.record import Record
from server_app.report.timeline import Cell, site_strips, timeline

SIZE = (380, 200)
MOST_LABELS, LABEL_LENGTH, LABEL_HEIGHT = 10, 20, 12
PHASES = {"update": Cell("update", "quiet"), "silent": Cell("silent", "faint")}
GONE = Cell("left", "faint")

_CLUSTERS = """<section id="clusters">
<h2>Clusters</h2>
<p>Sites average only within their cluster. In a silent phase the clusters stay as they are, and no
embedding is sent.</p>
<div class="columns">
<div class="wider"><h3>Membership</h3>{{ timeline }}</div>
{% if map %}<div><h3>Sites by their latest mean embedding</h3>{{ map }}{{ legend }}</div>{% endif %}
</div>
</section>"""


def clusters(record: Record) -> Markup:
    if record.settings.strategy != "cluster" or not record.history:
        return Markup()
    numbers = follow_clusters([row["clusters"] for row in record.history])
    cells = {
        site: [_cell(each[site]) if site in each else GONE for each in numbers]
        for site in record.sites
    }
    phases = ("Phase", [PHASES[row["phase"]] for row in record.history])
    embeddings = {
        site: vector for row in record.history for site, vector in row.get("embeddings", {}).items()
    }
    last = {site: cells[site][-1] for site in embeddings}
    sizes = sorted(Counter(last.values()).items())
    return render(
        _CLUSTERS,
        timeline=timeline(record.rounds, [phases, *site_strips(cells)]),
        map=_map(embeddings, last) if len(embeddings) > 1 else None,
        legend=legend((f"{cell.text}: {counted(n, 'site')}", cell.color) for cell, n in sizes),
    )


def follow_clusters(history: list[list[list[str]]]) -> list[dict[str, int]]:
    """Number each round's clusters, so that a number stays with most of a cluster's sites."""
    numbered: list[dict[str, int]] = [{}]
    for groups in reversed(history):  # the last round's clusters get the first numbers
        later, chosen = numbered[-1], dict[int, int]()
        overlaps = Counter(
            (index, later[site]) for index, group in enumerate(groups) for site in group
            if site in later
        )  # fmt: skip
        for (index, number), _ in overlaps.most_common():
            if number not in chosen.values():
                chosen.setdefault(index, number)
        unused = (number for number in count() if number not in chosen.values())
        chosen |= {index: next(unused) for index in range(len(groups)) if index not in chosen}
        numbered.append({site: chosen[i] for i, group in enumerate(groups) for site in group})
    return numbered[:0:-1]


def project(embeddings: list[list[float]]) -> tuple[FloatArray, float]:
    """Return two principal components of the means, and the share of variance that they keep."""
    # Of [mean, max, min], a small site sends only the mean, and the others grow with a site's size.
    width = max(map(len, embeddings)) // 3
    vectors = np.array([each[:width] for each in embeddings])
    directions, strengths, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    kept = np.sum(strengths[:2] ** 2) / np.sum(strengths**2) if strengths.any() else 1
    return directions[:, :2] * strengths[:2], float(kept)


def _cell(number: int) -> Cell:
    laps, letter = divmod(number, len(ascii_uppercase))
    return Cell(f"{ascii_uppercase[letter]}{laps or ''}", CLUSTERS[number % len(CLUSTERS)])


def _map(embeddings: dict[str, list[float]], cells: dict[str, Cell]) -> Markup:
    points, kept = project(list(embeddings.values()))
    # Both axes have about one scale, so that what looks far apart is far apart.
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    shape = np.array([1, 0.46])
    reach = 0.56 * np.max(np.ptp(points, axis=0) / shape) * shape
    x, y = map(Axis.between, middle - reach, middle + reach)
    chart = Chart(x, y, SIZE, f"two principal components, {kept:.0%} of the variance")
    for site, point in zip(embeddings, points, strict=True):
        chart.dot(point[0], point[1], cells[site].color, site)
    if len(points) <= MOST_LABELS:
        _name_dots(chart, list(embeddings), points)
    return chart.svg("The sites' embeddings in two dimensions")


def _name_dots(chart: Chart, sites: list[str], points: FloatArray) -> None:
    """Write names from the top down, each below the last one in its half of the chart."""
    across, down = chart.across(points[:, 0]), chart.down(points[:, 1])
    lowest = {True: -np.inf, False: -np.inf}
    for index in np.argsort(down, kind="stable"):
        half = bool(across[index] < chart.width / 2)
        lowest[half] = max(down[index], lowest[half] + LABEL_HEIGHT)
        chart.label(across[index], lowest[half], shorten(sites[index], LABEL_LENGTH), gap=12)
