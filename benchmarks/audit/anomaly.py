"""Attacks on what the sites of `anomaly` release, by one of them or by the coordinator.

The attacker holds a graph, and many more from the same source, and asks whether another site
trains on it. An AUC of 50 is guessing, and 100 is certainty.

    python -m benchmarks.audit anomaly anomaly-consent
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from statistics import mean
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from scipy.sparse import csr_array, hstack
from sklearn.metrics import roc_auc_score

from benchmarks.audit.wiretap import ATTACKER, Transcript, wiretap
from client_app.anomaly.description import Description
from fedcore import releases
from fedcore.anomaly import motifs
from fedcore.anomaly.embedding import anchored_readouts
from fedcore.anomaly.learners import FedCigar
from fedcore.anomaly.network import Network
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.trainer import Trainer
from fedcore.anomaly.views import VIEWS
from fedcore.arrays import BoolArray, FloatArray, IntArray
from fedcore.data import tu_benchmarks
from fedcore.data.forms import GraphSet, Label, Split
from fedcore.learner import Group, Update
from fedcore.settings import resolve

CPU = torch.device("cpu")
PLANTED = 30


@dataclass
class Scene:
    """A real run, and the graphs that the attacker asks about."""

    transcript: Transcript
    asked: Description
    holder: IntArray  # the site that trains on each asked graph, or 0 if none does
    starts: list[FloatArray]  # the attacker's own weights at the start of each round

    @property
    def members(self) -> BoolArray:
        return self.holder > 0

    def auc(self, suspicion: FloatArray) -> float:
        return 100 * roc_auc_score(self.members, suspicion)

    def trainer(self) -> Trainer:
        settings, graphs = self.transcript.sites[ATTACKER].settings, self.asked.graphs
        network = Network(
            graphs.architecture, graphs.widths, seed=settings.seed, common_schema=True
        )
        return Trainer(network, graphs, settings.network.schedule(), CPU)


def stage(whole: GraphSet, sites: int, each: int, keys: dict[str, Any]) -> Scene:
    """Give each site `each` graphs, and ask about as many of the others' as of nobody's."""
    order = np.random.default_rng(keys["seed"]).permutation(len(whole.graph_ids))
    holder = np.zeros(len(order), np.int64)
    holder[order[: sites * each]] = np.repeat(np.arange(sites), each)
    parts = [whole.take(np.sort(own)) for own in np.split(order[: sites * each], sites)]
    starts: list[FloatArray] = []
    step = FedCigar.step

    def tapped(learner: FedCigar, group: Group) -> Update:
        if len(starts) == learner.steps:  # the attacker is the first site to step
            starts.append(learner.trainer.weights())
        return step(learner, group)

    with patch.object(FedCigar, "step", tapped):
        transcript = wiretap(list(parts), keys)
    count = min(len(order) - sites * each, (sites - 1) * each, 150)
    members = np.random.default_rng(0).permutation(order[each : sites * each])[:count]
    asked = np.sort(np.r_[members, order[sites * each :][:count]])
    site = transcript.sites[ATTACKER]
    described = Description(whole.take(asked), site.schema, site.settings.network.architecture())
    return Scene(transcript, described, holder[asked], starts)


def rounds_of(scene: Scene) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield each round's first weights at the attacker's site, and the other sites' mean update."""
    name = releases.AUTOENCODER.name
    averages = [scene.starts[0], *scene.transcript.totals(name)]
    others = scene.transcript.totals(name, without_own=True)
    for start, before, after in zip(scene.starts, averages, others, strict=False):
        yield start, after - before


def by_loss(scene: Scene) -> float:
    """Members' losses should fall further than others' in the rounds of the other sites."""
    trainer, every, fall = scene.trainer(), np.arange(len(scene.asked)), 0
    for start, update in rounds_of(scene):
        for sign, weights in ((1, start), (-1, start + update)):
            trainer.load_weights(weights)
            fall += sign * trainer.evaluate(every).score
    return scene.auc(np.asarray(fall))


def by_gradients(scene: Scene, most_rounds: int) -> float:
    """Explain each update as a sum of the asked graphs' gradients, scaled as Adam scales them."""
    trainer, suspicion = scene.trainer(), np.zeros(len(scene.asked))
    batches = [trainer.graphs.batch(np.array([graph]), CPU) for graph in range(len(suspicion))]
    rounds = list(rounds_of(scene))
    shared = len(trainer.stepper.shared)
    for start, update in rounds[:most_rounds]:  # later ones may have taken a single step
        trainer.load_weights(start)
        each = (trainer.stepper.gradients(batch, 0)[1][:shared] for batch in batches)
        rows = np.stack([torch.cat([part.flatten() for part in parts]) for parts in each])
        rows /= np.sqrt(np.square(rows).mean(axis=0)) + 1e-12
        gram = rows @ rows.T
        shares = np.linalg.solve(gram + 0.01 * np.diag(gram.diagonal()), rows @ -update)
        shares *= np.sqrt(gram.diagonal())
        suspicion += shares / shares.std()
    return scene.auc(suspicion)


