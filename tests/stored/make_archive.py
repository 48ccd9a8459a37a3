"""Store what this release writes, for every later one to open. Never replace a released archive.

python tests/stored/make_archive.py tests/stored/version-N
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import trellis
from client_app.source import read_source
from fedcore.settings import resolve
from server_app.roster import read_reply
from trellis.local import LocalGrid, node_configs, run_locally

SITES = ["a", "b", "c"]
KEYS = {"rounds": 4, "pages": False, "site-names": SITES, "network.hidden": 4}


class StoppingGrid(LocalGrid):
    def deliver(self, message):
        step = read_reply(reply := super().deliver(message)).step
        if step and step.round == 3:
            raise KeyboardInterrupt
        return reply


def rings(random, site):
    """Forty rings of eight nodes, each with two chords."""
    graph, node = np.divmod(np.arange(320), 8)
    ring = pd.DataFrame({"graph": graph, "source": node, "target": (node + 1) % 8})
    chords = ring[node < 2].assign(target=random.integers(3, 7, 80))
    nodes = pd.DataFrame({"graph": graph, "node": node, **features(random, 320)})
    return {"nodes": nodes, "edges": pd.concat([ring, chords])}


def part_of_a_graph(random, site):
    """Every third node of a graph whose nodes are linked to the next two."""
    own = np.arange(site, 180, len(SITES))
    nodes = pd.DataFrame({"node": own, **features(random, len(own))})
    nodes["label"] = np.where(nodes.amount + own / 90 > 1, "high", "low")
    links = [pd.DataFrame({"source": own, "target": (own + step) % 180}) for step in (-2, -1, 1, 2)]
    return {"nodes": nodes, "edges": pd.concat(links)}


def features(random, nodes):
    return {"kind": random.choice(["x", "y", "z"], nodes), "amount": random.normal(size=nodes)}


def store(task, tables):
    folders = {name: Path(task, "data", name) for name in SITES}
    for site, folder in enumerate(folders.values()):
        folder.mkdir(parents=True)
        for name, table in tables(np.random.default_rng(site), site).items():
            table.round(3).to_csv(folder / f"{name}.csv", index=False)

    settings = resolve(KEYS | {"task": task, "out": str(Path(task, "stopped").resolve())})
    sources = [read_source(folder, settings, None) for folder in folders.values()]
    with contextlib.suppress(KeyboardInterrupt):
        run_locally(settings, StoppingGrid(node_configs(len(SITES), sources)))

    settings = resolve(KEYS | {"task": task, "out": str(Path(task, "finished").resolve())})
    run_locally(settings, LocalGrid(node_configs(len(SITES), sources)))
    # One site's model is enough, and keeps the archive small.
    for name in SITES[1:]:
        shutil.rmtree(f"{task}/finished/sites/{name}")
    model = trellis.load_model(f"{task}/finished/sites/a/model", "cpu")
    model.score(folders["a"]).to_csv(f"{task}/scored.csv", index=False)


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        store("anomaly", rings)
        store("nodes", part_of_a_graph)
        shutil.make_archive(str(archive), "xztar")
