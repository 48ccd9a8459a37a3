"""TU folders, SMILES and PyG objects."""

import sys

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.io import read_tu_data
from torch_geometric.loader import DataLoader

from fedcore.data.folder import read_folder
from fedcore.data.forms import Split
from fedcore.data.molecules import ATOM_FEATURES
from fedcore.data.pyg import from_pyg
from fedcore.errors import DataError
from trellis.splitting import split

TU = {
    "T_A.txt": "1, 2\n2, 1\n4, 5\n",
    "T_graph_indicator.txt": "1\n1\n1\n2\n2\n",
    "T_node_labels.txt": "0\n3\n0\n3\n3\n",
    "T_node_attributes.txt": "0.5,\n1,\n2,\n3,\n4,\n",
    "T_graph_labels.txt": "-1\n1\n",
}
ASSAYS = "herg,ames,mol_id,smiles\n0,0,m1,CC[O-]\n1,,m2,c1ccccc1\n0,1,m3,[U]\n1,0,m4,C(C\n"
SITE = "columns: {graph: mol_id, label: ames}\nnormal: 0"
PATH = torch.tensor([[0, 1], [1, 2]])


def test_a_tu_folder(read, contents):
    found = contents(read(TU, site="normal: -1").data)
    assert found["features"] == {"attribute_1": [0.5, 1, 2, 3, 4], "kind_1": list("03033")}
    assert found["edges"][::2] == [(("1", "1"), ("1", "2")), (("2", "4"), ("2", "5"))]
    assert found["labels"] == [0, 1]
    undecided = read(TU)
    assert undecided.data.labels.tolist() == [-1, -1]
    assert "`normal: -1`" in undecided.notices[0]


def test_a_broken_tu_folder(refusal):
    text = refusal(TU | {"T_A.txt": "1, 4\n9, 1\n", "T_node_labels.txt": "0\n"})
    for cause in ("T_node_labels.txt has 1 rows", "'4' (row 1)", "no such node: '9' (row 2)"):
        assert cause in text


@pytest.mark.data("TUDataset/BZR/raw")
def test_a_real_tu_folder_is_read_as_pyg_reads_it(data_root):
    path = data_root / "TUDataset" / "BZR"
    data = read_folder(path).data
    whole, slices, _ = read_tu_data(str(path / "raw"), "BZR")
    offsets = slices["x"][:-1].repeat_interleave(slices["edge_index"].diff())
    assert np.array_equal(data.ptr, slices["x"])
    assert np.array_equal(data.edge_index, whole.edge_index + offsets)
    assert np.allclose(np.column_stack(list(data.features.numeric.values())), whole.x[:, :3])


def test_smiles_become_atoms_and_assays_never_features(read):
    pytest.importorskip("rdkit")
    found = read(assays=ASSAYS, site=SITE)
    data = found.data
    assert (list(data.graph_ids), data.labels.tolist()) == (["m1", "m2", "m3"], [0, -1, 1])
    assert data.trains.tolist() == [True, False, False]
    assert (list(data.node_ids[:3]), data.counts()["edges"]) == (["C1", "C2", "O3"], 2 + 6)
    assert not data.features.numeric | data.features.categorical
    atoms = [{ATOM_FEATURES[at] for at in row.nonzero()[0]} for row in data.features.indicators]
    assert atoms[2:4] == [{"O", "0 H", "negative"}, {"C", "1 H", "aromatic", "in ring"}]
    assert atoms[-1] == {"other element", "0 H"}
    assert any("cannot parse it: 'C(C' (row 5)" in notice for notice in found.notices)


@pytest.mark.parametrize("labels", [("normal", "anomaly"), ("anomaly", "normal")])
def test_without_ids_equal_smiles_merge_cautiously(read, labels):
    pytest.importorskip("rdkit")
    data = read(molecules="smiles,label\nCC,{}\nCC,{}\nCO,normal\n".format(*labels)).data
    assert (list(data.graph_ids), data.labels.tolist()) == (["CC", "CO"], [1, 0])


def test_smiles_problems(refusal, monkeypatch):
    pytest.importorskip("rdkit")
    assert "limit of 2,000 characters" in refusal(molecules="smiles\nC\n" + "C" * 2001)
    assert "mostly not SMILES" in refusal(molecules="smiles\naspirin\nCC caffeine\nC\n")
    monkeypatch.setitem(sys.modules, "rdkit", None)
    assert "trellis-fl[molecules]" in refusal(assays=ASSAYS, site=SITE)


def test_many_pyg_graphs_equal_their_folder(read, contents):
    graphs = [
        Data(x=torch.tensor([[2.0], [3], [5]]), edge_index=PATH, y=torch.tensor([0])),
        Data(x=torch.tensor([[7.0]]), edge_index=PATH[:, :0], y=torch.tensor([1])),
    ]
    expected = read(
        nodes="graph,node,x0\n0,0,2\n0,1,3\n0,2,5\n1,0,7\n",
        edges="graph,source,target\n0,0,1\n0,1,2\n",
        site="directed: true",
        graphs="graph,label\n0,normal\n1,anomaly\n",
    )
    assert contents(from_pyg(graphs)) == contents(expected.data)
    assert contents(from_pyg(Batch.from_data_list(graphs))) == contents(expected.data)
    assert contents(from_pyg(DataLoader(graphs, batch_size=2))) == contents(expected.data)
    halves = [graph.clone().apply(torch.Tensor.bfloat16, "x") for graph in graphs]
    assert contents(from_pyg(halves)) == contents(expected.data)


