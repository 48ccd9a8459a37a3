"""Ids, edges, labels and splits, for both tasks."""

import numpy as np
import pytest

from fedcore.data.assembly import default_node_split
from fedcore.data.forms import Label, Split
from fedcore.data.problems import Findings

IDS = ["7", "NA", "007", "7.0", "null", "=1+1", "1234567890123456788", "1234567890123456789"]
IDS += ["123e4567-e89b-12d3-a456-426614174000"]
EDGES = "graph,source,target\n"


def labelled(labels):
    return {
        "edges": EDGES + "".join(f"{g},a,b\n" for g in range(len(labels))),
        "graphs": "graph,label\n" + "".join(f"{g},{label}\n" for g, label in enumerate(labels)),
    }


def test_ids_stay_distinct_text(read):
    graphs = read(edges=EDGES + "".join(f"{id},{id},x\n" for id in IDS)).data
    assert sorted(graphs.graph_ids) == sorted(IDS)
    part = read(nodes="node\n" + "\n".join(IDS), edges="source,target\n007,07\n").data
    assert (sorted(part.node_ids), list(part.far_names)) == (sorted(IDS), ["07"])


def test_an_edge_to_a_node_that_its_graph_lacks(refusal):
    text = refusal(nodes="graph,node\ng,a\nh,b\n", edges=EDGES + "g,a,b\n")
    assert "edges.csv, column 'target': its graph has no such node: 'b' (row 2)" in text


def test_one_id_twice(refusal):
    expected = "nodes.csv, column 'node': listed twice: 'a' (row 4)"
    assert expected in refusal(nodes="graph,node\ng,a\nh,a\ng,a\n", edges=EDGES)
    assert expected in refusal(nodes="node\na\nb\na\n", edges="source,target\n")


def test_graphs_csv_must_list_each_graph_once(refusal):
    text = refusal(edges=EDGES + "g,a,b\nh,a,b\n", graphs="graph\ng\ng\nk\n")
    for cause in ("listed twice: 'g' (row 3)", "'k' (row 4)", "not in graphs.csv: 'h' (row 3)"):
        assert cause in text


def test_isolated_nodes_and_edgeless_graphs_are_kept(read):
    data = read(nodes="graph,node\n1,a\n1,b\n1,z\n2,a\n2,b\n3,a\n", edges=EDGES + "1,a,b\n").data
    assert data.ptr.tolist() == [0, 3, 5, 6]
    assert data.edge_index.tolist() == [[0, 1], [1, 0]]


def test_edges_however_listed_give_one_simple_graph(read, contents):
    once = read(edges=EDGES + "g,a,b\ng,b,c\n")
    messy = read(edges=EDGES + "g,b,a\ng,a,b\ng,a,b\ng,c,c\ng,c,b\n")
    assert contents(messy.data) == contents(once.data)
    assert not once.notices
    assert "ignored 1 self loop." in messy.notices[0]
    assert "merged 2 rows" in messy.notices[1]


def test_an_edge_list_alone_trains_every_graph(read):
    data = read(edges=EDGES + "g,a,b\nh,a,b\nh,b,c\n").data
    assert data.counts() == {"graphs": 2, "nodes": 5, "edges": 3, "train": 2}


def test_graph_labels_without_a_split(read):
    data = read(labelled(["normal"] * 10 + ["Anomaly"] * 2 + [""] * 3)).data
    assert data.labels.tolist() == [0] * 10 + [1] * 2 + [-1] * 3
    assert (data.trains[:10].sum(), data.trains[10:].sum()) == (8, 0)
    assert read(labelled(["normal"] * 10)).data.trains.all()
    assert read(labelled(["", "", "anomaly"])).data.trains.tolist() == [True, True, False]


def test_site_yaml_says_which_label_is_normal(read, refusal):
    files = labelled(["0", "0.0", "1", "NA"])
    assert "as in `normal: 0`" in refusal(files)
    assert read(files, site="normal: 0").data.labels.tolist() == [0, 0, 1, -1]
    assert "belong in graphs.csv" in refusal(edges=files["edges"], site="normal: 0")


def test_a_training_graph_labelled_anomaly_never_trains(read):
    graphs = "graph,split,label\n0,train,normal\n1,train,anomaly\n2,test,normal\n"
    data = read(labelled("abc"), graphs=graphs).data
    assert (data.trains.tolist(), data.labels[1]) == ([True, False, False], Label.ANOMALY)


def test_there_must_be_something_to_train_on(refusal):
    text = refusal(labelled(["anomaly"] * 2))
    assert "graphs.csv, column 'label': every graph is an anomaly: 'anomaly' (row 2)" in text
    assert "No normal graph" in refusal(labelled("a"), graphs="graph,split\n0,test\n")


