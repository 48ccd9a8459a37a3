"""The embedded example for `task=anomaly`: payment networks at two families of sites.

At even sites a graph is a chain of suppliers, a tree. At odd sites it is a marketplace, a ring
in which each account deals with its four nearest. An anomaly is a graph like any other, of the
same size, in which a few accounts have been changed in one of two ways:

- a *circle*: they all deal with each other, and as many other links are gone;
- *mules*: they have a role and move amounts that do not fit their place.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array

from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data.forms import Categories, Features, GraphSet, Label, Split
from fedcore.data.numbering import numbered_graphs
from fedcore.seeds import derive_seed

SITES = 6
FAMILIES = ("supply chain", "marketplace")
TRAINING_GRAPHS, NORMAL_TEST_GRAPHS, ANOMALIES = 120, 40, 20
SMALLEST, LARGEST = 16, 32
PLANTED_NODES = 4
ROLES = np.array(["buyer", "trader", "wholesaler", "exchange"], dtype=object)
BUYER, TRADER, WHOLESALER, EXCHANGE = range(len(ROLES))


class ExampleSite(NamedTuple):
    """A site of the example, with the truth that a real site would not know."""

    graphs: GraphSet
    family: str
    planted: BoolArray  # [nodes]: the accounts that make their graph an anomaly


class _Graph(NamedTuple):
    linked: BoolArray  # [nodes, nodes], above the diagonal
    roles: IntArray
    amounts: FloatArray
    planted: BoolArray


def generate_site(index: int, seed: int) -> ExampleSite:
    """Return site `index`, which is the same however many sites there are."""
    random = np.random.default_rng(derive_seed(seed, "example", index))
    family = index % len(FAMILIES)
    counts = [TRAINING_GRAPHS, NORMAL_TEST_GRAPHS, ANOMALIES]
    order = random.permutation(sum(counts))
    split = np.repeat([Split.TRAIN, Split.TEST, Split.TEST], counts)[order]
    labels = np.repeat([Label.NORMAL, Label.NORMAL, Label.ANOMALY], counts)[order]

    sizes = random.integers(SMALLEST, LARGEST, len(order), endpoint=True)
    graphs = [_normal_graph((_tree, _ring)[family](size, random), random) for size in sizes]
    for turn, anomaly in enumerate(np.flatnonzero(labels == Label.ANOMALY)):
        (_plant_circle, _plant_mules)[turn % 2](graphs[anomaly], random)

    linked, roles, amounts, planted = zip(*graphs, strict=True)
    adjacency = block_diag([csr_array(upper | upper.T) for upper in linked], format="csr")
    features = Features(
        nodes=int(sizes.sum()),
        numeric={"log_amount": np.concatenate(amounts)},
        categorical={"role": Categories(np.concatenate(roles), ROLES)},
    )
    numbers = np.arange(len(sizes))
    site = numbered_graphs(numbers, sizes, adjacency, features, split=split, labels=labels)
    return ExampleSite(site, FAMILIES[family], np.concatenate(planted))


def _tree(size: int, random: np.random.Generator) -> BoolArray:
    linked = np.zeros((size, size), bool)
    children = np.arange(1, size)
    linked[random.integers(np.maximum(children - 4, 0), children), children] = True
    return linked


def _ring(size: int, random: np.random.Generator) -> BoolArray:
    apart = np.arange(size) - np.arange(size)[:, None]
    distance = np.minimum(apart, size - apart)
    return (distance == 1) | ((distance == 2) & (random.random((size, size)) < 0.85))


def _normal_graph(linked: BoolArray, random: np.random.Generator) -> _Graph:
    """Give accounts roles and amounts that follow from their number of partners."""
    degrees = linked.sum(axis=0) + linked.sum(axis=1)
    roles = np.select([degrees <= 1, degrees <= 3], [BUYER, TRADER], WHOLESALER)
    amounts = random.normal(4 + np.log(degrees), 0.3)
    return _Graph(linked, roles, amounts, np.zeros(len(linked), bool))


def _plant_circle(graph: _Graph, random: np.random.Generator) -> None:
    size = len(graph.linked)
    members = np.sort((random.integers(size) + np.arange(PLANTED_NODES) * 4) % size)
    graph.planted[members] = True
    others = np.argwhere(graph.linked & ~graph.planted & ~graph.planted[:, None])
    new = [pair for pair in combinations(members, 2) if not graph.linked[pair]]
    for added, removed in zip(new, random.permutation(others), strict=False):
        graph.linked[added], graph.linked[tuple(removed)] = True, False


def _plant_mules(graph: _Graph, random: np.random.Generator) -> None:
    mules = random.choice(len(graph.linked), PLANTED_NODES, replace=False)
    graph.planted[mules] = True
    graph.roles[mules] = EXCHANGE
    graph.amounts[mules] += 1.5
