import json
from itertools import count
from types import SimpleNamespace

import pandas as pd
import pytest

from client_app.edges import CrossEdges
from client_app.source import Source
from fedcore.settings import resolve
from trellis.local import LocalGrid, node_configs, run_locally

QUICK = {
    "task": "nodes",
    "encrypt": False,
    "pages": False,
    "device": "cpu",
    "rounds": 3,
    "classifier.network": "gcn",
    "classifier.learning-rate": 0.05,
    "classifier.scorer-steps": 3,
    "classifier.hops": 3,
}


@pytest.fixture
def federate(tmp_path, monkeypatch):
    """Run on these parts of a graph. `sent` and `received` hold each neighbor sum, by site."""
    numbers = count()
    neighbor_sum = CrossEdges.sum

    def federate(parts, keys=(), grid=LocalGrid):
        out, sent, received = tmp_path / f"run-{next(numbers)}", [], []

        async def record(edges, release, terms, relay=None):
            sent.append(terms)
            received.append(await neighbor_sum(edges, release, terms, relay))
            return received[-1]

        monkeypatch.setattr(CrossEdges, "sum", record)
        sites = len(parts)
        sources = [Source(f"site-{index}", part) for index, part in enumerate(parts)]
        settings = resolve(QUICK | {"out": str(out)} | dict(keys))
        run_locally(settings, grid(node_configs(sites, sources)))
        folders = [out / "sites" / source.name for source in sources]
        summary = json.loads((out / "summary.json").read_text())
        text = {"node": str, "prediction": str}
        return SimpleNamespace(
            summary=summary,
            metrics=summary["metrics"],
            tables=[pd.read_csv(folder / "predictions.csv", dtype=text) for folder in folders],
            models=[folder / "model" for folder in folders],
            sent=[sent[index::sites] for index in range(sites)],
            received=[received[index::sites] for index in range(sites)],
        )

    return federate
