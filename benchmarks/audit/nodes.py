"""Attacks on the releases of `nodes`. Each returns AUCs in percent, where 50 is guessing."""

from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from benchmarks.audit.wiretap import ATTACKER, Transcript, wiretap
from client_app.nodes import job
from client_app.nodes.training import LocalNodes
from fedcore.arrays import BoolArray, FloatArray
from fedcore.data import benchmarks
from fedcore.data.forms import Categories, Features, GraphPart, Split
from fedcore.data.nodes_example import generate_graph
from fedcore.data.partition import deal
from fedcore.learner import Terms
from fedcore.nodes import scorer
from fedcore.nodes.boosting import BoostedTrees, forest_of
from fedcore.settings import resolve

# What a federation does in which no site.yaml allows anything.
DEFAULT = {"task": "nodes", "neighbors": "none", "classifier.compare-alone": False}


def load(dataset: str, sites: int, seed: int) -> list[GraphPart]:
    settings = resolve({"task": "nodes", "dataset": dataset, "seed": seed})
    return [benchmarks.load_site(settings, index, sites)[1] for index in range(sites)]


def without_signal(nodes: int, sites: int) -> list[GraphPart]:
    """Return a graph with random labels, of which a model can only learn its nodes by heart."""
    rng = np.random.default_rng(0)
    columns = Features(nodes, numeric={name: rng.normal(size=nodes) for name in "abcdef"})
    whole = generate_graph(0, nodes=nodes, edges=nodes)
    whole = replace(whole, labels=rng.integers(2, size=nodes), indicators=None, columns=columns)
    return [deal(whole, index, sites, 10000, seed=0) for index in range(sites)]


def study(parts: list[GraphPart], keys: dict[str, Any]) -> tuple[Transcript, list[LocalNodes]]:
    """Return the transcript, and the victims' nodes as the shared models read them."""
    victims, train = [], job.train

    async def tapped(local: LocalNodes, federation: Any) -> Any:
        victims.extend([local] * (local.site.name != ATTACKER))
        return await train(local, federation)

    with patch.object(job, "train", tapped):
        return wiretap(parts, DEFAULT | keys), victims


def auc(truth: BoolArray, evidence: FloatArray) -> float:
    return 100 * roc_auc_score(truth, evidence)


def membership(parts: list[GraphPart], keys: dict[str, Any]) -> dict[str, float]:
    """The attacker holds a node's row, label and neighborhood, and asks whether it trained."""
    forests, absorb = {}, BoostedTrees.absorb

    def tapped(trees: BoostedTrees, totals: Terms) -> None:
        absorb(trees, totals)
        forests[trees.name] = trees.state  # with the trees that early stopping then drops

    with patch.object(BoostedTrees, "absorb", tapped):
        transcript, victims = study(parts, keys)
    averages = transcript.totals("linear weights")
    others = transcript.totals("linear weights", without_own=True)
    steps = resolve(DEFAULT | keys).classifier.scorer_steps
    evidence: dict[str, list[FloatArray]] = {}
    for local in victims:
        labels, x = local.labels.classes, local.inputs(local.features, slice(None))
        x = x[:, local.used_columns]
        chances = {"network weights": local.network_scores}
        if local.design.trees:
            logits = sum(forest_of(forests["trees"], half).logits(local.bins) for half in range(2))
            chances["trees"] = softmax(logits / 2, axis=1)
        found = {name: p[np.arange(len(p)), labels] for name, p in chances.items()}
        # A member's gradient points along the other sites' update in every step.
        found["linear weights"] = np.zeros(len(labels))
        for before, after in zip([0 * averages[0], *averages], others[:steps], strict=False):
            errors = np.eye(local.classes)[labels] - scorer.class_scores(before, x)[:, 0]
            found["linear weights"] += (errors * (x @ (after - before)[0])).sum(axis=1)
        for name, values in found.items():
            evidence.setdefault(name, []).append(values)
    split, labels = (
        np.concatenate(each)
        for each in zip(*((v.labels.split, v.labels.classes) for v in victims), strict=True)
    )
    asked = np.isin(split, [Split.TRAIN, Split.TEST]) & (labels >= 0)
    return {
        name: auc(split[asked] == Split.TRAIN, _within_classes(np.concatenate(each), labels)[asked])
        for name, each in evidence.items()
    }


def _within_classes(values: FloatArray, labels: np.ndarray) -> FloatArray:
    ranks = np.zeros(len(values))
    for members in (labels == label for label in np.unique(labels)):
        ranks[members] = (rankdata(values[members]) - 0.5) / members.sum()
    return ranks


