"""What differential privacy costs, as a table and as the plot docs/epsilon.svg.

    python -m benchmarks.accuracy epsilon && python -m benchmarks.accuracy.privacy

The noise comes from the operating system, so these figures do not repeat exactly.
"""

import re
import tempfile
from pathlib import Path
from statistics import mean

import pandas as pd
from sklearn.metrics import average_precision_score

import trellis
from benchmarks.accuracy.cases import Results
from benchmarks.accuracy.tables import Cell, Keys, Outcome, Table, percent
from fedcore.data import benchmarks
from fedcore.data.forms import GraphPart, Split
from fedcore.pages.charts import Axis, Chart
from fedcore.settings import Settings

EPSILONS = (0.5, 2, 8)
SEEDS = range(3)
ROOT = Path(__file__).parents[2]
STYLE = """<svg xmlns="http://www.w3.org/2000/svg" style="background:white" width="560"
 height="300" viewBox="0 0 560 300"><style>text{font:12px sans-serif;fill:#333} .grid{stroke:#ddd}
.line{fill:none;stroke-width:2} .alone{stroke-dasharray:4 4;stroke-width:1}
.c0{stroke:#0072b2} .c1{stroke:#d55e00} .c2{stroke:#009e73} circle{fill:white}</style>"""


def measure(settings: Settings) -> Outcome:
    """Return the average precision over the test nodes of all sites together."""
    sites, tested = benchmarks.count_sites(settings), []
    with tempfile.TemporaryDirectory() as out:
        trellis.run(settings=settings.model_dump(exclude_unset=True), out=out)
        for name, part in (benchmarks.load_site(settings, i, sites) for i in range(sites)):
            assert isinstance(part, GraphPart)
            path = Path(out, "sites", name, "predictions.csv")
            table = pd.read_csv(path, dtype={"node": str}, index_col="node").loc[part.node_ids]
            table["truth"] = part.labels.values[part.labels.codes] == "1"
            tested.append(table[part.split == Split.TEST])
    pooled = pd.concat(tested)
    return {"precision": 100 * average_precision_score(pooled["truth"], pooled["score"])}


def row(keys: Keys) -> list[Cell]:
    fraud = {"measure": "privacy", "task": "nodes", "dataset": "AMLSim", "sites": 4, **keys}
    return [
        Cell([fraud], lambda outcome: outcome["precision"]),
        percent({"task": "nodes", "dataset": "Cora", **keys}, "accuracy"),
        percent({"dataset": "DHFR", "sites": 10, **keys}, "auc"),
    ]


COLUMNS = ["AMLSim: average precision", "Cora: accuracy", "DHFR: AUC"]
ROWS = {
    "`strategy=alone`": row({"strategy": "alone"}),
    **{f"`epsilon={epsilon}`": row({"epsilon": epsilon}) for epsilon in EPSILONS},
    "No `epsilon`": row({}),
}
TABLES = [Table("epsilon", "In percent.", COLUMNS, ROWS, most_seeds=len(SEEDS))]


def plot(results: Results) -> str:
    def figure(cell: Cell) -> float:
        return mean(cell.read(results.find({**cell.runs[0], "seed": seed})) for seed in SEEDS)

    caption = "epsilon; dashed lines are each site alone"
    chart = Chart(Axis.between(0, 8), Axis.between(50, 85), (560, 300), caption)
    for index, title in enumerate(COLUMNS):
        alone, *private, _ = (figure(cells[index]) for cells in ROWS.values())
        chart.line([0, 8], [alone, alone], f"c{index} alone", "alone")
        chart.line(EPSILONS, private, f"c{index}", title)
        for epsilon, value in zip(EPSILONS, private, strict=True):
            chart.dot(epsilon, value, f"c{index}", f"{value:.1f}")
        below = 12 if index == 2 else -12
        chart.label(float(chart.across(8)), float(chart.down(private[-1])) + below, title, gap=10)
    marks = re.split(r"</?svg[^>]*>", str(chart.svg(caption)))[1]
    return f"{STYLE}{marks}</svg>\n"


if __name__ == "__main__":
    found = Results(ROOT / "benchmarks" / "results", {"device": "cpu"})
    (ROOT / "docs" / "epsilon.svg").write_text(plot(found))
