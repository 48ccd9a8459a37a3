import networkx as nx
import numpy as np
import pytest

from fedcore.anomaly.colors import digests, pattern_colors
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.sketches import fixed_draws, fourier_features, scramble
from fedcore.anomaly.views import TYPICAL_NODES, VIEWS
from fedcore.anomaly.views import describe as describe_in
from fedcore.anomaly.weighting import Form, evidence_weights


def describe(graphs, features):
    form = Form(*(part.shape[1] > 0 for part in features))
    return describe_in(graphs, features, evidence_weights(form, "tuned"))


def test_colors_agree_with_networkx(encode):
    graph = nx.gnm_random_graph(60, 55, seed=1)
    labels = np.random.default_rng(1).integers(2, size=60)
    nx.set_node_attributes(graph, dict(enumerate(labels)), "label")
    expected = nx.weisfeiler_lehman_subgraph_hashes(graph, node_attr="label", iterations=3)
    for hop, colors in enumerate(pattern_colors(*encode([graph], labels))[1:]):
        theirs = np.array([expected[node][hop] for node in graph])
        assert np.array_equal(colors[:, None] == colors, theirs[:, None] == theirs)


def test_fourier_features_approximate_a_gaussian_kernel():
    rows = np.random.default_rng(0).normal(size=(20, 3))
    mapped = fourier_features(rows, "test", 8192, scale=2)
    distances = np.square(rows[:, None] - rows).sum(axis=2)
    assert mapped @ mapped.T == pytest.approx(np.exp(-distances / 8), abs=0.05)


def test_the_maps_that_saved_models_rely_on_stay_the_same():
    # SplitMix64's published first output for the seed 0.
    assert scramble(np.array([0]))[0] == 0xE220A8397B1DCDAF
    assert fixed_draws("size", 1, 2)[0] == pytest.approx([-1.8665526, 1.1670293], abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_description_ignores_node_order_and_other_graphs(encode, seed):
    random = np.random.default_rng(seed)
    graph = nx.gnm_random_graph(12, 16, seed=seed)
    labels, numbers = random.integers(4, size=12), random.normal(size=(12, 2))
    order = random.permutation(12)
    shuffled = nx.from_numpy_array(nx.to_numpy_array(graph)[np.ix_(order, order)])

    alone = encode([graph], labels, numbers)
    both = np.r_[np.zeros(30, int), labels[order]], np.r_[np.ones((30, 2)), numbers[order]]
    together = encode([nx.complete_graph(30), shuffled], *both)

    assert digests(*alone)[0] == digests(*together)[1] != digests(*together)[0]
    for name, rows in describe(*together).items():
        assert rows[1] == pytest.approx(describe(*alone)[name][0], abs=1e-4), name


def test_entries_keep_to_the_bound_that_a_shared_profile_assumes(encode):
    graphs = [nx.empty_graph(1), nx.empty_graph(5), nx.cycle_graph(400), nx.star_graph(99)]
    views = describe(*encode(graphs, np.zeros(506, int), np.zeros((506, 1))))
    bounds = np.maximum(1, [len(graph) / TYPICAL_NODES for graph in graphs]) + 1e-5
    assert len(views) == 11
    for name, rows in views.items():
        assert rows.shape == (4, VIEWS[name].width)
        assert (np.square(rows).max(axis=1) <= bounds).all(), name


def test_extreme_values_keep_a_shared_profile_within_its_bound(encode):
    views = describe(*encode([nx.path_graph(2)] * 3, numbers=[[0], [700], [0], [-90], [0], [1]]))
    assert np.abs(Profile.of(views, np.ones(3, bool)).flat(views, 3)).max() == pytest.approx(3)


def test_an_edge_list_has_only_structural_views(encode):
    views = describe(*encode([nx.path_graph(4)]))
    assert set(views) == {"size", "density", "degrees", "walks", "shapes"}


def test_size_s_novelty_grows_with_the_gap_to_the_normal_graphs(encode):
    normal, others = [30, 32, 35, 40], [60, 120, 500, 4000, 15, 6, 2]
    views = describe(*encode([nx.path_graph(nodes) for nodes in normal + others]))
    members = np.arange(11) < 4
    novelty = Profile.of(views, members).novelty(views, members)["size"]
    own, larger, smaller = np.split(novelty, [4, 8])
    for further in (larger, smaller):
        assert (np.diff([own.max(), *further]) > 0.5).all()


def test_shapes_tell_apart_graphs_with_the_same_degrees(encode):
    tail_at_end, tail_in_middle = nx.path_graph(7), nx.path_graph(7)
    tail_at_end.add_edge(1, 7)
    tail_in_middle.add_edge(3, 7)
    views = describe(*encode([tail_at_end, tail_in_middle]))
    assert np.array_equal(*views["degrees"])
    assert np.dot(*views["shapes"]) < 0.5
