"""Edges with a direction, a time and columns; transactions; event logs."""

import numpy as np
import pytest
import yaml

from fedcore.data import scaling
from fedcore.data.folder import read_folder, read_for_scoring
from fedcore.data.schema import Outline, Schema, agree
from fedcore.errors import DataError
from trellis.checking import check
from trellis.splitting import split

NODES = "node,label\na,ok\nb,fraud\nc,ok\n"
TRANSFERS = (
    "source,target,amount,time,channel\n"
    "b,a,7,1970-01-01 00:00:09,wire\n"
    "a,b,2.5,1970-01-01 00:00:05,card\n"
    "a,b,2.5,1970-01-01 00:00:05,card\n"
    "c,c,,,\n"
    "far,c,1,1970-01-02,card\n"
)
ROWS = {
    "ends": [("a", "b"), ("a", "b"), ("b", "a"), ("c", "c"), ("far", "c")],
    "directed": True,
    "time": [5, 5, 9, None, 86400],
    "amount": [2.5, 2.5, 7, None, 1],
    "channel": ["card", "card", "wire", None, "card"],
}
BETWEEN_BANKS = (
    "source,target,source_site,target_site,label\n"
    "1,2,north,north,0\n2,1,north,south,1\n3,3,south,north,\n9,4,south,,0\n7,8,south,east,1\n"
)


def schema_of(*sites):
    outlines = [Outline.of(data) for data in sites]
    schema = agree(outlines[0], outlines)
    magnitudes = sum(scaling.magnitudes(schema, data) for data in sites)
    moments = sum(scaling.moments(schema, data, magnitudes) for data in sites)
    held = scaling.scaled(schema, magnitudes, moments).held_by(sites[0])
    return Schema.model_validate_json(held.model_dump_json())


@pytest.mark.parametrize("file", ["transactions", "edges"])
def test_direction_repeats_time_and_columns_are_kept(read, contents, file):
    found = contents(read({file: TRANSFERS}, nodes=NODES).data)
    assert found["rows"] == ROWS
    assert found["edges"] == [("a", "b"), ("b", "a"), ("c", "far"), ("far", "c")]


@pytest.mark.parametrize(
    ("files", "reading"),
    [
        ({"edges": "source,target\na,b\n"}, "undirected, as nothing gives them a direction"),
        ({"edges": "source,target,w\na,b,2\n"}, "1 undirected edge, as nothing gives"),
        ({"edges": "source,target,time\na,b,2\n"}, "1 directed edge, as they have a time"),
        ({"transactions": "source,target\na,b\n"}, "1 directed transaction, as they are"),
        (
            {"edges": "source,target\na,b\n", "site": "directed: true"},
            "directed edge, as site.yaml",
        ),
        ({"transactions": "source,target\na,b\n", "site": "directed: no"}, "undirected, as site"),
        ({"edges.txt": "# Directed graph: x\na b\n"}, "1 directed edge, as edges.txt says so"),
        ({"edges": "source,target,Type\na,b,Directed\nb,c,Undirected\n"}, "3 directed edges"),
    ],
)
def test_check_says_how_edges_were_read_and_why(folder, files, reading):
    assert reading in check(folder(files, nodes=NODES))


def test_ignoring_further_columns_gives_a_plain_list(read):
    assert (
        read(nodes=NODES, edges=TRANSFERS, site="ignore: [amount, time, channel]").data.edges
        is None
    )


def test_undirected_rows_merge_only_if_their_columns_are_equal(read, contents):
    found = read(nodes=NODES, edges="source,target,w\nb,a,2\na,b,2\nb,a,3\nc,a,\na,c,\n")
    ends = [("a", "b"), ("a", "b"), ("a", "c")]
    assert contents(found.data)["rows"] == {"ends": ends, "directed": False, "w": [2, 3, None]}
    assert any("merged 2 rows" in notice for notice in found.notices)


