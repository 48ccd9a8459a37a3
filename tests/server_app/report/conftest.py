"""A browser, a reader for its pages, and one real run caught in each of its three states."""

import os
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import Message

from client_app.source import Source
from fedcore.data.forms import Categories
from fedcore.data.graphs_example import generate_site
from fedcore.errors import RunError
from fedcore.messages import Failure, Reply
from fedcore.records import to_record
from fedcore.settings import resolve
from server_app.roster import read_reply
from trellis.local import FIRST_NODE_ID, LocalGrid, node_configs, run_locally

HOSTILE = "<img src=x>\"'&amp;{{7*7}}$x^$"
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *("--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", "--dump-dom"),
)
VOID = {"meta", "br", "input", "img"}


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, attributes, []

    def find(self, tag=None, css_class=None, id=None):
        """Return the elements below this one that match, in the page's order."""
        found = []
        for child in self.children:
            if isinstance(child, Element):
                found += [child] * (
                    tag in (None, child.tag)
                    and css_class in (None, *child.attributes.get("class", "").split())
                    and id in (None, child.attributes.get("id"))
                )
                found += child.find(tag, css_class, id)
        return found

    def __getitem__(self, id):
        (element,) = self.find(id=id)
        return element

    @property
    def text(self):
        parts = (child if isinstance(child, str) else child.text for child in self.children)
        return " ".join(" ".join(parts).split())

    @property
    def rows(self):
        """The text of each table row's cells, under the text of its first."""
        cells = (
            [c.text for c in row.children if isinstance(c, Element)] for row in self.find("tr")
        )
        return {first: rest for first, *rest in cells}

    @property
    def tiles(self):
        values = (value.children[0] for value in self.find("dd"))
        return dict(zip((label.text for label in self.find("dt")), values, strict=True))


class Parser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.open = [Element("document", {})]
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        element = Element(tag, dict(attributes))
        self.open[-1].children.append(element)
        self.open += [element] * (tag not in VOID)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


@pytest.fixture(scope="session")
def hostile():
    """Text that means something in HTML, in a template and in a formula."""
    return HOSTILE


@pytest.fixture(scope="session")
def read():
    """Parse a page as it was written."""
    return lambda path: Parser(path.read_text()).open[0]


@pytest.fixture
def browse(tmp_path):
    """Load a page in Chromium. Its policy blocks every request, and logs each to `console`."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []

    def browse(path):
        command = [chromium, *FLAGS, *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
        done = subprocess.run(
            [*command, path.as_uri()], capture_output=True, text=True, check=True, timeout=120
        )
        page = Parser(done.stdout).open[0]
        page.console = [line for line in done.stderr.splitlines() if ":CONSOLE" in line]
        return page

    return browse


class TroubledGrid(LocalGrid):
    """The last site fails in round 2, and `at_round_3` runs when that round begins."""

    def __init__(self, configs, at_round_3):
        super().__init__(configs)
        self.at_round_3 = at_round_3

    def deliver(self, message):
        step = read_reply(reply := super().deliver(message)).step
        round = step and step.round
        if round == 3:
            self.at_round_3()
        if round == 2 and message.metadata.dst_node_id == FIRST_NODE_ID + len(self.contexts) - 1:
            failure = Reply(failure=Failure(kind="OutOfRangeError"))
            return Message(to_record(failure.pack()), reply_to=message)
        return reply


def hostile_graphs(index):
    graphs = generate_site(index, seed=100).graphs
    codes, roles = graphs.features.categorical["role"]
    return replace(
        graphs,
        graph_ids=HOSTILE + "graph-" + graphs.graph_ids,
        node_ids=HOSTILE + "node-" + graphs.node_ids,
        features=replace(
            graphs.features, categorical={HOSTILE: Categories(codes, np.add("<b>", roles))}
        ),
    )


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Folders of a run of four sites that failed in round 3, and was resumed."""
    root = tmp_path_factory.mktemp("report")
    names = ["east", "north", "south", HOSTILE]
    configs = node_configs(4, [Source(name, hostile_graphs(i)) for i, name in enumerate(names)])
    keys = {"rounds": 4, "seed": 100, "clusters.window": 1, "clusters.silence": 2}
    keys |= {"clusters.count": 2, "out": str(root / "completed")}

    def stop():
        shutil.copytree(root / "completed", root / "running")
        raise RunError(f"Lost {HOSTILE}")

    with pytest.raises(RunError, match="Lost"):
        run_locally(resolve(keys), TroubledGrid(configs, stop))
    shutil.copytree(root / "completed", root / "failed")
    run_locally(resolve(keys | {"resume": True}), TroubledGrid(configs, lambda: None))
    return SimpleNamespace(names=names, **{path.name: path for path in root.iterdir()})