def test_one_pyg_graph_keeps_only_what_the_site_owns(contents):
    graph = Data(
        x=torch.tensor([[9.0], [2], [3], [9]]),
        edge_index=torch.tensor([[0, 1, 0], [1, 2, 3]]),
        y=torch.tensor([5, 1, -1, 5]),
        n_id=torch.tensor([10, 11, 12, 13]),
        own_mask=torch.tensor([False, True, True, False]),
        test_mask=torch.ones(4, dtype=torch.bool),
    )
    found = contents(from_pyg(graph))
    assert (found["nodes"], found["features"]) == (["11", "12"], {"x0": [2, 3]})
    assert (found["labels"], found["split"]) == (["1", None], [Split.TEST, Split.NONE])
    assert found["edges"] == [("11", "12"), ("11", "10"), ("12", "11"), ("10", "11")]


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([], "list or dataset"),
        ([Data(edge_index=PATH, num_nodes=2)], "an edge to node 2"),
        ([Data(adj_t=torch.ones(2, 2).to_sparse(), num_nodes=2)], "edges in adj_t"),
        ([Data(num_nodes=1, y=torch.tensor([2]))], "y = 2"),
        ([Data(x=torch.ones(1, 2)), Data(x=torch.ones(1, 3))], "Use one width"),
        ([Data(num_nodes=1, graph_id="a")] * 2, "'a' are used twice"),
        (Data(num_nodes=3, y=torch.tensor([1])), "pass a list of graphs"),
        (Data(num_nodes=1, y=torch.tensor([0.5])), "whole numbers"),
        (Data(num_nodes=1, train_mask=[True], test_mask=[True]), "Keep it in one"),
    ],
)
def test_wrong_pyg_objects_say_why(objects, cause):
    with pytest.raises(DataError, match=cause):
        from_pyg(objects)


def test_pyg_graphs_that_are_all_tests_can_be_scored_but_not_trained_on():
    graphs = [Data(num_nodes=1, split="test")]
    assert from_pyg(graphs).counts()["graphs"] == 1
    with pytest.raises(DataError, match="No graph can be trained on"):
        from_pyg(graphs, to_train=True)


def test_smi_and_sdf_give_the_molecules_of_the_table(folder, read, contents, tmp_path):
    chem = pytest.importorskip("rdkit.Chem")
    rows = [("OC(=O)c1cc[nH]c1", "m 1", "normal"), ("C[N+](=O)[O-]", "m2", "normal")]
    rows += [("[2H]CCl", "m3", "anomaly")]
    with chem.SDWriter(str(tmp_path / "file.sdf")) as writer:
        for smiles, name, label in rows:
            molecule = chem.MolFromSmiles(smiles)
            molecule.SetProp("_Name", name)
            molecule.SetProp("label", label)
            writer.write(molecule)
    sdf = {"any.sdf": (tmp_path / "file.sdf").read_text() + "broken\n\n\nx\nM  END\n$$$$\n"}
    labels = "graph,label\n" + "".join(f"{name},{label}\n" for _, name, label in rows)
    smi = {"any.smi": "".join(f"{smiles} {name}\n" for smiles, name, _ in rows), "labels": labels}
    named = {"any.smi": "SMILES\tName\tlabel\n" + "\n".join(map("\t".join, rows))}
    table = read(molecules="smiles,graph,label\n" + "\n".join(map(",".join, rows))).data
    (dealt,) = split(folder(sdf), 1, tmp_path / "sites")
    for data in (read(sdf).data, read(smi).data, read(named).data, read_folder(dealt).data):
        assert contents(data) == contents(table)
        assert (data.features.indicators != table.features.indicators).nnz == 0


def test_a_blank_smiles_is_listed_and_left_out(read):
    pytest.importorskip("rdkit")
    found = read(molecules="graph,smiles\na,CC\nb,\n")
    assert list(found.data.graph_ids) == ["a"]
    assert "left out, as it is blank or RDKit cannot parse it: '' (row 3)" in found.notices[0]


def test_hydrogens_that_rdkit_keeps_take_no_other_atoms_number(read):
    pytest.importorskip("rdkit")
    data = read(molecules="smiles\n[2H]C([H])([2H])Cl\n").data
    assert list(data.node_ids) == ["H1", "C1", "H2", "Cl2"]


def test_tu_edge_labels_are_a_column(read, contents):
    found = contents(read(TU | {"T_edge_labels.txt": "2\n2\n0\n"}).data)["rows"]
    assert (found["directed"], found["edge_kind_1"]) == (False, ["2", "0"])