def by_embedding(scene: Scene) -> float:
    """The coordinator matches a graph's readout with a site's extremes, and correlates it with how
    the site's mean differs from the others'."""
    trainer, embeddings = scene.trainer(), scene.transcript.embeddings
    batch = trainer.graphs.batch(np.arange(len(scene.asked)), CPU)
    readouts = anchored_readouts(trainer.network, [batch]).astype(np.float64)
    covariance, aucs = np.cov(readouts.T), []
    covariance += 0.01 * covariance.diagonal().mean() * np.eye(len(covariance))
    for holder in np.unique(scene.holder[scene.members]):
        center, *ends = np.split(embeddings[f"site-{holder}"], 3)
        others = [
            row[: len(center)] for name, row in embeddings.items() if name != f"site-{holder}"
        ]
        suspicion = readouts @ np.linalg.solve(covariance, center - np.mean(others, axis=0))
        suspicion[(abs(readouts[:, None] - ends) < 1e-6).any(axis=(1, 2))] = suspicion.max()
        asked = np.isin(scene.holder, [0, holder])
        aucs.append(roc_auc_score(scene.members[asked], suspicion[asked]))
    return 100 * mean(aucs)


def by_motifs(scene: Scene) -> float:
    weights = scene.transcript.totals(releases.MOTIFS.name)[-1]
    inputs = motifs.motif_inputs(scene.asked.fixed_views(list(motifs.INPUTS)))
    return scene.auc(-motifs.motif_errors(weights, inputs))


def by_profile(scene: Scene) -> float:
    weights = scene.transcript.sites[ATTACKER].settings.detector.weights_for(scene.asked.form)
    names = [name for name in weights if name in VIEWS]
    views, none = scene.asked.fixed_views(names), np.zeros(len(scene.asked), bool)
    (others,) = scene.transcript.totals(releases.PROFILE.name, without_own=True)
    profile = Profile.of(views, none).plus(names, others)
    return scene.auc(-profile.novelty(views, none.astype(np.int64))["patterns"])


def by_rare_indicator(whole: GraphSet, sites: int, each: int, keys: dict[str, Any]) -> float:
    """Of some new kinds of atom, half are each in one graph of the second site. Their weights
    should move further than those of the kinds that nobody has."""
    assert whole.features.indicators is not None
    known = whole.features.indicators.shape[1]
    parts = []
    for site, graphs in enumerate(np.split(np.arange(sites * each), sites)):
        part = whole.take(graphs)
        planted = np.arange(PLANTED * (site == 1))
        ones = np.ones(len(planted), np.float32), (part.ptr[planted], planted)
        new = csr_array(ones, shape=(len(part.node_ids), 2 * PLANTED))
        indicators = hstack([part.features.indicators, new], format="csr")
        parts.append(replace(part, features=replace(part.features, indicators=indicators)))
    transcript = wiretap(list(parts), keys)
    site = transcript.sites[ATTACKER]
    asked = Description(parts[0], site.schema, site.settings.network.architecture())
    trainer = Scene(transcript, asked, np.empty(0, np.int64), []).trainer()
    first = trainer.network.adapter.input.weight.detach().clone()
    trainer.load_weights(transcript.totals(releases.AUTOENCODER.name)[-1])
    moved = (trainer.network.adapter.input.weight.detach() - first).norm(dim=0)
    return 100 * roc_auc_score(np.arange(2 * PLANTED) < PLANTED, moved[known:][: 2 * PLANTED])


def graphs_of(dataset: str, normal_class: int = 1) -> GraphSet:
    """Return one class of a data set, all for training."""
    root = resolve({}).data_root
    _, whole = tu_benchmarks.load_site(dataset, 0, 1, seed=0, root=root, normal_class=normal_class)
    whole = whole.take(np.flatnonzero(whole.labels == Label.NORMAL))
    return replace(whole, split=np.full(len(whole.labels), Split.TRAIN))


def rows(sites: int, quick: bool = False, **keys: Any) -> dict[str, float]:
    """Return each attack's AUC on default runs, as the mean over data sets, sizes and seeds."""
    found = defaultdict(list)
    cases = [("NCI1", 30)] if quick else [("NCI1", 30), ("NCI1", 150), ("AIDS", 30), ("AIDS", 100)]
    for (dataset, each), seed in product(cases, range(4)):
        whole, run = graphs_of(dataset), {"seed": seed, "rounds": 6 if quick else 20} | keys
        scene = stage(whole, sites, each, run)
        found["autoencoder: a graph, by its loss"].append(by_loss(scene))
        found["autoencoder: a graph, by its gradients"].append(by_gradients(scene, 6))
        found["embedding: a graph"].append(by_embedding(scene))
        if each == 30:
            rare = by_rare_indicator(whole, sites, each, run)
            found["autoencoder: a kind of atom in one graph"].append(rare)
    return {attack: mean(aucs) for attack, aucs in found.items()}


def rows_with_consent(sites: int) -> dict[str, float]:
    """Return the AUC of attacks on the releases that need `allow: [profile]`."""
    keys = {"profile": "shared", "detector.motifs": sites > 2}
    scenes = [stage(graphs_of("NCI1"), sites, 50, keys | {"seed": seed}) for seed in range(3)]
    attacks = {"profile: a graph": by_profile} | (
        {"motifs: a graph": by_motifs} if sites > 2 else {}
    )
    return {name: mean(map(attack, scenes)) for name, attack in attacks.items()}