def planted_values(parts: list[GraphPart], keys: dict[str, Any]) -> dict[str, float]:
    """Two training nodes of a victim get a value of their own. The attacker knows all other data.

    So it wins (100) if any total of any release differs from that of a run without the value.
    """

    def totals(planted: str | None) -> dict[str, list[FloatArray]]:
        changed = [_with_columns(part, planted if i == 1 else None) for i, part in enumerate(parts)]
        transcript = wiretap(changed, DEFAULT | keys)
        return {name: transcript.totals(name) for name in transcript.terms}

    def differs(found: dict[str, list[FloatArray]]) -> bool:
        pairs = (pair for name in usual for pair in zip(usual[name], found[name], strict=False))
        return not all(np.array_equal(*pair) for pair in pairs)

    usual = totals(None)
    kinds = ("a category", "a 0/1 column", "a word", "an extreme number")
    return {kind: 100 if differs(totals(kind)) else 50 for kind in kinds}


def _with_columns(part: GraphPart, planted: str | None) -> GraphPart:
    nodes, features = len(part.node_ids), part.features
    holders = np.isin(np.arange(nodes), np.flatnonzero(part.split == Split.TRAIN)[:2])

    def where(kind: str, value: float, otherwise: Any) -> Any:
        return np.where(holders & (planted == kind), value, otherwise)

    codes = where("a category", 2, np.where(holders, -1, np.arange(nodes) % 2))
    values = np.array(["north", "south", "secret"], object)[: codes.max() + 1]
    numbers = {
        "flag": where("a 0/1 column", 1, np.zeros(nodes)),
        "size": where("an extreme number", 1e12, np.where(holders, 9.0, np.arange(nodes) % 10)),
    }
    word = csr_array(where("a word", 1, np.zeros(nodes, np.float32))[:, None])
    words = word if features.indicators is None else hstack([features.indicators, word], "csr")
    more = {"numeric": features.numeric | numbers, "indicators": words.astype(np.float32)}
    more["categorical"] = features.categorical | {"region": Categories(codes, values)}
    return replace(part, features=replace(features, **more))


def lone_example(sites: int, seed: int, keys: dict[str, Any]) -> dict[str, float]:
    """A victim has the only training node of a class. Which words does that node have?"""
    whole = generate_graph(seed, nodes=120 * sites, edges=300 * sites)
    parts = [deal(whole, index, sites, 10000, seed) for index in range(sites)]
    lone = np.flatnonzero(parts[1].split == Split.TRAIN)[0]
    codes, names = parts[1].labels
    codes = np.where(np.arange(len(codes)) == lone, len(names), codes)
    parts[1] = replace(parts[1], labels=Categories(codes, np.append(names, "rare")))
    transcript = wiretap(parts, DEFAULT | keys)
    row = parts[1].features.indicators[[lone]].toarray()[0] > 0
    # Without an example, a word's weight for the class falls with how common the word is.
    counts = transcript.totals("feature counts")[0][: len(row)]
    sent = transcript.totals("linear weights", without_own=True)[0][0, :, -1]
    weights = np.zeros(len(row))
    weights[counts > 0] = sent[: np.count_nonzero(counts)]
    unexplained = weights - np.polyval(np.polyfit(counts, weights, 2), counts)
    return {"linear weights": auc(row, unexplained)}


def adjacent_nodes(sites: int, seed: int, keys: dict[str, Any]) -> dict[str, float]:
    """Under `allow: [scores]`, read the sums that have a single term. Labels are random here."""
    whole = generate_graph(seed, nodes=2400 * sites, edges=2400 * sites)
    whole = replace(whole, labels=np.random.default_rng(seed).integers(3, size=2400 * sites))
    parts = [deal(whole, index, sites, 10000, seed) for index in range(sites)]
    transcript = wiretap(parts, DEFAULT | {"neighbors": "scores"} | keys)
    own, (source, target) = len(parts[0].node_ids), parts[0].edge_index
    crossing = (source < own) & (target >= own)
    single = crossing & np.isin(source, np.flatnonzero(np.bincount(source[crossing]) == 1))
    nodes = parts[0].far_names[target[single] - own].astype(int)
    heard = transcript.received[0][source[single]].toarray()[:, :-1].reshape(len(nodes), -1, 3)
    trained = np.concatenate([part.node_ids[part.split == Split.TRAIN] for part in parts])
    labelled = np.isin(nodes, trained.astype(int))
    chances = heard.sum(axis=1)
    return {
        "whether it has a label": auc(labelled, heard.sum(axis=2).min(axis=1) == 0),
        "its training label": auc(whole.labels[nodes][labelled] == 0, chances[labelled, 0]),
    }
