"""Does the choice of views carry over? Choose it on all data sets but one, and try it there."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from benchmarks.accuracy.graph_rivals import auc, graph_sites, nearest, vectors
from benchmarks.accuracy.tables import Outcome
from client_app.anomaly.description import Description
from client_app.anomaly.model import Viewed
from fedcore.anomaly.detector import Detector, Observed, Roles
from fedcore.anomaly.norms import Norms
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.views import VIEWS
from fedcore.anomaly.weighting import evidence_weights
from fedcore.data import scaling
from fedcore.data.folder import read_folder
from fedcore.data.forms import GraphSet, Label, Split
from fedcore.data.schema import Outline, agree
from fedcore.settings import Settings
from fedcore.settings.detector import DetectorSettings

# Files of SMILES under `molecules/`, and the column that gives their class.
SMILES = {"BBBP": ("BBBP.csv", "num", "p_np"), "Tox21": ("tox21.csv", "mol_id", "SR-p53")}
SMILES_SITES = 5
# What a rule may use or leave, each with the weight 1.
CANDIDATES = [
    *(["size"], ["density"], ["degrees"], ["walks"], ["shapes"], ["labels"], ["patterns"]),
    *(["pattern_counts"], ["attributes"], ["numbers"], ["events", "steps", "counts"]),
]
SUBSETS = (np.arange(1, 2 ** len(CANDIDATES))[:, None] >> np.arange(len(CANDIDATES))) & 1


def measure(settings: Settings) -> Outcome:
    """Return the AUC of the rival, of both rules, and of every subset of the candidates."""
    sites = _smiles_sites(settings) if settings.dataset in SMILES else graph_sites(settings)
    by_site = [_measure_site(site, settings) for site in sites]
    return {name: np.mean([each[name] for each in by_site], axis=0).tolist() for name in by_site[0]}


def chosen_without(left_out: list[Outcome], others: list[list[Outcome]]) -> float:
    """Return the AUC on one data set of the subset that is best on all the others."""
    own, *rest = (np.mean([each["subsets"] for each in runs], 0) for runs in (left_out, *others))
    return float(own[np.mean(rest, axis=0).argmax()])


def _measure_site(site: GraphSet, settings: Settings) -> Outcome:
    schema = agree(Outline.of(site), [])
    magnitudes = scaling.magnitudes(schema, site)
    schema = scaling.scaled(schema, magnitudes, scaling.moments(schema, site, magnitudes))
    described = Description(site, schema, settings.network.architecture())
    roles = Roles.dealt(site.trains, site.examples, described.copy_digests)
    rules = {rule: evidence_weights(described.form, rule) for rule in ("equal", "tuned")}
    names = [name for name in VIEWS if name in rules["equal"] | rules["tuned"]]
    norms = {name: Norms.of(it, site.trains) for name, it in described.readings.items()}
    views = Viewed.of(described, roles, described.fixed_views(names), norms).views
    novelty = Profile.of(views, site.trains).novelty(views, roles.copies)
    observed = Observed(novelty, {}, roles, described.graphs.sizes)

    found: Outcome = {"nearest": auc(site, nearest(site, vectors(site)))}
    for rule, weights in rules.items():
        slacks = DetectorSettings(weights=rule).slacks
        found[rule] = auc(site, Detector.fit(observed, weights, *slacks).judge(observed).scores)
    every = Detector.fit(observed, dict.fromkeys(novelty, 1), *DetectorSettings().slacks)
    parts, tests = every.judge(observed).parts, site.split == Split.TEST
    none = np.zeros(len(tests))
    columns = np.array([sum(parts.get(name, none) for name in group) for group in CANDIDATES])
    ranks = rankdata(SUBSETS @ columns[:, tests], axis=1)
    anomalous = site.labels[tests] == Label.ANOMALY
    wins = ranks[:, anomalous].mean(axis=1) - (anomalous.sum() + 1) / 2
    return found | {"subsets": 100 * wins / (~anomalous).sum()}


def _smiles_sites(settings: Settings) -> list[GraphSet]:
    """Deal labelled molecules out. A site trains on 80% of its normal ones, and tests the rest."""
    whole = _molecules(settings.dataset, settings.data_root)
    random = np.random.default_rng(settings.seed)
    known = random.permutation(np.flatnonzero(whole.labels != Label.UNKNOWN))
    normal = whole.labels == settings.normal_class
    trains = normal & (random.random(len(normal)) < 0.8)
    whole = replace(
        whole, split=np.where(trains, Split.TRAIN, Split.TEST), labels=(~normal).astype(np.int64)
    )
    return [whole.take(np.sort(known[index::SMILES_SITES])) for index in range(SMILES_SITES)]


@cache
def _molecules(name: str, root: Path) -> GraphSet:
    file, graph, label = SMILES[name]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, file).write_bytes((root / "molecules" / file).read_bytes())
        Path(folder, "site.yaml").write_text(
            f"columns: {{graph: {graph}, label: {label}}}\nnormal: 0"
        )
        data = read_folder(folder, "anomaly").data
    assert isinstance(data, GraphSet)
    return data
