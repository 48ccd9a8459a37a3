"""The embedded example for `task=anomaly`: payment networks at two families of sites.

At even sites a graph is a chain of suppliers, a tree. At odd sites it is a marketplace, a ring
in which each account deals with its four nearest. An anomaly is a graph like any other, of the
same size, in which a few accounts have been changed in one of two ways:

- a *circle*: they all deal with each other, and as many other links are gone;
- *mules*: they move amounts that are usual for their role, but not beside their partners'.

Only the network finds the mules, once it has learned how partners' amounts go together.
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
NOISE, MULES_SHIFT = 0.05, 0.45
ROLES = np.array(["buyer", "trader", "wholesaler"], dtype=object)
BUYER, TRADER, WHOLESALER = range(len(ROLES))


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


def generate_site(index: int, seed: int, labelled_anomalies: int = 0) -> ExampleSite:
    """Return site `index`, which is the same however many sites there are."""
    random = np.random.default_rng(derive_seed(seed, "example", index))
    family = index % len(FAMILIES)
    counts = [TRAINING_GRAPHS, NORMAL_TEST_GRAPHS, ANOMALIES, labelled_anomalies]
    order = random.permutation(sum(counts))
    split = np.repeat([Split.TRAIN, Split.TEST, Split.TEST, Split.TRAIN], counts)[order]
    labels = np.repeat([Label.NORMAL, Label.NORMAL, Label.ANOMALY, Label.ANOMALY], counts)[order]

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
    """Give accounts roles by their number of partners, and amounts like their partners'."""
    degrees = linked.sum(axis=0) + linked.sum(axis=1)
    roles = np.select([degrees <= 1, degrees <= 3], [BUYER, TRADER], WHOLESALER)
    # A wave of business runs along the chain, or around the ring.
    wave = np.sin(2 * np.pi * (np.arange(len(linked)) / len(linked) + random.random()))
    walk = (linked | linked.T | np.eye(len(linked), dtype=bool)) / (degrees[:, None] + 1)
    wave = np.linalg.matrix_power(walk, 4) @ wave
    amounts = random.normal(5 + roles / 4 + wave / np.abs(wave).max(), NOISE)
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
    graph.amounts[mules] -= MULES_SHIFT * np.sign(graph.amounts[mules] - graph.amounts.mean())
