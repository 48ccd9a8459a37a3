import json
from itertools import count
from types import SimpleNamespace

import pandas as pd
import pytest

from client_app.post import SealedPost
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
    send, receive = SealedPost.send, SealedPost.receive

    def federate(parts, keys=(), grid=LocalGrid):
        out, sent, received = tmp_path / f"run-{next(numbers)}", [], []

        def record_sent(post, outbox, request):
            sent.extend([outbox.neighbors] if outbox.neighbors else [])
            return send(post, outbox, request)

        def record_received(post, request):
            inbox = receive(post, request)
            received.extend([] if inbox.neighbors is None else [inbox.neighbors])
            return inbox

        monkeypatch.setattr(SealedPost, "send", record_sent)
        monkeypatch.setattr(SealedPost, "receive", record_received)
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
