"""`trellis check`, `trellis split` and the table writer."""

import csv
import subprocess
import sys

import pandas as pd
import pytest

from fedcore.data.folder import read_folder
from fedcore.data.schema import Outline, agree
from fedcore.data.writing import write_table
from fedcore.errors import DataError, SchemaError
from trellis.checking import check
from trellis.splitting import split

GRAPHS = range(12)
FORMS = {
    "tables": {
        "atoms": "Title\nmol;node;mass;kind;who\n"
        + "".join(f"={g};{n};{g},5;{'AB'[n]};P{g}x{n}\n" for g in GRAPHS for n in (0, 1)),
        "edges": "mol,source,target\n" + "".join(f"={g},0,1\n" for g in GRAPHS),
        "graphs": "mol,tox\n" + "".join(f"={g},{int(g < 3)}\n" for g in GRAPHS),
        "features": "mol,node,feature\n=4,0,word\n",
        "site": "files: {nodes: atoms.csv}\ncolumns: {graph: mol, label: tox}\nnormal: 0\n",
    },
    "edge list": {
        "edges.parquet": pd.DataFrame({"graph": GRAPHS, "source": 0, "target": 1}).to_parquet()
    },
    "TU": {
        "T_A.txt": "".join(f"{2 * g + 1}, {2 * g + 2}\n" for g in GRAPHS),
        "T_graph_indicator.txt": "".join(f"{g + 1}\n{g + 1}\n" for g in GRAPHS),
        "T_node_labels.txt": "4\n7\n" * 12,
        "T_graph_labels.txt": "1\n1\n1\n-1\n" * 3,
        "site": "normal: 1\n",
    },
    "SMILES": {"compounds": "smiles\n" + "".join(f"C{'C' * g}\n" for g in GRAPHS)},
}
PART = {
    "nodes": "node,label,amount,kind\na,x,2.5,shop\nb,y,,bank\nc,y,4,shop\n",
    "edges": "source,target,target_site\na,b,\nb,a,\nb,c,\nc,c,\nc,a,abroad\n",
    "site": "allow: [labels]\ndevice: cpu\n",
}


def test_check_says_what_was_read_and_what_would_leave(folder):
    text = check(folder(PART))
    for line in (
        "Site bank is ready for task=nodes.",
        "3 nodes and 3 edges, of which 1 lead to 1 node of other sites",
        "labels: 1 'x', 2 'y', 0 unknown",
        "'amount': numeric, 2.5 to 4, 1 blank",
        "'kind': categorical, 2 values ('bank', 'shop')",
        "ignored 1 self loop",
        "merged 1 row",
        "the names and kinds of the columns 'amount', 'kind'",
        "as site.yaml allows labels",
    ):
        assert line in text
    assert "allows features" not in text


def test_check_starts_without_pytorch(folder):
    code = "import sys, trellis; trellis.check(sys.argv[1]); print('torch' in sys.modules)"
    ran = subprocess.run([sys.executable, "-c", code, folder(PART)], capture_output=True, text=True)
    assert ran.stdout == "False\n"


@pytest.mark.parametrize("form", FORMS)
def test_split_deals_out_every_form_evenly(folder, contents, tmp_path, form):
    if form == "SMILES":
        pytest.importorskip("rdkit")
    whole = folder(FORMS[form])
    sites = [read_folder(site).data for site in split(whole, 3, tmp_path / "sites")]
    expected, parts = contents(read_folder(whole).data), [contents(data) for data in sites]
    for key in ("nodes", "edges", "sparse"):
        assert sorted(item for part in parts for item in part[key]) == sorted(expected[key])
    for name, values in expected["features"].items():
        assert sorted(value for part in parts for value in part["features"][name]) == sorted(values)
    assert all(sorted(part["labels"] * 3) == sorted(expected["labels"]) for part in parts)
    outlines = [Outline.of(data) for data in sites]
    assert len({agree(own, outlines).fingerprint for own in outlines}) == 1
    assert outlines[0].columns.keys() == expected["features"].keys()


def test_split_carries_the_policy_over_and_renames_sites(folder, tmp_path):
    sites = [read_folder(site) for site in split(folder(PART), 3, tmp_path / "sites")]
    assert all((site.policy.allow, site.device) == ({"labels", "scores"}, "cpu") for site in sites)
    owned = {name for site in sites for name in site.data.node_names}
    far = {name for site in sites for name in site.data.far_names}
    assert far - owned == {"abroad\x1fa"}
    assert sum(site.data.counts()["cross_edges"] for site in sites) == 5


def test_split_follows_its_seed(folder, tmp_path):
    def first_site(seed, out):
        site = split(folder(FORMS["edge list"]), 2, tmp_path / out, seed)[0]
        return list(read_folder(site).data.graph_ids)

    assert first_site(100, "a") == first_site(100, "b") != first_site(101, "c")


def test_split_refuses_before_it_writes(folder, tmp_path):
    whole = folder(PART)
    with pytest.raises(DataError, match="is not empty"):
        split(whole, 2, whole)
    with pytest.raises(DataError, match="3 nodes cannot be dealt out to 4 sites"):
        split(whole, 4, tmp_path / "sites")
    with pytest.raises(SchemaError, match="only the class 'y'"):
        split(folder(PART, nodes=PART["nodes"].replace(",x,", ",y,")), 2, tmp_path / "sites")
    assert not (tmp_path / "sites").exists()


def test_written_text_is_never_a_formula(tmp_path):
    kept, risky = ["007", "NA", "-1", 'a,"b"'], ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t=1"]
    frame = pd.DataFrame({"graph": [*kept, *risky, "a\r=1"], "score": -0.5})
    write_table(frame, tmp_path / "scores.csv")
    with (tmp_path / "scores.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["graph", "score"]
    assert rows == [[id, "-0.5"] for id in [*kept, *(f"'{id}" for id in risky), "a\n=1"]]
    write_table(frame, tmp_path / "scores.parquet")
    assert pd.read_parquet(tmp_path / "scores.parquet").equals(frame)
