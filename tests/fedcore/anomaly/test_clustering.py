import numpy as np
import pytest

from fedcore.clustering.kmeans import cluster_sites
from fedcore.clustering.window import ClusterWindow
from fedcore.data import tu_benchmarks

SITES = "abcdef"
# ARI(HALVES, NEAR) = ARI(HALVES, OTHER_NEAR) = 12/37, ARI(NEAR, OTHER_NEAR) = -1/14 and
# ARI(HALVES, STRIPES) = -1/9.
HALVES, NEAR, OTHER_NEAR, STRIPES = "000111", "001111", "000011", "010101"


def embeddings(split, absent=""):
    """Embeddings that k-means can only split one way: each has the mean 0 or 10, and range 2."""
    return {
        site: 10.0 * int(side) + np.array([0, 1, -1])
        for site, side in zip(SITES, split, strict=True)
        if site not in absent
    }


def start(**changes):
    values = {"count": 2, "window": 3, "silence": 2, "threshold": 0.3, "seed": 100}
    return ClusterWindow.start(SITES, **values | changes)


def clusters(window):
    return "".join(str(window.assignment[site]) for site in SITES)


def phases(window, splits):
    """Return U for each update round and S for each silent one, resuming from JSON each time."""
    seen = ""
    for split in splits:
        seen += "U" if window.wants_embeddings else "S"
        before = clusters(window)
        window.advance(embeddings(split))
        assert clusters(window) == (split if seen[-1] == "U" else before)
        window = ClusterWindow.model_validate_json(window.model_dump_json())
    return seen


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        # The window fills in three rounds, and starts empty after each silence.
        ([HALVES] * 11, "UUUSSUUUSSU"),
        # A disagreement restarts the window, and counts as its first entry.
        ([HALVES, HALVES, *[STRIPES] * 6], "UUUUUSSU"),
        # Agreement need not be perfect: 12/37 is above 0.3.
        ([HALVES, NEAR, NEAR, NEAR], "UUUS"),
        # R_t is the minimum: the third agrees with the second, but not with the first.
        ([NEAR, HALVES, *[OTHER_NEAR] * 4], "UUUUUS"),
        # A change during a silence is not seen, nor held against the next window.
        ([*[HALVES] * 3, *[STRIPES] * 6], "UUUSSUUUS"),
        ([HALVES, STRIPES] * 4, "UUUUUUUU"),
    ],
)
def test_phases_worked_by_hand(splits, expected):
    assert phases(start(), splits) == expected


def test_the_ends_of_the_settings():
    assert phases(start(window=1), [HALVES, STRIPES] * 3) == "USSUSS"
    assert phases(start(silence=0), [HALVES] * 5) == "UUUUU"
    assert phases(start(threshold=1), [HALVES] * 4) == "UUUS"
    assert phases(start(threshold=0.33), [HALVES, *[NEAR] * 4]) == "UUUUS"


def test_a_wrong_first_split_is_recovered_from():
    window = start(count=None)
    window.advance(embeddings(STRIPES, absent="bd"))
    assert clusters(window) != STRIPES
    window.advance(embeddings(STRIPES))
    assert clusters(window) == STRIPES


def test_absent_sites_stay_with_their_cluster():
    window = start(count=None, window=9)
    window.advance(embeddings(HALVES))
    for absent in ("ad", "def", SITES):
        window.advance(embeddings(HALVES, absent))
        assert clusters(window) == HALVES


def groups(labels):
    return sorted(np.flatnonzero(labels == label).tolist() for label in set(labels))


def test_fewer_than_four_sites_are_one_cluster_unless_told():
    far_apart = np.stack(list(embeddings(STRIPES).values()))[:3]
    assert groups(cluster_sites(far_apart, None, 100)) == [[0, 1, 2]]
    assert groups(cluster_sites(far_apart, 5, 100)) == [[0, 2], [1]]


@pytest.mark.parametrize("count", [None, 2])
def test_means_alone_mix_with_full_embeddings(count):
    rows = np.array([[0, 9, -9], [0, 0, 0], [0.1, 9, -9], [8, 17, -1], [8, 8, 8], [8.1, 8.1, 8.1]])
    assert groups(cluster_sites(rows, count, 100)) == [[0, 1, 2], [3, 4, 5]]


def test_identical_sites_are_one_cluster():
    assert groups(cluster_sites(np.ones((4, 6)), None, 100)) == [[0, 1, 2, 3]]


def found_groups(trainer_of, name, sites, root=None):
    rows = []
    for index in range(sites):
        _, site = tu_benchmarks.load_site(name, index, sites, seed=100, root=root, normal_class=0)
        trainer = trainer_of(site, common_schema="+" not in name)
        rows.append(trainer.embedding(np.flatnonzero(site.trains), seed=index))
    return groups(cluster_sites(np.stack(rows), None, 100))


def test_the_families_of_the_example_are_found(trainer_of):
    assert found_groups(trainer_of, "example", 6) == [[0, 2, 4], [1, 3, 5]]


@pytest.mark.parametrize(("name", "sites"), [("MUTAG", 4), ("MUTAG", 20), ("IMDB-BINARY", 12)])
def test_one_data_set_split_at_random_is_one_cluster(trainer_of, data_root, name, sites):
    assert found_groups(trainer_of, name, sites, data_root) == [list(range(sites))]


def test_domains_are_found(trainer_of, data_root):
    found = found_groups(trainer_of, "MUTAG+IMDB-BINARY+ENZYMES", 9, data_root)
    assert found == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
