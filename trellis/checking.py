"""`trellis check`: what a folder is read as, and what of it would leave the site."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from fedcore.arrays import FloatArray
from fedcore.consent import RISKS, consents_needed
from fedcore.data.folder import SiteFolder, build
from fedcore.data.forms import Features, GraphPart, GraphSet, Label, SiteData, Split
from fedcore.data.layout import Layout
from fedcore.data.listing import Folder
from fedcore.data.problems import counted, listed, printable
from fedcore.data.schema import Outline
from fedcore.data.source import OpenFolder
from fedcore.data.spellings import MISSING
from fedcore.progress import showing
from fedcore.releases import OUTLINE, catalogue
from fedcore.settings import Settings, resolve

MOST_NAMES = 30


@showing("Reading")
def check(
    folder: Path | str, task: str | None = None, settings: Mapping[str, Any] | None = None
) -> str:
    """Describe a site's folder, in a run with `settings`. A `DataError` lists every problem."""
    source = Folder(Path(folder)).open(task)
    site = build(source)
    chosen = site.policy.settle(resolve({**(settings or {}), "task": source.task}))
    outline = Outline.of(site.data)
    data = site.data
    sections = {
        "Files": [
            f"{table.file}: {counted(len(table), 'row')} of {role}"
            for role, table in source.tables.items()
        ],
        "Read as": _graphs(data) if isinstance(data, GraphSet) else _part(data),
        "Features": _features(data.features, outline) or ["none, so only the structure is used"],
        "Edges": _edges(source, data, outline),
        "Merged, ignored or decided": site.notices or ["nothing"],
        "What would leave this site": list(_disclosures(site, outline, chosen)),
    }
    lines = [f"Site {site.name} is ready for task={source.task}."]
    for title, entries in sections.items():
        lines += ["", title, *(f"  {entry}" for entry in entries)]
    return "\n".join(map(printable, lines))


def _graphs(data: GraphSet) -> list[str]:
    counts, sizes = data.counts(), np.diff(data.ptr)
    labels = {label: np.count_nonzero(data.labels == label) for label in Label}
    return [
        f"{counted(counts['graphs'], 'graph')} of {sizes.min():,} to {sizes.max():,} nodes, "
        f"with {counted(counts['nodes'], 'node')} and {counted(counts['edges'], 'edge')} in all",
        f"split: {counts['train']:,} train, {counts['graphs'] - counts['train']:,} only scored",
        f"labels: {labels[Label.NORMAL]:,} normal, {labels[Label.ANOMALY]:,} anomaly, "
        f"{labels[Label.UNKNOWN]:,} unknown",
    ]


def _part(data: GraphPart) -> list[str]:
    counts = data.counts()
    split = np.bincount(data.split, minlength=len(Split))
    unknown, *sizes = np.bincount(data.labels.codes + 1, minlength=len(data.labels.values) + 1)
    classes = [f"{size:,} {name!r}" for name, size in zip(data.labels.values, sizes, strict=True)]
    shortened = classes if len(classes) <= MOST_NAMES else [*classes[:MOST_NAMES], "..."]
    return [
        f"{counted(counts['nodes'], 'node')} and {counted(counts['edges'], 'edge')}, of which "
        f"{counts['cross_edges']:,} lead to {counted(len(data.far_names), 'node')} of other sites",
        f"split: {', '.join(f'{split[part]:,} {part.name.lower()}' for part in Split if part)}",
        f"labels: {', '.join([*shortened, f'{unknown:,} unknown'])}",
    ]


def _edges(source: OpenFolder, data: SiteData, outline: Outline) -> list[str]:
    reason, edges = source.decided.direction, data.edges
    if source.structure == "molecules":
        return ["bonds, without direction"]
    if edges is None or outline.edges is None:
        return [f"undirected, as {reason}. Repeats are merged and self loops ignored"]
    noun = {"transactions": "transaction", "events": "step"}.get(source.structure, "edge")
    kind, repeats = ("directed", "count") if edges.directed else ("undirected", "are merged")
    lines = [f"{counted(edges.features.nodes, f'{kind} {noun}')}, as {reason}. Repeats {repeats}"]
    if edges.time is not None:
        lines.append(f"{source.edges.roles['time']!r}: the time, {_period(source, edges.time)}")
    return lines + _features(edges.features, outline.edges)


