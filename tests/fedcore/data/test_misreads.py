"""Labels and ids that could be taken for something else."""

import pytest

from fedcore.data.folder import read_folder, read_for_scoring
from fedcore.data.forms import MAX_CLASSES, Split
from fedcore.data.schema import Outline, agree
from fedcore.errors import DataError, SchemaError
from trellis.splitting import split

EDGES = "source,target\n0,far\n"


def labelled(*labels):
    rows = "".join(f"{node},{label},train\n" for node, label in enumerate(labels))
    return {"nodes": "node,label,split\n" + rows, "edges": EDGES}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1", "2", "unknown", "Unlabeled", "?"], ["1", "2", None, None, None]),
        (["0", "1", "-1"], ["0", "1", None]),
        (["0", "-1.0"], ["0", None]),
        (["a", "b", "None"], ["a", "b", None]),
        (["1", "-1"], ["1", "-1"]),
        (["-2", "-1", "0"], ["-2", "-1", "0"]),
    ],
)
def test_labels_that_mean_unknown_are_no_classes(read, contents, labels, expected):
    found = read(labelled(*labels))
    assert contents(found.data)["labels"] == expected
    assert any("read as unknown" in notice for notice in found.notices) == (None in expected)


def test_unknown_graphs_are_no_anomalies(read):
    def labels(values, normal):
        edges = "graph,source,target\n" + "".join(f"{g},a,b\n" for g in range(len(values)))
        rows = "graph,label\n" + "".join(f"{g},{value}\n" for g, value in enumerate(values))
        return read(edges=edges, labels=rows, site=f"normal: {normal}").data.labels.tolist()

    assert labels(["0", "False", "1", "-1", "unknown"], 0) == [0, 0, 1, -1, -1]
    assert (labels(["1", "-1"], 1), labels(["1", "-1"], -1)) == ([0, 1], [1, 0])


def test_none_beside_blanks_needs_the_classes(read, refusal, contents):
    files = labelled("Mild", "None", "")
    assert "list the classes under `classes:`" in refusal(files)
    listed = read(files, site="classes: [Mild, None]")
    assert contents(listed.data)["labels"] == ["Mild", "None", None]


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        (("True", "False"), ("1", "0"), "spell one class as '0', 'False'"),
        (("not-fraud", "fraud"), ("not fraud", "fraud"), "'not fraud', 'not-fraud'"),
        (("1", "-1"), ("1", "0", "-1"), "If -1 means unknown"),
    ],
)
def test_sites_cannot_spell_one_class_in_two_ways(read, ours, theirs, cause):
    outlines = [Outline.of(read(labelled(*labels)).data) for labels in (ours, theirs)]
    with pytest.raises(SchemaError, match=cause):
        agree(outlines[0], outlines)


def test_one_site_cannot_either(refusal):
    assert "another spelling of a class: 'yes'" in refusal(labelled("1", "1", "0", "yes"))


def test_only_the_positives_may_be_labelled(read):
    files = labelled("fraud", "") | {"edges": "source,target\n0,1\n"}
    assert agree(Outline.of(read(files, site="positive: fraud").data), []).classes == [
        "fraud",
        "not fraud",
    ]
    with pytest.raises(SchemaError, match="name the one that is labelled as `positive:`"):
        agree(Outline.of(read(files).data), [])


def test_there_is_one_limit_on_classes(read, refusal):
    def classes(numbers):
        return labelled(*[f"c{number}" for number in numbers] * 2)

    full = Outline.of(read(classes(range(MAX_CLASSES))).data)
    assert len(agree(full, []).classes) == 256
    assert "300 classes, and the limit is 256" in refusal(classes(range(300)))
    with pytest.raises(SchemaError, match="257 classes, and the limit is 256"):
        agree(full, [Outline.of(read(classes([MAX_CLASSES])).data)])


def test_captions_are_not_classes(read, refusal, contents):
    nodes = "Id,Label,status\n" + "".join(f"{n},Account {n},{'ab'[n % 2]}\n" for n in range(9))
    files = {"nodes": nodes, "edges": "Source,Target,Type,Weight\n1,0,Directed,2.5\n"}
    assert "Which column is the label?" in refusal(files, site="columns: {node: Id}")
    found = contents(read(files, site="columns: {node: Id, label: status}").data)
    assert (found["labels"][:2], found["features"]) == (["a", "b"], {})
    assert found["rows"] == {"ends": [("1", "0")], "directed": True, "weight": [2.5]}


