"""What a column is read as, and what never becomes a feature."""

import pytest

from fedcore.data.folder import read_for_scoring
from fedcore.data.schema import Outline, agree
from fedcore.errors import DataError

EDGES = "graph,source,target\n"


def table(values, header="x", separator=","):
    rows = [["graph", "node", header], *(["g", f"{i}", f'"{v}"'] for i, v in enumerate(values))]
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("values", "site", "expected"),
    [
        (["1", "", "NA", "2.5"], "", [1, None, None, 2.5]),
        (["true", "FALSE", ""], "", [1, 0, None]),
        (["0,125", "1,250"], "", [0.125, 1.25]),
        (["1,234", "2,500.5"], "decimal: '.'", [1234, 2500.5]),
        (["1.234", "2\xa0500,5"], "decimal: ','", [1234, 2500.5]),
        (["1970-01-02", "1970-01-01T01:00:01+01:00"], "", [86400, 1]),
        (["Na", "NA", "", "C"], "", ["Na", "NA", None, "C"]),
        (["A1", "B2", "A1"], "", ["A1", "B2", "A1"]),
        (["007", "7", "7.0", "7e+00", "7,000"], "categorical: x", ["007", "7", "7", "7", "7,000"]),
    ],
)
def test_a_column_is_read_as_meant(read, contents, values, site, expected):
    data = read(nodes=table(values), edges=EDGES, site=site).data
    assert contents(data)["features"] == {"x": expected}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["1", "2", "1O", "4"], "not a number: '1O' (row 4)"),
        (["0", "0", "0", "?"], "not a number: '?' (row 5)"),
        (["unknown"] * 5 + ["1.5", "2.5"], "not a number: 'unknown' (row 2)"),
        (["1", "inf"], "not a number: 'inf' (row 3)"),
        (["1", "1e999"], "not a number: '1e999' (row 3)"),
        (["12 kg", "13 kg"], "not a number: '12 kg'"),
        (["$5", "$6"], "not a number: '$5'"),
        (["31/01/2024", "01/02/2024"], "dates like 2024-01-31"),
        (["2024-01-31", "2024-02-31"], "'2024-02-31' (row 3)"),
        (["1,234", "2,500"], "either decimals or thousands"),
        (["1,234.5", "2.5"], "thousands are marked: '1,234.5' (row 2)"),
        (["1.234", "2.345", "1,5"], "not a number: '1,5' (row 4)"),
    ],
)
def test_a_doubtful_number_is_refused_and_never_turns_categorical(refusal, values, cause):
    assert cause in refusal(nodes=table(values), edges=EDGES)


def test_points_between_semicolons_may_mark_thousands(refusal):
    nodes = table(["1.234", "12"], separator=";")
    assert "either decimals or thousands" in refusal(nodes=nodes, edges=EDGES)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("who", [f"Person {n}" for n in range(12)]),
        ("nr", [(5 * n) % 12 + 1 for n in range(12)]),
        ("Customer ID", [17, 4, 4]),
        ("customerId", [17, 4, 4]),
        ("name", ["Ann", "Bo"]),
    ],
)
def test_names_and_row_numbers_are_features_only_on_request(read, header, values):
    found = read(nodes=table(values, header), edges=EDGES)
    assert not Outline.of(found.data).columns
    assert f"column {header!r}: ignored" in found.notices[0]
    asked = read(nodes=table(values, header), edges=EDGES, site=f"categorical: [{header}]")
    assert len(asked.data.features.categorical) == 1


def test_positions_within_each_graph_are_row_numbers(read):
    rows = [f"{g},n{n},{n},{n % 3}\n" for g, size in enumerate([5, 4, 6]) for n in range(size)]
    found = read(nodes="graph,node,position,charge\n" + "".join(rows), edges=EDGES)
    assert list(found.data.features.numeric) == ["charge"]


def test_labels_and_splits_are_no_features_in_any_file(read):
    found = read(
        nodes="graph,node,fraud,label,split,x\ng,a,0,0,1,5\n",
        edges=EDGES,
        graphs="graph,fraud\ng,0\n",
        features="graph,node,feature\ng,a,Fraud\ng,a,word\n",
        site="columns: {label: fraud}\nnormal: 0\nnumeric: [fraud]",
    )
    assert list(Outline.of(found.data).columns) == ["x"]
    assert list(found.data.features.sparse.names) == ["word"]


def test_a_copy_of_the_label_is_pointed_out(read):
    rows = [f"{n},{'ab'[n % 2]},{n % 2},{n % 3}\n" for n in range(60)]
    found = read(nodes="node,label,code,x\n" + "".join(rows), edges="source,target\n")
    assert [note[:17] for note in found.notices if "label away" in note] == ["The column 'code'"]


def test_values_that_look_alike_are_pointed_out(read):
    found = read(nodes=table(["Shop", "shop", "bank"]), edges=EDGES)
    assert "'Shop', 'shop' look alike" in found.notices[0]


def test_sparse_features(read, refusal, contents):
    nodes, header = "graph,node\ng,a\ng,b\n", "graph,node,feature,value\n"
    found = read(nodes=nodes, edges=EDGES, features=header + "g,b,w,2\ng,a,v,-1\ng,b,w,2\n")
    assert contents(found.data)["sparse"] == {(("g", "b"), "w"): 2, (("g", "a"), "v"): -1}
    assert "counted once" in found.notices[0]
    text = refusal(nodes=nodes, edges=EDGES, features=header + "g,b,w,2\ng,b,w,3\ng,z,w,1\n")
    assert "one node has two values: 'w' (row 3)" in text
    assert "no such node: 'z' (row 4)" in text


def test_the_model_decides_the_columns_when_scoring(read, folder, contents):
    outline = Outline.of(read(nodes="graph,node,zip,n\ng,a,AB1,5\n", edges=EDGES).data)
    schema = agree(outline, [outline])
    new = folder(nodes="graph,node,extra,n,zip\ng,a,1,6,01234\n", edges=EDGES)
    found = read_for_scoring(new, schema, "anomaly")
    assert contents(found.data)["features"] == {"n": [6], "zip": ["01234"]}
    with pytest.raises(DataError, match=r"(?s)lacks the model's columns 'zip'.*'six' \(row 2\)"):
        read_for_scoring(folder(nodes="graph,node,n\ng,a,six\n", edges=EDGES), schema, "anomaly")
