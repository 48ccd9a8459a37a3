"""A grid that can be made to fail, and a job whose right answers are known."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import Error, Message

from client_app.anomaly import job as anomaly_job
from client_app.handler import forget_sites
from client_app.job import Outcome
from fedcore.learner import Learner, Update
from fedcore.measures import Measure
from fedcore.messages import Request
from fedcore.records import from_record, to_record
from fedcore.releases import NETWORK_WEIGHTS
from fedcore.settings import resolve
from server_app.roster import read_reply
from server_app.run_folder import RunFolder
from trellis.local import FIRST_NODE_ID, LocalGrid, node_configs, run_locally


class FaultyGrid(LocalGrid):
    """`fault(grid, site index, asked)` runs once a site has worked, and may answer with a word.

    `asked` has the `request`, and the `step` and `round` that it led to.
    """

    def __init__(self, configs, fault):
        super().__init__(configs)
        self.fault = fault
        self.offline = set()
        self.late = []
        self.answered = []

    def get_node_ids(self):
        return [node for node in self.contexts if node - FIRST_NODE_ID not in self.offline]

    def pull_messages(self, message_ids):
        while self.late and self.late[0][0] in {asked.round for _, asked, _ in self.answered}:
            yield self.late.pop()[1]
        yield from filter(None, super().pull_messages(message_ids))

    def deliver(self, message):
        index = message.metadata.dst_node_id - FIRST_NODE_ID
        request = Request.unpack(from_record(message.content))
        reply = super().deliver(message)
        step = read_reply(reply).step
        name, round = (step.name, step.round) if step else (request.kind, 0)
        asked = SimpleNamespace(request=request, step=name, round=round)
        fault = self.fault(self, index, asked)
        if fault == "die":
            self.offline.add(index)
            return Message(Error(5, "node unavailable"), reply_to=message)
        if fault == "restart":
            forget_sites()
            message.content = to_record(request.pack())
            reply = super().deliver(message)
        if fault == "late":
            self.late.append((round + 1, reply))
            return None
        self.answered.append((index, asked, read_reply(reply)))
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


class Counting(Learner):
    """A site whose name ends in i sends the weight i + 1, and reports what it was handed."""

    name = "counting"
    broken = None  # (site number, round) at which the loss is NaN

    def __init__(self, site):
        super().__init__(site.settings.rounds, worked=np.array(0), received=np.zeros(0))
        self.number = int(site.name[-1])

    def step(self, group):
        self.state["worked"] = self.state["worked"] + 1
        round = self.steps + 1
        loss = np.nan if (self.number, round) == self.broken else 0.0
        metrics = {"loss": loss, "steps": self.state["worked"], "sent": self.number + 1}
        if self.steps:
            metrics["received"] = self.state["received"][-1]
        measures = {name: Measure(float(value)) for name, value in metrics.items()}
        return Update({NETWORK_WEIGHTS: np.array([self.number + 1.0])}, measures, round)

    def absorb(self, totals):
        self.state["received"] = np.append(self.state["received"], totals[NETWORK_WEIGHTS])


@pytest.fixture
def counting_job(monkeypatch):
    async def count(site, federation):
        counting = await federation.fit(Counting(site))
        return Outcome({"all_received": Measure(counting.state["received"].sum())})

    monkeypatch.setattr(anomaly_job, "detect", count)
    monkeypatch.setitem(vars(NETWORK_WEIGHTS), "used", lambda _: True)
    return Counting