def test_one_class_is_an_error_only_in_a_graph_that_stands_alone(read, refusal):
    nodes, inner = "node,label\na,x\nb,x\n", "source,target\na,b\n"
    assert "column 'label': only one class: 'x' (row 2)" in refusal(nodes=nodes, edges=inner)
    linked = read(nodes=nodes, edges=inner + "a,far\n").data
    assert linked.labels.codes.tolist() == [0, 0]
    assert sorted(linked.split) == [Split.TRAIN, Split.VAL]
    declared = read(nodes=nodes, edges=inner, site="classes: [x, y]")
    assert list(declared.data.labels.values) == ["x", "y"]


@pytest.mark.parametrize("nodes", ["node\na\nb\n", "node,label,split\na,,train\nb,,test\n"])
def test_a_site_without_labels_is_read(read, nodes):
    data = read(nodes=nodes, edges="source,target\na,b\n").data
    assert (data.labels.codes.tolist(), data.split.tolist()) == ([-1, -1], [Split.NONE] * 2)


def test_classes(read, refusal, contents):
    edges = "source,target\n"
    nodes = "node,label\na,1.0\nb,1\nc,NA\nd,unknown\n"
    assert contents(read(nodes=nodes, edges=edges).data)["labels"] == ["1", "1", None, None]
    declared = read(nodes=nodes, edges=edges, site="classes: [1, NA]")
    assert contents(declared.data)["labels"] == ["1", "1", "NA", None]
    text = refusal(nodes="node,label\na,fraud\nb,Fraud\nc,fraud\n", edges=edges)
    assert "another spelling of a class: 'Fraud' (row 3)" in text


def test_a_misspelled_listed_class_is_not_taken_for_unknown(read, refusal, contents):
    tables = {"nodes": "node,label\na,fraud\nb,OK\nc,ok\nd,ok.\n", "edges": "source,target\n"}
    text = refusal(**tables, site="classes: [fraud, ok]")
    assert "another spelling of a class: 'OK' (row 3), 'ok.' (row 5)" in text
    apart = read(**tables, site="classes: [fraud, ok, OK, ok.]")
    assert contents(apart.data)["labels"] == ["fraud", "OK", "ok", "ok."]


def test_without_a_split_a_fifth_of_each_class_validates(read):
    nodes = "node,label\n" + "".join(f"{n},{'rare' if n < 5 else 'usual'}\n" for n in range(105))
    split = read(nodes=nodes, edges="source,target\n").data.split
    assert sorted(split[:5]) == [Split.TRAIN] * 4 + [Split.VAL]
    assert sorted(split[5:]) == [Split.TRAIN] * 80 + [Split.VAL] * 20


@pytest.mark.parametrize("rare", [1, 3])
def test_a_class_that_is_rare_at_every_site_validates_at_some(rare):
    classes = np.array([1] * rare + [0] * 50)
    sites = [np.array([f"{site}-{node}" for node in range(len(classes))]) for site in range(300)]
    splits = np.stack([default_node_split(ids, classes, Findings("")) for ids in sites])
    assert (splits[:, :rare] == Split.VAL).mean() == pytest.approx(0.2, abs=0.05)
    # With one label of each class, none can be spared.
    assert all(
        Split.VAL not in default_node_split(ids, np.arange(len(ids)), Findings("")) for ids in sites
    )


def test_site_columns_tell_equal_ids_apart(read, refusal):
    nodes, edges = "node\n1\n2\n", "source,target,source_site,target_site\n1,2,north,south\n"
    north = read(nodes=nodes, edges=edges + "1,2,,north\n", name="north").data
    south = read(nodes=nodes, edges=edges, name="south").data
    assert (north.counts()["edges"], north.counts()["cross_edges"]) == (2, 1)
    assert list(north.far_names) == [south.node_names[1]]
    assert list(south.far_names) == [north.node_names[0]]
    assert "this site's name as 'east'" in refusal(nodes=nodes, edges=edges, name="east")
    assert "no such node at this site: '3'" in refusal(nodes=nodes, edges=edges + "3,1,,south\n")


def test_edges_that_miss_the_site_are_ignored_or_refused(read, refusal):
    nodes = "node\n1\n2\n"
    found = read(nodes=nodes, edges="source,target\n1,2\n8,9\n")
    assert found.data.counts()["edges"] == 1
    assert any("neither end" in notice for notice in found.notices)
    assert "no edge touches" in refusal(nodes=nodes, edges="source,target\nn1,n2\n")
    assert "decimal point: '2.0' (row 2)" in refusal(nodes=nodes, edges="source,target\n1,2.0\n")
