"""`trellis check`: what a folder is read as, and what of it would leave the site."""

from pathlib import Path

import numpy as np

from fedcore.consent import RISKS
from fedcore.data.folder import SiteFolder, build
from fedcore.data.forms import Features, GraphPart, GraphSet, Label, Split
from fedcore.data.problems import counted, listed, printable
from fedcore.data.schema import Outline
from fedcore.data.source import Folder

MOST_NAMES = 30


def check(folder: Path | str, task: str | None = None) -> str:
    """Describe a site's folder. A `DataError` lists every problem instead."""
    source = Folder(Path(folder)).open(task)
    site = build(source)
    outline = Outline.of(site.data)
    data = site.data
    sections = {
        "Files": [
            f"{table.file}: {counted(len(table), 'row')} of {role}"
            for role, table in source.tables.items()
        ],
        "Read as": _graphs(data) if isinstance(data, GraphSet) else _part(data),
        "Features": _features(data.features, outline),
        "Merged, ignored or decided": site.notices or ["nothing"],
        "What would leave this site": _disclosures(site, outline),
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


def _features(features: Features, outline: Outline) -> list[str]:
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
    return lines or ["none, so only the structure is used"]


def _disclosures(site: SiteFolder, outline: Outline) -> list[str]:
    counts = ", ".join(f"{name}={count:,}" for name, count in site.data.counts().items())
    coordinator = [f"the site's name, counts ({counts}), metrics and a fingerprint of the schema"]
    others = ["model weights, summed with other sites' and encrypted on the way"]
    others.append("the counts above, summed over all sites")
    if outline.columns:
        others.append(f"the names and kinds of the columns {listed(list(outline.columns))}")
    if outline.named("numeric"):
        others.append("each numeric column's scale, mean and deviation over all sites together")
    if outline.named("categorical") or outline.sparse_buckets:
        others.append("roughly how many categories or sparse features there are, but no list")
    if isinstance(site.data, GraphSet):
        coordinator.append("one embedding of the whole site, by which sites are clustered")
    else:
        coordinator.append("keyed pseudonyms of nodes on edges between sites")
        others.append(f"the names of the classes ({listed(outline.classes) or 'none'})")
        others.append("sums of predicted classes over their nodes' neighbors at this site")
        if outline.named("flag") or outline.named("categorical") or outline.sparse_buckets:
            others.append(
                "how many nodes of all sites have each 0/1 column, hashed category or sparse "
                "feature, in which a guessed value can be looked up"
            )
        others.append("statistics of which classes are adjacent, summed over all sites")
    return [
        *(f"to the coordinator: {item}" for item in coordinator),
        *(f"to other sites: {item}" for item in others),
        *(f"if a run asks, as site.yaml allows {key}: {RISKS[key]}" for key in sorted(site.allow)),
        "A run that asks for more is refused. docs/privacy.md says what sums can reveal.",
    ]
