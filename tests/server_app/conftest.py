"""A grid that can be made to fail, and a job whose right answers are known."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import Error, Message

from client_app import training
from client_app.handler import forget_sites
from client_app.job import Outbox
from fedcore.measures import Measure
from fedcore.messages import Request
from fedcore.records import from_record, to_record
from fedcore.settings import resolve
from server_app.phases import anomaly
from server_app.phases.step import Step
from server_app.roster import read_reply
from server_app.run_folder import RunFolder
from trellis.local import FIRST_NODE_ID, LocalGrid, node_configs, run_locally


class FaultyGrid(LocalGrid):
    """`fault(grid, site index, request)` runs before each message, and may answer with a word."""

    def __init__(self, configs, fault):
        super().__init__(configs)
        self.fault = fault
        self.offline = set()
        self.late = []
        self.answered = []

    def get_node_ids(self):
        return [node for node in self.contexts if node - FIRST_NODE_ID not in self.offline]

    def pull_messages(self, message_ids):
        while self.late and self.late[0][0] in self.answered_rounds():
            yield self.late.pop()[1]
        yield from filter(None, super().pull_messages(message_ids))

    def answered_rounds(self):
        return {request.round for _, request, _ in self.answered}

    def deliver(self, message):
        index = message.metadata.dst_node_id - FIRST_NODE_ID
        request = Request.unpack(from_record(message.content))
        fault = self.fault(self, index, request)
        message.content = to_record(request.pack())
        if fault == "die":
            self.offline.add(index)
            return Message(Error(5, "node unavailable"), reply_to=message)
        if fault == "restart":
            forget_sites()
        reply = super().deliver(message)
        if fault == "late":
            self.late.append((request.round + 1, reply))
            return None
        self.answered.append((index, request, read_reply(reply)))
        return reply


@pytest.fixture
def federate(tmp_path):
    """Run in `tmp_path / out` on a faulty grid, and return what the run left behind."""

    def federate(keys=(), fault=lambda *_: None, out="run", nodes=3, sources=(), offline=()):
        keys = {"rounds": 4, "pages": False, "out": str(tmp_path / out)} | dict(keys)
        grid = FaultyGrid(node_configs(nodes, sources), fault)
        grid.offline |= set(offline)
        run_locally(resolve(keys), grid)
        folder = RunFolder(tmp_path / out)
        summary = json.loads(folder.summary.read_text())
        tables = {path.parent.name: path.read_text() for path in folder.path.glob("sites/*/*.csv")}
        return SimpleNamespace(
            summary=summary,
            history=folder.history(),
            grid=grid,
            folder=folder,
            tables=tables,
            sites=list(summary["sites"]),
        )

    return federate


class CountingJob:
    """A site whose name ends in i sends the weight i + 1, and reports what it was handed."""

    broken = None  # (site number, round) at which the loss is NaN

    def __init__(self, setup):
        self.number = int(setup.name[-1])
        self.steps = 0

    def train(self, inbox):
        self.steps += 1
        loss = np.nan if (self.number, inbox.round) == self.broken else 0.0
        metrics = {"loss": Measure(loss), "steps": Measure(self.steps)}
        metrics["sent"] = Measure(self.number + 1)
        if inbox.weights is not None:
            metrics["received"] = Measure(float(inbox.weights[0]))
            metrics["goodness"] = Measure(-abs(inbox.round - 3))
        return Outbox(metrics, weights=np.array([self.number + 1, inbox.round], np.float32))

    def close(self, inbox):
        return Outbox({"round_delivered": Measure(float(inbox.weights[1]))})

    def state(self):
        return {"steps": np.array(self.steps)}

    def restore(self, state):
        self.steps = int(state["steps"])


@pytest.fixture
def counting_job(monkeypatch):
    def steps(settings):
        rounds = [Step("train", n + 1, select_by="goodness") for n in range(settings.rounds)]
        return [*rounds, Step("close", deliver_best=True)]

    monkeypatch.setattr(training, "_build_job", CountingJob)
    monkeypatch.setattr(anomaly, "steps", steps)
    return CountingJob
