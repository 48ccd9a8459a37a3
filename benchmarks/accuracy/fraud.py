"""Find a rare class at 4 sites, beside boosted trees at each site alone and on the pooled graph.

    python -m benchmarks.accuracy.fraud

Figures are over the test nodes of all sites together. Finished cases are kept in `--results`, so
empty that folder after a change to the code.
"""

import argparse
import json
import logging
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.references.boosting import rival_scores
from client_app.source import Source
from fedcore.data import benchmarks
from fedcore.data.forms import Categories, Features, GraphPart, Split
from fedcore.log import log, log_to_console
from fedcore.settings import Settings, resolve
from trellis.local import LocalGrid, node_configs, run_locally

SITES = 4
DATASETS = ("AMLSim", "Tolokers", "Minesweeper")
POSITIVE = "1"
# Neither encryption nor the comparison with training alone changes a score.
QUICKER = {"encrypt": False, "classifier.compare-alone": False, "pages": False, "device": "cpu"}
PRECISION, FLAGGED = "Average precision", "Negatives flagged"


@dataclass(frozen=True)
class Case:
    """A row of a table. `method` is a rival, or a value of `neighbors`."""

    method: str
    partition: str = "dirichlet"
    network: bool = True
    labels: str = "all"  # or a key of `thinned`

    @property
    def key(self) -> str:
        return f"{self.method}-{self.partition}-{self.network}-{self.labels}"


MODES = {f"`neighbors={mode}`": Case(mode) for mode in ("none", "scores", "features-1hop")}
TABLES = {
    "main": (
        PRECISION,
        DATASETS,
        {
            "Rival, alone": Case("alone"),
            "Rival, pooled": Case("pooled"),
            **MODES,
            "Communities: rival, alone": Case("alone", "community"),
            "Communities: `neighbors=scores`": Case("scores", "community"),
            "The same without the network": Case("scores", "community", network=False),
        },
    ),
    "flagged": (FLAGGED, DATASETS, MODES),
    "labels": (
        PRECISION,
        ["AMLSim"],
        {
            "Positives only": Case("scores", labels="positives"),
            "Half of the positives only": Case("scores", labels="half"),
            "1% labelled, no node columns": Case("scores", labels="few"),
            "The same: rival, alone": Case("alone", labels="few"),
            "The same: rival, pooled": Case("pooled", labels="few"),
        },
    ),
}


def thinned(part: GraphPart, labels: str, seed: int) -> GraphPart:
    """Return the part with fewer train and val labels. Test labels stay."""
    if labels == "all":
        return part
    ids = part.node_ids.astype(int)
    chance = np.random.default_rng(seed).random(ids.max() + 1)[ids]
    is_positive = part.labels.values[part.labels.codes] == POSITIVE
    kept = {
        "positives": is_positive,
        "half": is_positive & (chance < 0.5),
        "few": chance < 0.01 / 0.6,  # train and val are 60% of the nodes
    }[labels] | (part.split == Split.TEST)
    return replace(
        part,
        split=np.where(kept, part.split, Split.NONE).astype(np.int8),
        labels=Categories(np.where(kept, part.labels.codes, -1), part.labels.values),
        features=Features(len(ids)) if labels == "few" else part.features,
        positive=POSITIVE,
    )


def measure(dataset: str, case: Case, seed: int) -> dict[str, float]:
    """Return a case's average precision, and its share of negatives flagged."""
    keys = {"task": "nodes", "dataset": dataset, "seed": seed, "partition": case.partition}
    sites = 1 if case.method == "pooled" else SITES
    dealt = (benchmarks.load_site(resolve(keys), index, sites) for index in range(sites))
    parts = {name: thinned(part, case.labels, seed) for name, part in dealt}
    if case.method in ("alone", "pooled"):
        scores = [rival_scores(part, POSITIVE, seed) for part in parts.values()]
        table = pd.DataFrame({"score": np.concatenate(scores), "flagged": False})
    else:
        keys |= QUICKER | {"neighbors": case.method}
        keys |= {} if case.network else {"classifier.network": "none"}
        with tempfile.TemporaryDirectory() as folder:
            table = _predictions(resolve(keys | {"out": folder}), parts)
    tested = np.concatenate([part.split == Split.TEST for part in parts.values()])
    labels = np.concatenate([part.labels.values[part.labels.codes] for part in parts.values()])
    truth, table = labels[tested] == POSITIVE, table[tested]
    return {
        PRECISION: 100 * average_precision_score(truth, table["score"]),
        FLAGGED: 100 * table["flagged"][~truth].mean(),
    }


def _predictions(settings: Settings, parts: dict[str, GraphPart]) -> pd.DataFrame:
    """Run, and return all sites' predictions in the order of their nodes."""
    sources = [Source(name, part) for name, part in parts.items()]
    run_locally(settings, LocalGrid(node_configs(len(sources), sources)))
    folder = Path(str(settings.out)) / "sites"
    return pd.concat(
        pd.read_csv(folder / name / "predictions.csv", dtype={"node": str})
        .set_index("node")
        .loc[part.node_ids]
        for name, part in parts.items()
    )


def cell(dataset: str, case: Case, figure: str, seeds: Sequence[int], results: Path) -> str:
    values = []
    for seed in seeds:
        path = results / f"{dataset}-{case.key}-{seed}.json"
        if not path.exists():
            path.write_text(json.dumps(measure(dataset, case, seed)))
        values.append(json.loads(path.read_text())[figure])
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE", help=f"by default all of: {', '.join(TABLES)}")
    add("--seeds", type=int, nargs="+", default=list(range(5)))
    add("--results", type=Path, default=Path(__file__).parents[1] / "results" / "fraud")
    given = parser.parse_args()
    given.results.mkdir(parents=True, exist_ok=True)
    log_to_console()
    log.setLevel(logging.ERROR)
    for name in given.tables or TABLES:
        figure, datasets, rows = TABLES[name]
        print(f"\n| {figure} | {' | '.join(datasets)} |\n|{'---|' * (len(datasets) + 1)}")
        for title, case in rows.items():
            cells = (cell(each, case, figure, given.seeds, given.results) for each in datasets)
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