def test_edge_columns_are_typed_like_node_columns(read, refusal):
    edges = "source,target,payment_id,label,x\na,b,17,knows,1\nb,c,4,likes,2\n"
    nodes = "node,x\na,1\nb,2\nc,5\n"
    data = read(nodes=nodes, edges=edges, site="categorical: [edges.x]").data
    assert (list(data.features.numeric), list(data.edges.features.categorical)) == (["x"], ["x"])
    assert not data.edges.features.numeric
    assert "not a number: '2 kg' (row 3)" in refusal(
        nodes=nodes, edges=edges.replace(",2", ",2 kg")
    )
    dated = "source,target,time\na,b,01/02/2024\n"
    assert "Write times like 2024-01-31 09:30:00" in refusal(nodes=nodes, edges=dated)


def test_a_misspelt_direction_is_refused(refusal):
    edges = "source,target,Type\na,b,Directed\nb,c,Directed\na,c,Directed.\n"
    assert "neither Directed nor Undirected: 'Directed.' (row 4)" in refusal(
        nodes=NODES, edges=edges
    )


@pytest.mark.parametrize(
    "time", ["1970-01-02T00:01:00Z", "1970-01-02 01:01:00+01:00", "1970/01/02 00:01", "86460"]
)
def test_times_become_seconds(read, time):
    edges = f"source,target,time\na,b,\nb,c,{time}\n"
    assert read(nodes=NODES, edges=edges).data.edges.time[1] == 86460


def test_a_time_under_another_name_is_pointed_out(read):
    found = read(nodes=NODES, transactions="source,target,Timestamp\na,b,5\n")
    assert any("`columns: {time: Timestamp}`" in notice for notice in found.notices)


def test_sites_share_one_scale_and_leave_blank_what_they_lack(read):
    full = read(nodes=NODES, transactions=TRANSFERS).data
    other = read(nodes=NODES, transactions="source,target,Amount\na,c,40\nc,b,0.5\n").data
    plain = read(nodes=NODES, edges="source,target\na,b\n").data
    schema = schema_of(full, other, plain)
    assert schema.fingerprint == schema_of(plain, other, full).fingerprint
    edges = [schema.edges_of(data) for data in (full, other, plain)]
    amounts = np.concatenate([schema.encode_edges(each).continuous[:, 0] for each in edges])
    known = np.delete(amounts, [3, 7, 8])
    assert (known.mean(), known.std()) == pytest.approx((0, 1), abs=1e-6)
    assert not amounts[[3, 7, 8]].any()
    assert edges[2].index.tolist() == [[0, 1], [1, 0]]
    assert np.isnan(edges[2].time).all()


def test_only_the_edges_of_training_graphs_set_the_scale(read):
    edges, graphs = "graph,source,target,w\ng,a,b,2\ng,b,c,3\n", "graph,split\ng,train\n"
    more = read(edges=edges + "h,a,b,1e6\n", graphs=graphs + "h,test\n").data
    assert schema_of(more).edges.scales == schema_of(read(edges=edges).data).edges.scales != {}


def test_the_model_decides_how_edges_are_read(read, folder, contents):
    def rows(trained, edges):
        schema = schema_of(read(trained, nodes=NODES).data)
        data = read_for_scoring(folder(nodes=NODES, edges=edges), schema, "nodes").data
        schema.require_values(data)
        return contents(data).get("rows")

    pairs = "source,target\nb,a\n"
    assert rows({"edges": pairs}, TRANSFERS.replace("1970-01-02", "last week")) is None
    assert rows({"transactions": pairs}, "source,target,w\nb,a,2\n") == {
        "ends": [("b", "a")],
        "directed": True,
    }
    with pytest.raises(DataError, match="lacks the model's columns 'amount', 'channel'"):
        rows({"transactions": TRANSFERS}, pairs)
    with pytest.raises(DataError, match="'time' had values in training"):
        rows({"transactions": "source,target,time\na,b,1\n"}, pairs)