def _period(source: OpenFolder, time: FloatArray) -> str:
    if np.isnan(time).all():
        return "blank throughout"
    cells = source.edges["time"]
    ends = [f"{end:.15g}" for end in (np.nanmin(time), np.nanmax(time))]
    if re.match(r"\d{4}[-/]\d\d[-/]", pc.max(cells.keep(~cells.among(MISSING)).text).as_py()):
        ends = [f"{np.datetime64(int(float(end)), 's')} UTC" for end in ends]
    else:
        ends[1] += " in a unit that all sites must share"
    blanks = np.isnan(time).sum()
    return " to ".join(ends) + (f", {blanks:,} blank" if blanks else "")


def _features(features: Features, outline: Layout) -> list[str]:
    numeric = [
        f"{name!r}: numeric, {np.nanmin(values):.6g} to {np.nanmax(values):.6g}"
        + (f", {blanks:,} blank" if (blanks := np.isnan(values).sum()) else "")
        for name in outline.named("numeric")
        for values in [features.numeric[name]]
    ]
    categorical = [
        f"{name!r}: categorical, {counted(len(values), 'value')} ({listed(list(values), 5)})"
        for name, (_, values) in features.categorical.items()
    ]
    lines = []
    for columns in (numeric, categorical):
        lines += columns[:MOST_NAMES]
        if len(columns) > MOST_NAMES:
            lines.append(f"and {len(columns) - MOST_NAMES:,} more of that kind")
    if flags := outline.named("flag"):
        lines.append(f"{listed(flags, MOST_NAMES)}: 0 or 1")
    if blank := outline.named("blank"):
        lines.append(f"{listed(blank, MOST_NAMES)}: blank throughout")
    if sparse := features.sparse:
        names = counted(len(sparse.names), "sparse feature")
        lines.append(f"{names}, with {counted(sparse.matrix.nnz, 'value')}")
    if outline.indicators:
        lines.append(f"{outline.indicators} for each atom: element, hydrogens, charge and rings")
    return lines


def _disclosures(site: SiteFolder, outline: Outline, settings: Settings) -> Iterator[str]:
    releases, allowed = catalogue(settings).values(), site.policy.allow
    yield from (f"{each.name}, to {each.reader(settings)}: {each.shows}" for each in releases)
    counts = ", ".join(f"{name}={count:,}" for name, count in site.data.counts().items())
    yield f"Here the numbers in the hello are {counts}."
    columns = [*outline.columns, *(outline.edges.columns if outline.edges else [])]
    named = {"names and kinds of the columns": columns, "classes": outline.classes}
    names = [f"the {what} {listed(each)}" for what, each in named.items() if each]
    if names and OUTLINE in releases:
        yield f"Here the outline holds {' and '.join(names)}."
    for word in sorted(allowed):
        yield f"if a run asks, as site.yaml allows {word}: {RISKS[word]}"
    for word, setting in consents_needed(settings).items():
        if word not in allowed:
            yield f"This site refuses {setting}, until site.yaml allows {word}."
    if isinstance(site.data, GraphPart):
        yield _single_terms(site.data)
    yield "A run that asks for more is refused. docs/privacy.md says what sums can reveal."


def _single_terms(data: GraphPart) -> str:
    own, (source, target) = len(data.node_ids), data.edge_index
    terms = np.bincount(target[(source < own) & (target >= own)] - own)
    return (
        f"With `allow: [scores]`, this site adds to the sums of {counted(len(terms), 'node')} of "
        f"other sites. To {np.count_nonzero(terms == 1):,} of them it adds a single node's scores."
    )
