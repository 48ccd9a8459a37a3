import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from torch_geometric.datasets import TUDataset

from fedcore.data import trace_benchmarks, tu_benchmarks
from fedcore.data.forms import Label, Split
from fedcore.data.graphs_example import generate_site
from fedcore.errors import DataError, SettingsError


def load(name, index, sites, root, seed=100, normal_class=0):
    return tu_benchmarks.load_site(
        name, index, sites, seed=seed, root=root, normal_class=normal_class
    )


@pytest.mark.parametrize("name", ["MUTAG", "ENZYMES", "IMDB-BINARY"])
def test_graphs_are_those_of_pyg(data_root, name):
    _, site = load(name, 1, 5, data_root, normal_class=1)
    dataset = TUDataset(str(data_root / "TUDataset"), name, use_node_attr=True)
    features = site.features
    for index, number in enumerate(site.graph_ids):
        graph, (first, last) = dataset[int(number)], site.ptr[index : index + 2]
        own = (site.edge_index[0] >= first) & (site.edge_index[0] < last)
        assert last - first == graph.num_nodes
        np.testing.assert_array_equal(site.edge_index[:, own] - first, graph.edge_index)
        assert (site.labels[index] == Label.NORMAL) == (graph.y.item() == 1)
        if graph.x is not None:
            numeric = [column[first:last] for column in features.numeric.values()]
            x = np.column_stack([*numeric, features.indicators[first:last].toarray()])
            np.testing.assert_array_equal(x, graph.x)


def test_the_split_is_the_authors(data_root):
    sites = [load("enzymes", index, 2, data_root)[1] for index in range(2)]
    for site in sites:  # 50 normal graphs each, and five other classes
        tested = site.labels[site.split == Split.TEST]
        assert site.trains.sum() == 40 == (site.split == Split.TRAIN).sum()
        assert np.bincount(tested).tolist() == [10, 50]
    assert not set(sites[0].graph_ids) & set(sites[1].graph_ids)
    assert set(load("ENZYMES", 0, 2, data_root, seed=101)[1].graph_ids) != set(sites[0].graph_ids)


def test_site_names(data_root):
    assert load("Molecules", 0, 7, data_root)[0] == "MUTAG"
    assert load("MUTAG", 3, 12, data_root)[0] == "site-03"
    assert load("mutag+enzymes", 2, 4, data_root)[0] == "ENZYMES-0"


def test_default_sites():
    names = ["example", "MUTAG", "AIDS", "DD", "MOLECULES", "SMALL", "BIOCHEM", "mix", "DD+BZR"]
    assert [tu_benchmarks.default_sites(name) for name in names] == [6, 2, 5, 4, 7, 8, 10, 13, 4]


@pytest.mark.parametrize(
    ("name", "sites", "message"),
    [
        ("MOLECULES", 14, "num-supernodes=7 .* sites=7"),
        ("MUTAG+DD+BZR", 4, "multiple of 3"),
        ("MUTAGG", 2, "It has example, MUTAG"),
        ("MUTAG+MUTAG", 2, "no dataset"),
    ],
)
def test_wrong_names_and_site_counts(name, sites, message):
    with pytest.raises(SettingsError, match=message):
        tu_benchmarks.check_sites(name, sites)


def test_splits_that_cannot_be_made(data_root):
    with pytest.raises(SettingsError, match="0 to 1"):
        load("MUTAG", 0, 2, data_root, normal_class=2)
    with pytest.raises(SettingsError, match="too few for 64 sites"):
        load("MUTAG", 0, 64, data_root)


def test_a_failed_download_says_where_the_files_go(tmp_path, monkeypatch):
    monkeypatch.setattr(TUDataset, "url", str(tmp_path / "absent"))
    with pytest.raises(DataError, match=r"MUTAG\.zip .* into .*TUDataset/MUTAG/raw"):
        load("MUTAG", 0, 2, tmp_path)


def test_size_does_not_reveal_the_anomalies_of_the_example():
    areas = []
    for index in range(6):
        site, _, planted = generate_site(index, 100)
        edges = np.diff(np.searchsorted(site.edge_index[0], site.ptr))
        areas.append([roc_auc_score(site.labels, size) for size in (np.diff(site.ptr), edges)])
        has_planted = np.logical_or.reduceat(planted, site.ptr[:-1])
        np.testing.assert_array_equal(has_planted, site.labels == Label.ANOMALY)
    assert np.mean(areas, axis=0) == pytest.approx([0.5, 0.5], abs=0.07)


def test_labelled_anomalies_train_and_leave_the_test_as_it_was(data_root):
    keys = {"seed": 100, "root": data_root, "normal_class": 0}
    plain, more = (
        tu_benchmarks.load_site("DHFR", 0, 5, labelled_anomalies=count, **keys)[1]
        for count in (0, 10)
    )
    assert more.examples.sum() == 10
    tests = [site.graph_ids[site.split == Split.TEST].tolist() for site in (plain, more)]
    assert tests[0] == tests[1]


@pytest.mark.data("FlowBench/eht_imaging")
def test_each_site_of_a_workflow_knows_one_kind_of_fault(data_root):
    whole, faults, _ = trace_benchmarks.load_whole("eht_imaging", data_root)
    fault_of, known, ids = dict(zip(whole.graph_ids, faults, strict=True)), [], []
    for index in range(4):
        site = trace_benchmarks.load_site(
            "eht_imaging", index, 4, seed=100, root=data_root, labelled_anomalies=5
        )
        known += [fault_of[graph] for graph in site.graph_ids[site.examples]]
        ids += list(site.graph_ids)
    assert known == np.repeat(["cpu_2", "cpu_3", "hdd_10", "hdd_5"], 5).tolist()
    assert sorted(ids) == sorted(whole.graph_ids)
    run = pd.read_csv(data_root / f"FlowBench/eht_imaging/{site.graph_ids[3]}.csv", index_col=0)
    own = slice(*site.ptr[3:5])
    np.testing.assert_array_equal(
        site.features.numeric["runtime"][own], run.runtime[site.node_ids[own]]
    )


@pytest.mark.data("HDFS")
def test_the_steps_of_an_hdfs_block_spell_its_line(data_root):
    site = trace_benchmarks.load_site("hdfs", 1, 4, seed=100, root=data_root)
    lines = dict(
        line.split(",") for line in (data_root / "HDFS/hdfs_train").read_text().splitlines()
    )
    source, target = site.edges.index[
        :, np.searchsorted(site.ptr, site.edges.index[0], "right") == 8
    ]
    assert [*site.node_ids[np.r_[source[0], target]]] == lines[site.graph_ids[7]].split()


def test_missing_traces_say_where_the_files_go(tmp_path):
    with pytest.raises(DataError, match=r"dag\.json.* into .*FlowBench/eht_smili"):
        trace_benchmarks.load_whole("eht_smili", tmp_path)