def test_a_table_of_transactions_alone_is_a_site(read, refusal, contents):
    found = read(transactions=BETWEEN_BANKS, name="north")
    assert list(found.data.node_ids) == ["1", "2", "3", "4"]
    assert list(found.data.far_names) == [f"south\x1f{id}" for id in "139"]
    assert contents(found.data)["labels"] == ["0", "1", None, "0"]
    assert found.positive == "1"
    assert any("Labels are on transactions only" in notice for notice in found.notices)
    assert not Outline.of(found.data).edges.columns
    assert "this one is called 'west'" in refusal(
        transactions=BETWEEN_BANKS.replace(",,", ",north,"), name="west"
    )
    assert "but for a decimal point" in refusal(transactions="source,target\n1,2.0\n2,3.0\n")
    assert "every id has a decimal point" in refusal(transactions="source,target\n1.0,2.0\n")
    accents = read(transactions=BETWEEN_BANKS.replace("north", "zürich"), name="zu\u0308rich")
    assert accents.data.node_names[0] == "zürich\x1f1"
    misspelt = BETWEEN_BANKS.replace("2,1,north", "2,1,North")
    assert "another spelling of the site 'north'" in refusal(transactions=misspelt, name="north")


def test_new_transactions_are_those_of_the_site_that_trained(read, folder, contents):
    data = read(transactions=BETWEEN_BANKS, name="north").data
    new = folder(transactions=BETWEEN_BANKS, name="next-week")
    assert contents(read_for_scoring(new, schema_of(data), "nodes").data) == contents(data)


@pytest.mark.parametrize("file", ["nodes", "labels"])
def test_beside_transactions_only_the_labelled_accounts_need_a_row(read, contents, file):
    data = read({file: "node,label\n1,x\n4,y\n"}, transactions=BETWEEN_BANKS, name="north").data
    assert contents(data)["labels"] == ["x", None, None, "y"]


def test_the_positive_class_of_transactions_is_named_or_evident(read, refusal, contents):
    rows = "source,target,label\na,b,fine\nb,c,fine\nc,d,bad\n"
    assert contents(read(transactions=rows).data)["labels"] == ["fine", "fine", "bad", "bad"]
    named = read(transactions=rows, site="positive: Fine").data
    assert (contents(named)["labels"], named.positive) == (["fine"] * 3 + ["bad"], "fine")
    assert "name one as `positive:`" in refusal(transactions=rows + "a,d,bad\n")


def test_split_keeps_every_transaction_and_how_it_was_read(folder, contents, tmp_path):
    nodes = "node,label,channel\na,ok,1\nb,fraud,2\nc,ok,5\n"
    site = "files: {transactions: t.csv}\ncolumns: {time: when}\npositive: fraud"
    whole = folder(nodes=nodes, t=TRANSFERS.replace("time", "when"), site=site)
    for path in split(whole, 3, tmp_path / "sites"):
        found = read_folder(path)
        (own,) = found.data.node_ids
        rows = contents(found.data)["rows"]
        expected = [
            row
            for row in zip(*(ROWS[k] for k in ("ends", "time", "channel")), strict=True)
            if own in row[0]
        ]
        actual = zip(rows["ends"], rows["time"], rows["channel"], strict=True)
        assert sorted(actual, key=str) == sorted(expected, key=str)
        assert (found.positive, found.policy.allow, rows["directed"]) == ("fraud", {"scores"}, True)


def test_split_deals_out_a_table_of_transactions_alone(folder, contents, tmp_path):
    whole = folder(transactions=BETWEEN_BANKS, name="north")
    parts = [read_folder(site).data for site in split(whole, 2, tmp_path / "sites")]
    labels = {
        node: label
        for part in parts
        for node, label in zip(part.node_ids, contents(part)["labels"], strict=True)
    }
    assert labels == {"1": "0", "2": "1", "3": None, "4": "0"}


def steps(found):
    return [f"{graph}:{source}>{target}" for (graph, source), (_, target) in found["rows"]["ends"]]


