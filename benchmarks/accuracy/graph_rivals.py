"""What a site can do with scikit-learn: three nearest normal graphs, and a logistic regression."""

from collections import defaultdict
from statistics import mean

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from benchmarks.accuracy.tables import Outcome
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.colors import pattern_colors, shape_colors
from fedcore.anomaly.views import degree_bins
from fedcore.arrays import FloatArray, IntArray
from fedcore.data import benchmarks
from fedcore.data.forms import GraphSet, Label, Split
from fedcore.data.schema import Outline, agree
from fedcore.settings import Settings
from fedcore.settings.network import NetworkSettings

NEIGHBORS = 3
# Added to each deviation, since many of a job's numbers hardly vary.
SPREAD_FLOOR = 0.01


def graph_sites(settings: Settings) -> list[GraphSet]:
    count = benchmarks.count_sites(settings)
    sites = [benchmarks.load_site(settings, index, count)[1] for index in range(count)]
    return [site for site in sites if isinstance(site, GraphSet)]


def auc(site: GraphSet, scores: FloatArray) -> float:
    tests = site.split == Split.TEST
    return 100 * roc_auc_score(site.labels[tests] == Label.ANOMALY, scores[tests])


def vectors(site: GraphSet) -> list[FloatArray]:
    """A workflow's run is its jobs' numbers, and a trace its counts of events and of pairs. Any
    other graph has four views: size; walks and degrees; categories; Weisfeiler-Lehman counts."""
    graphs = len(site.graph_ids)
    owner = np.repeat(np.arange(graphs), np.diff(site.ptr))
    if "job" in site.features.categorical:
        numbers = np.column_stack(list(site.features.numeric.values()))
        x = np.arcsinh(np.nan_to_num(numbers)).reshape(graphs, -1)
        return [(x - x[site.trains].mean(axis=0)) / (x[site.trains].std(axis=0) + SPREAD_FLOOR)]
    if "event" in site.features.categorical and site.edges:
        source, target = site.node_ids[site.edges.index]
        steps = pd.Series(source + ">" + target).groupby(owner[site.edges.index[0]]).agg(list)
        traces = (
            [*pairs, pairs[0].split(">")[0], *(pair.split(">")[1] for pair in pairs)]
            for pairs in steps
        )
        counts = FeatureHasher(2048, input_type="string", alternate_sign=False).transform(traces)
        return [normalize(counts.sqrt()).toarray()]

    features = agree(Outline.of(site), []).encode(site.features)
    simple = Graphs(site.ptr, site.edge_index, features, NetworkSettings().architecture())
    means = csr_array((1 / simple.sizes[owner], (owner, np.arange(len(owner)))))

    def counted(kinds: IntArray, width: int) -> FloatArray:
        places = owner * width + (kinds % width).astype(np.int64)
        return np.bincount(places.ravel(), minlength=graphs * width).reshape(graphs, width) * 1.0

    nodes, edges, labelled = simple.sizes, simple.edge_counts, features.discrete.shape[1] > 0
    colors = pattern_colors(simple, features) if labelled else shape_colors(simple)
    return [
        np.log1p(np.column_stack([nodes, edges, 2 * edges / nodes])),
        np.hstack([means @ simple.walks, counted(degree_bins(simple), 32) / nodes[:, None]]),
        *([(means @ features.discrete).toarray()] if labelled else []),
        normalize(np.sqrt(counted(np.stack(colors[1:]), 1024))),
    ]


def nearest(site: GraphSet, views: list[FloatArray]) -> FloatArray:
    """Add up the views' distances to the nearest normal graphs, each standardised."""
    total = np.zeros(len(site.graph_ids))
    for x in views:
        index = NearestNeighbors(n_neighbors=NEIGHBORS).fit(x[site.trains])
        usual = index.kneighbors()[0].mean(axis=1)
        total += (index.kneighbors(x)[0].mean(axis=1) - usual.mean()) / (usual.std() + 1e-6)
    return total / len(views)


def measure(settings: Settings) -> Outcome:
    """Return each rival's AUC, as the mean over the sites."""
    sites = graph_sites(settings)
    views = [vectors(site) for site in sites]
    rows = [np.hstack(each) for each in views]
    known = [
        (x[site.split == Split.TRAIN], site.labels[site.split == Split.TRAIN])
        for x, site in zip(rows, sites, strict=True)
    ]
    logistic = LogisticRegression(class_weight="balanced", max_iter=500)
    pooled = LogisticRegression(**logistic.get_params())
    pooled.fit(*map(np.concatenate, zip(*known, strict=True)))
    found = defaultdict(list)
    for site, x, own, each in zip(sites, rows, known, views, strict=True):
        distance = nearest(site, each)
        found["nearest"].append(auc(site, distance))
        for name, model in {"own": logistic.fit(*own), "pooled": pooled}.items():
            logits = model.decision_function(x)
            z = (logits - logits[site.trains].mean()) / logits[site.trains].std()
            found[name].append(auc(site, z))
            found[f"nearest + {name}"].append(auc(site, np.logaddexp(0, [z, distance]).sum(axis=0)))
    return {name: mean(values) for name, values in found.items()}
