"""How often is the first job that an explanation names one in which a fault was injected?"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import trellis
from benchmarks.accuracy.tables import Outcome
from fedcore.data.trace_benchmarks import load_whole
from fedcore.settings import Settings


def measure(settings: Settings) -> Outcome:
    """Return that share in percent, and chance's, over the faulty runs of a workflow. An
    explanation that names no job counts as wrong."""
    keys = settings.model_dump(exclude_unset=True) | {"pages": False}
    with tempfile.TemporaryDirectory() as folder:
        trellis.run(settings=keys, out=Path(folder) / "run")
        table = pd.concat(map(pd.read_csv, Path(folder).glob("run/sites/*/scores.csv")))
    graphs, faults, node_faults = load_whole(settings.dataset, settings.data_root)
    owners = np.repeat(graphs.graph_ids, np.diff(graphs.ptr))
    faulty = pd.Series(
        node_faults != "", index=pd.MultiIndex.from_arrays([owners, graphs.node_ids])
    )
    table = table[table["graph"].isin(graphs.graph_ids[faults != ""])]
    named = table["explanation"].str.extract(r"of node (\S+)")[0]
    right = faulty.reindex(pd.MultiIndex.from_arrays([table["graph"], named]), fill_value=False)
    return {
        "all": 100 * right.mean(),
        "flagged": 100 * right[table["flagged"].to_numpy()].mean(),
        "chance": 100 * faulty[table["graph"]].mean(),
    }