def test_a_log_becomes_steps_in_the_order_of_time(read, contents):
    log = "graph,event,time,size\nt,read,3,30\nu,open,1,5\nt,open,1,10\nt,read,2,20\nt,read,4,\n"
    found = contents(read(events=log).data)
    assert found["nodes"] == [("t", "open"), ("t", "read"), ("u", "open")]
    assert found["features"] == {"event": ["open", "read", "open"]}
    assert steps(found) == ["t:open>read", "t:read>read", "t:read>read"]
    assert (found["rows"]["time"], found["rows"]["size"]) == ([2, 3, 4], [20, 30, None])


@pytest.mark.parametrize(
    ("log", "notice"),
    [
        (
            "graph,event\nt,c\nu,x\nt,a\nt,b\n",
            "without a time, events are in the order of the rows",
        ),
        ("graph,event,time\nt,b,2\nt,c,1\nt,a,1\n", "1 event at the same time as the one before"),
        ("graph,event,time\nt,b,2\nt,c,1\nt,a,\n", "1 event without a time"),
    ],
)
def test_where_time_does_not_order_events_the_rows_do(read, contents, log, notice):
    found = read(events=log)
    assert steps(contents(found.data)) == ["t:c>a", "t:a>b"]
    assert any(notice in each for each in found.notices)


def test_a_kind_of_event_is_one_node_however_it_is_encoded(read):
    found = read(events="graph,event\nt,café\nt,cafe\u0301\nt,5\nt,5.0\nt,CAFÉ\n")
    assert list(found.data.node_ids) == ["5", "CAFÉ", "café"]
    assert "'CAFÉ', 'café' look alike" in found.notices[0]


def test_a_log_is_split_by_trace_with_its_labels(folder, contents, tmp_path):
    log = "case,activity\n" + "".join(f"{g},{e}\n" for e in "cabb" for g in range(6))
    site = "files: {events: log.csv}\ncolumns: {graph: case, event: activity}"
    whole = folder(log=log, labels="graph,label\n0,anomaly\n1,anomaly\n", site=site)
    parts = [contents(read_folder(path).data) for path in split(whole, 2, tmp_path / "sites")]
    expected = steps(contents(read_folder(whole).data))
    assert sorted(steps(parts[0]) + steps(parts[1])) == sorted(expected)
    assert [part["labels"] for part in parts] == [[1, -1, -1]] * 2


@pytest.mark.parametrize(
    ("files", "edges"),
    [
        (
            {
                "accounts": "Account ID,isFraud\n1,0\n2,1\n",
                "payments": "from_account,toAccount,value,timestamp\n1,2,5.5,7\n",
            },
            1,
        ),
        ({"log": "Case ID,Activity,Timestamp\nt,a,1\nt,b,2\nt,a,3\n"}, 2),
        ({"transactions": "sourceNodeId,targetNodeId,time\n1,2,3\n"}, 1),
    ],
)
def test_a_folder_that_is_not_understood_gets_a_site_yaml_that_reads_it(
    read, refusal, files, edges
):
    draft = refusal(files).partition("Check each name:")[2]
    assert yaml.safe_load(draft)["columns"]
    assert len(read(files, site=draft).data.edges.time) == edges


@pytest.mark.data("AMLSim/transactions.csv")
def test_amlsim_as_published_needs_only_a_site_yaml(folder, data_root, tmp_path):
    site = (
        "columns: {node: nodeid, label: isFraud, source: sourceNodeId, target: targetNodeId}\n"
        "ignore: [fraudStep]"
    )
    files = {path.name: path.read_bytes() for path in (data_root / "AMLSim").glob("*.csv")}
    whole = folder(files, site=site)
    text = check(whole)
    assert "20,000 nodes" in text
    assert "120,558 directed transactions" in text
    parts = [read_folder(path).data for path in split(whole, 2, tmp_path / "sites")]
    assert sum(np.sum(part.edges.index[0] < len(part.node_ids)) for part in parts) == 120_558