def test_masks_are_the_split(read, refusal):
    nodes = "node,label,train_mask,test_mask\n0,a,True,False\n1,b,0,1\n2,a,false,\n"
    data = read(nodes=nodes, edges=EDGES).data
    assert data.split.tolist() == [Split.TRAIN, Split.TEST, Split.NONE]
    assert not Outline.of(data).columns
    assert "true in two masks" in refusal(nodes=nodes.replace("b,0", "b,1"), edges=EDGES)


def test_a_model_that_took_a_mask_for_a_feature_still_gets_it(read, folder):
    files = {"nodes": "node,label,train_mask\n0,a,1\n1,b,0\n", "edges": EDGES}
    schema = agree(Outline.of(read(files, site="numeric: train_mask").data), [])
    data = read_for_scoring(folder(files), schema, "nodes").data
    assert data.features.numeric["train_mask"].tolist() == [1, 0]


def test_labels_csv_adds_to_the_other_table(read, refusal, contents):
    files = {"nodes": "node,label\n0,a\n1,\n2,unknown\n3,\n", "edges": EDGES}
    found = contents(read(files, labels="node,label,split\n2,b,test\n0,a,train\n1,b,val\n").data)
    assert found["labels"] == ["a", "b", "b", None]
    assert found["split"] == [Split.TRAIN, Split.VAL, Split.TEST, Split.NONE]
    text = refusal(files, labels="node,label\n0,b\n9,a\n1,a\n1,b\n")
    for cause in ("not what nodes.csv says: 'b' (row 2)", "no such node: '9'", "twice"):
        assert cause in text
    assert "labels.csv has no column 'label'" in refusal(files, labels="node,verdict\n1,a\n")


@pytest.mark.parametrize(
    ("own", "written", "cause"),
    [
        ("ac01", "AC01", "another letter case"),
        ("007", "7", "leading zeros"),
        ("ac1", "ac001", "leading zeros"),
        ("7", "7.0", "a decimal point"),
        ("7.0", "7", "a decimal point"),
        ("007", "7.0", "leading zeros"),
    ],
)
def test_an_id_written_another_way_is_not_another_sites(read, refusal, own, written, cause):
    files = {"nodes": f"node\nx\n{own}\n", "edges": f"source,target\nx,{written}\n"}
    text = refusal(files)
    assert cause in text
    assert f"{written!r} is not taken for {own!r}" in text
    assert list(read(files, site="ids: exact").data.far_names) == [written]
    assert cause in refusal(files, edges=f"source,target\nx,far\nfar,{written}\n")


def test_an_id_that_a_spreadsheet_rounded_is_refused(refusal):
    text = refusal(nodes="node\n1\n123456789012\n", edges="source,target\n1,1.23457E+11\n")
    assert "a number with an exponent: '1.23457E+11' (row 2)" in text


def test_split_parts_ids_that_look_alike(folder, tmp_path):
    whole = folder(nodes="node,label\n7,a\n007,b\n", edges="source,target\n7,007\n")
    parts = [read_folder(site).data for site in split(whole, 2, tmp_path / "sites")]
    assert sorted(part.far_names[0] for part in parts) == ["007", "7"]


def test_a_column_that_lost_its_values_is_refused_when_scoring(read, folder):
    def files(rows):
        nodes = "".join(f"g,{node},{row}\n" for node, row in enumerate(rows))
        return {"nodes": "graph,node,x,kind,rare\n" + nodes, "edges": "graph,source,target\n"}

    def score(rows):
        schema.require_values(read_for_scoring(folder(files(rows)), schema, "anomaly").data)

    data = read(files(["2,a,7", "3,b,", "5,a,", "2,b,"])).data
    schema = agree(Outline.of(data), []).held_by(data)
    score(["2,a,"] * 3)
    with pytest.raises(DataError, match="The columns 'x' had values in training"):
        score([",a,7"])
    with pytest.raises(DataError, match="The columns 'rare', 'kind' had values in training"):
        score(["2,,"] * 50)
