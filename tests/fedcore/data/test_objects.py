"""PyG attributes, `HeteroData`, NetworkX graphs and pandas tables are read as files would be."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import from_networkx

from fedcore.data.objects import read_objects, task_of
from fedcore.data.schema import Outline, agree
from fedcore.errors import DataError

NODES = "node,label,balance,kind\n0,ok,1.5,shop\n1,fraud,2,bank\n2,ok,4,shop\n"
EDGES = (
    "source,target,amount,time,channel\n0,1,2.5,7,card\n2,1,4,8,wire\n1,0,3,9,card\n0,2,1,9,card\n"
)
ONE_WAY, BOTH_WAYS = torch.tensor([[1], [0]]), torch.tensor([[1, 0], [0, 1]])


@pytest.fixture(scope="module")
def given(contents):
    return lambda objects: contents(read_objects("bank", objects, task_of("bank", objects)).data)


def frames():
    return [pd.read_csv(io.StringIO(text)) for text in (NODES, EDGES)]


def network():
    nodes, edges = frames()
    graph = nx.DiGraph()
    graph.add_nodes_from(nodes.set_index("node").to_dict("index").items())
    graph.add_edges_from(edges.set_index(["source", "target"]).to_dict("index"))
    nx.set_edge_attributes(graph, edges.set_index(["source", "target"]).to_dict("index"))
    return graph


def test_every_kind_of_object_equals_the_folder(read, contents, given):
    expected, (nodes, edges) = contents(read(nodes=NODES, edges=EDGES).data), frames()
    renamed = {"nodes": nodes.rename(columns={"label": "y"}), "columns": {"label": "y"}}
    assert given({"nodes": nodes.set_index("node"), "edges": edges}) == expected
    assert given(renamed | {"transactions": edges, "directed": True}) == expected
    assert given(network()) == expected
    assert given(from_networkx(network())) == expected


def test_a_lone_table_and_a_list_of_networks_are_many_graphs(read, contents, given):
    log = pd.DataFrame({"graph": 7, "event": ["b", "a"], "time": pd.to_datetime([2e9, 1e9])})
    assert given(log) == contents(read(events="graph,event,time\n7,b,2\n7,a,1\n").data)
    graphs = [nx.path_graph(2), nx.Graph([(0, 1)], graph_id="odd", label="anomaly")]
    found = given(graphs)
    assert (found["nodes"][1:3], found["labels"]) == ([("0", "1"), ("odd", "0")], [-1, 1])


@pytest.mark.parametrize(
    ("attributes", "rows"),
    [
        ({"edge_index": BOTH_WAYS}, None),
        ({"edge_index": ONE_WAY}, {"ends": [("1", "0")], "directed": True}),
        (
            {"edge_index": BOTH_WAYS, "edge_attr": torch.tensor([[2.0, 5]] * 2)},
            {"ends": [("0", "1")], "directed": False, "edge_attr0": [2], "edge_attr1": [5]},
        ),
        (
            {"edge_index": BOTH_WAYS, "edge_weight": torch.tensor([2, 3]), "time": torch.ones(2)},
            {
                "ends": [("0", "1"), ("1", "0")],
                "directed": True,
                "edge_weight": [3, 2],
                "time": [1, 1],
            },
        ),
    ],
)
def test_pyg_edges_keep_their_direction_and_attributes(given, attributes, rows):
    assert given(Data(num_nodes=2, **attributes)).get("rows") == rows


def test_attributes_of_many_graphs_are_used_or_named():
    graphs = [
        Data(num_nodes=2, edge_index=ONE_WAY, pos=torch.ones(2, 2), cost=[3.5], smiles="CC"),
        Data(num_nodes=3, pos=torch.zeros(3, 2), smiles="CCC", seen_mask=torch.ones(3)),
    ]
    site = read_objects("lab", graphs, "anomaly")
    assert list(site.data.features.numeric) == ["pos_0", "pos_1"]
    assert site.data.edges.features.numeric["cost"].tolist() == [3.5]
    assert "Ignored the attributes 'seen_mask', 'smiles'" in site.notices[0]


def test_a_model_without_those_attributes_ignores_them(contents):
    plain = Data(x=torch.tensor([[2.0], [3]]), edge_index=BOTH_WAYS)
    trained = read_objects("lab", [plain], "anomaly").data
    richer = Data(x=plain.x, edge_index=ONE_WAY, edge_attr=torch.ones(1, 1), pos=torch.ones(2, 2))
    scored = read_objects("lab", richer, "anomaly", agree(Outline.of(trained), []))
    assert contents(scored.data) == contents(trained)
    assert all(name in str(scored.notices) for name in ("pos_0", "edge_attr"))


def test_types_of_nodes_and_edges_are_categories(given):
    graph = HeteroData()
    graph["user"].x, graph["user"].y = torch.tensor([[2.0], [3]]), torch.tensor([0, 1])
    graph["shop"].x, graph["shop"].city = torch.tensor([[5.0, 6]]), ["Oslo"]
    graph["user", "pays", "shop"].edge_index = ONE_WAY
    graph["user", "pays", "shop"].time = torch.tensor([7])
    graph["user", "knows", "user"].edge_index = torch.tensor([[0], [1]])
    found = given(graph)
    assert (found["nodes"], found["labels"]) == (["user:0", "user:1", "shop:0"], ["0", "1", None])
    assert found["features"] == {
        "node_type": ["user", "user", "shop"],
        "city": [None, None, "Oslo"],
        "x_user_0": [2, 3, None],
        "x_shop_0": [None, None, 5],
        "x_shop_1": [None, None, 6],
    }
    assert found["rows"] == {
        "ends": [("user:0", "user:1"), ("user:1", "shop:0")],
        "directed": True,
        "time": [None, 7],
        "edge_type": ["user:knows:user", "user:pays:shop"],
    }
    del graph["user"].y
    assert given([graph])["features"] == found["features"]


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        (Data(x=[["a"], ["b"]]), "text in x"),
        (Data(x=np.array(["a", 2], object)), "text in x"),
        (Data(num_nodes=2, y=["a", "b"]), "whole numbers"),
        ({"edges": [(0, 1)]}, "must be a pandas DataFrame"),
        ({"edgse": frames()[1]}, "unknown key 'edgse'"),
        ({"edges": frames()[0]}, "has no column 'source', 'target'"),
        ([nx.path_graph(2), nx.path_graph(2, nx.DiGraph)], "only some of the graphs are directed"),
    ],
)
def test_wrong_objects_say_why(given, objects, cause):
    with pytest.raises(DataError, match=cause):
        given(objects)
