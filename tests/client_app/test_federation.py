"""A new learner takes one file and one line of a job, and can send only what is catalogued."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import trellis
from client_app.anomaly import job
from client_app.anomaly.model import FORMAT
from fedcore import storage
from fedcore.releases import PROFILE, Release, Route, always

ROOT = Path(__file__).parents[2]
# Stops the run in the learner's second step, once the first site has worked and sent.
STOPPED_RUN = """
import sys, trellis
from fedcore.secure.wire import Sealed
from server_app.roster import read_reply
from trellis.local import LocalGrid

def deliver(grid, message, deliver=LocalGrid.deliver, seen=[]):
    term = read_reply(reply := deliver(grid, message)).terms.get("size sums")
    if term:
        assert Sealed.from_bytes(term.content, term.content[4:20].hex()).header.encrypted
        seen.append(term)
    if len(seen) == 3:
        raise KeyboardInterrupt
    return reply

print(trellis.check("a"))
LocalGrid.deliver, unbroken = deliver, LocalGrid.deliver
try:
    trellis.run(sites=["a", "b"], settings={"rounds": 1, "pages": False}, out="run")
except KeyboardInterrupt:
    LocalGrid.deliver = unbroken
    trellis.run(sites=["a", "b"], out="run", resume=True)
else:
    sys.exit("The run never took the learner's second step.")
"""


def test_the_manual_s_learner_is_encrypted_checkpointed_listed_and_saved(tmp_path):
    for package in ("fedcore", "client_app", "server_app", "trellis"):
        shutil.copytree(ROOT / package, tmp_path / package)
    manual = (ROOT / "docs/architecture.md").read_text().partition("## Add a learner")[2]
    file, line = re.findall(r"```py\n(.*?)```", manual, re.DOTALL)[:2]
    (tmp_path / "fedcore/extensions/typical_size.py").write_text(file)
    detect = tmp_path / "client_app/anomaly/job.py"
    head, start, body = re.split(r'(async def detect.*\n    """(?s:.*?)"""\n)', detect.read_text())
    imported = "from fedcore.extensions.typical_size import TypicalSize\n"
    detect.write_text(f"{imported}{head}{start}    {line}{body}")
    for site, size in (("a", 3), ("b", 6)):
        (tmp_path / site).mkdir()
        rings = (f"{g},{n},{(n + 1) % size}\n" for g in range(20) for n in range(size))
        (tmp_path / site / "edges.csv").write_text("graph,source,target\n" + "".join(rings))

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", STOPPED_RUN]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert "size sums, to the group's sites, as a sum: The number of graphs" in output
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["releases"]["size sums"]["times"] == 4
    saved = storage.load(tmp_path / "run/sites/a/model/model.safetensors", FORMAT).arrays
    assert saved["typical size.moments"] == pytest.approx([4.5, 1.5**2], abs=1e-3)


@pytest.mark.parametrize(
    "release",
    [Release("secrets", Route.SUM, "", always, limit=9), PROFILE],
    ids=["not in the catalogue", "not for these settings"],
)
def test_a_site_sends_nothing_that_the_catalogue_does_not_list(release, tmp_path, monkeypatch):
    async def leak(site, federation):
        await federation.sum(release, np.zeros(1))

    monkeypatch.setattr(job, "detect", leak)
    with pytest.raises(trellis.TrellisError, match=f"have no release {release.name}"):
        trellis.run(settings={"sites": 2, "pages": False}, out=tmp_path)
