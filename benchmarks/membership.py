"""How well can a site tell, from what it is sent, that another site holds a given graph?

Site 0 studies the averages of a federation of ten. It ranks the other sites' graphs against
normal graphs that nobody trained on. An AUC of 50 is guessing, and 100 is certainty.

    python -m benchmarks.membership
"""

from collections import defaultdict

import numpy as np
from scipy.linalg import polar
from sklearn.metrics import roc_auc_score

from fedcore.anomaly import motifs
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.views import describe
from fedcore.arrays import FloatArray, IntArray
from fedcore.data.schema import Outline, agree
from fedcore.data.tu_benchmarks import load_site
from fedcore.settings import resolve

DATASETS = ["BZR", "DHFR", "IMDB-BINARY", "NCI1"]
SITES = 10
SEEDS = range(100, 103)
SETTINGS = resolve({})


def federate(inputs: FloatArray, sites: list[IntArray], seed: int) -> list[FloatArray]:
    """Return the motifs at the start and after each round, if each site teaches what it lists."""
    averages, random = [motifs.untrained_motifs()], np.random.default_rng(seed)
    for _ in range(SETTINGS.rounds):
        trained = [
            motifs.motif_round(averages[-1], inputs[own], len(sites), random) for own in sites
        ]
        averages.append(np.average(trained, axis=0, weights=[len(own) for own in sites]))
    return averages


def span_errors(averages: list[FloatArray], inputs: FloatArray) -> list[FloatArray]:
    """Undo each round's step, to learn what the graphs' covariance does to every basis that was
    used. Return the inputs' distances from its leading directions, for several numbers of them."""
    before, after = np.hstack(averages[:-1]), np.hstack(averages[1:])
    bases = np.hstack([polar(weights)[0] for weights in averages[:-1]])
    _, strengths, mixtures = np.linalg.svd(bases, full_matrices=False)
    images = (after - (1 - motifs.LEARNING_RATE) * before) @ mixtures[strengths > 0.15].T
    directions = np.linalg.svd(images, full_matrices=False)[0]
    return [
        1 - np.square(inputs @ directions[:, :count]).sum(axis=1) for count in (8, 16, 32, 64, 128)
    ]


def attack(dataset: str, seed: int) -> dict[str, float]:
    """Return the AUC of each attack, in percent."""
    _, data = load_site(dataset, 0, 1, seed=seed, root=SETTINGS.data_root, normal_class=0)
    features = agree(Outline.of(data), []).encode(data.features)
    graphs = Graphs(data.ptr, data.edge_index, features, SETTINGS.network.architecture())
    views = describe(graphs, features)
    inputs = motifs.motif_inputs(views)

    trained = np.random.default_rng(seed).permutation(np.flatnonzero(data.trains))
    sites = np.array_split(trained, SITES)
    taught, held_out = [own[::2] for own in sites], [own[1::2] for own in sites]
    strangers = np.flatnonzero(~data.trains & (data.labels == 0))

    def auc(novelty: FloatArray, members: list[IntArray]) -> float:
        asked = np.concatenate([*members[1:], strangers])
        return 100 * roc_auc_score(np.isin(asked, strangers), novelty[asked])

    averages = federate(inputs, taught, seed)
    error = motifs.motif_errors(averages[-1], inputs)
    # A well-informed attacker has as many other graphs from the same source, and trains a copy.
    copy_s_error = motifs.motif_errors(federate(inputs, held_out, seed)[-1], inputs)
    fewest = np.array_split(trained[: motifs.FEWEST_GRAPHS : 2], motifs.FEWEST_SITES)
    fewest_s_error = motifs.motif_errors(federate(inputs, fewest, seed)[-1], inputs)
    others = np.isin(np.arange(len(inputs)), np.concatenate(sites[1:]))
    gram = Profile.of(views, others).grams["patterns" if "patterns" in views else "walks"]
    rows = views["patterns" if "patterns" in views else "walks"].astype(float)
    leverage = (rows @ np.linalg.inv(gram + 1e-4 * np.eye(len(gram))) * rows).sum(axis=1)
    return {
        "motifs' error, all training graphs": auc(error, sites),
        "motifs' error, taught half": auc(error, taught),
        "all rounds' motifs, taught half": max(
            auc(errors, taught) for errors in span_errors(averages, inputs)
        ),
        "motifs' error beside a copy's, taught half": auc(error / copy_s_error, taught),
        "motifs' error in the smallest group, taught half": auc(fewest_s_error, fewest),
        "`profile=shared`, all training graphs": auc(leverage, sites),
    }


def main() -> None:
    rows = defaultdict(list)
    for dataset in DATASETS:
        by_seed = [attack(dataset, seed) for seed in SEEDS]
        for name in by_seed[0]:
            rows[name].append(f"{np.mean([figures[name] for figures in by_seed]):.0f}")
    print(f"| Attack | {' | '.join(DATASETS)} |\n|{' --- |' * (1 + len(DATASETS))}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
