"""Random folders against NetworkX, in any row order and dialect, and random damage to them."""

import csv
import gzip
import io
from collections import Counter
from itertools import pairwise

import networkx as nx
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcore.data.folder import read_folder
from fedcore.data.objects import read_objects
from fedcore.errors import DataError
from trellis.checking import check
from trellis.splitting import split

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
ids = st.text("07aAé=,;\"' \n", min_size=1, max_size=3).filter(lambda id: id == id.strip())
ids = ids.filter(lambda id: "\n" not in id or not set(id) & set(",;"))
amounts = st.none() | st.floats(allow_nan=False, allow_infinity=False)
dialects = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",\t|"),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
)


@st.composite
def graphs(draw):
    nodes = draw(st.dictionaries(ids, amounts, min_size=1, max_size=6))
    ends = st.sampled_from(sorted(nodes))
    return nodes, draw(st.lists(st.tuples(ends, ends), max_size=10))


def text(header, rows, random=None, **dialect):
    """Write a table, with its rows and columns shuffled if `random` is given."""
    columns, rows = list(range(len(header))), list(rows)
    if random:
        random.shuffle(columns)
        random.shuffle(rows)
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([row[c] for c in columns] for row in [header, *rows])
    return file.getvalue()


def simple(edges):
    graph = nx.Graph(edges)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return sorted(graph.to_directed().edges)


@seeded
@given(st.dictionaries(ids, graphs(), min_size=1, max_size=4), dialects, st.randoms())
def test_many_graphs_are_read_as_written(read, contents, many, dialect, random):
    nodes = [(g, node, amount) for g in many for node, amount in many[g][0].items()]
    edges = [(g, *edge) for g in many for edge in many[g][1]]

    def written(random=None, **dialect):
        return {
            "nodes": text(["graph", "node", "amount"], nodes, random, **dialect),
            "edges": text(["graph", "source", "target"], edges, random, **dialect),
            "site": "numeric: amount",
        }

    found = contents(read(written()).data)
    amount_of = dict(zip(found["nodes"], found["features"]["amount"], strict=True))
    assert amount_of == {(g, node): amount for g, node, amount in nodes}
    assert sorted(found["edges"]) == simple([((g, s), (g, t)) for g, s, t in edges])
    assert contents(read(written(random, **dialect)).data) == found


@seeded
@given(graphs(), dialects, st.randoms(), st.integers(1, 3))
def test_the_parts_of_a_split_graph_make_up_the_whole(folder, contents, graph, dialect, random, n):
    amount_of, edges = graph
    rows = [(node, "xy"[at % 2], amount_of[node]) for at, node in enumerate(amount_of)]
    whole = folder(
        nodes=text(["node", "label", "amount"], rows, random, **dialect),
        edges=text(["source", "target"], edges, random, **dialect),
        site="classes: [x, y]",
    )
    found = []
    for site in split(whole, min(n, len(rows)), whole.with_name("sites")):
        part = contents(read_folder(site).data)
        own = set(part["nodes"])
        assert sorted(part["edges"]) == [edge for edge in simple(edges) if own & set(edge)]
        found += zip(part["nodes"], part["labels"], part["features"]["amount"], strict=True)
    assert sorted(found) == sorted(rows)


def in_any_format(name, header, rows, random, dialect):
    """Return one file that holds these rows, in any order."""
    frame = pd.DataFrame(random.sample(rows, len(rows)), columns=header)
    content = text(header, rows, random, **dialect).encode()
    forms = {"csv": content, "csv.gz": gzip.compress(content), "parquet": frame.to_parquet()}
    suffix = random.choice(sorted(forms))
    return {f"{name}.{suffix}": forms[suffix]}


TIMES = [pd.Timestamp(seconds, unit="s") for seconds in (0, 1.7e9, 1.7e9 + 0.25)]
transfers = st.tuples(
    st.sampled_from([None, -2.5, 0.1, 1e12]),
    st.sampled_from([None, *TIMES]),
    st.sampled_from([None, "card", "wire"]),
)


@seeded
@given(graphs(), st.data(), st.booleans(), dialects, st.randoms())
def test_row_order_and_format_change_no_transaction(
    read, contents, graph, data, directed, dialect, random
):
    nodes, header = (
        [(node,) for node in graph[0]],
        ["source", "target", "amount", "time", "channel"],
    )
    rows = [(*edge, *data.draw(transfers)) for edge in graph[1] or [nodes[0] * 2]]
    site = f"directed: {directed}\nnumeric: amount\ncategorical: channel"
    expected = contents(
        read(nodes=text(["node"], nodes), transactions=text(header, rows), site=site).data
    )

    written = [
        (ends if directed else frozenset(ends), amount, time and time.timestamp(), channel)
        for ends, amount, time, channel in ((row[:2], *row[2:]) for row in rows)
    ]
    found = expected["rows"]
    ends = found["ends"] if directed else map(frozenset, found["ends"])
    kept = Counter(zip(ends, found["amount"], found["time"], found["channel"], strict=True))
    assert kept == Counter(written if directed else set(written))

    files = in_any_format("nodes", ["node"], nodes, random, dialect)
    files |= in_any_format("transactions", header, rows, random, dialect)
    assert contents(read(files, site=site).data) == expected
    network = nx.MultiDiGraph() if directed else nx.MultiGraph()
    network.add_nodes_from(random.sample(list(graph[0]), len(nodes)))
    for source, target, *values in random.sample(rows, len(rows)):
        network.add_edge(source, target, **dict(zip(header[2:], values, strict=True)))
    objects = {"edges": network, "categorical": "channel"}
    assert contents(read_objects("bank", objects, "nodes").data) == expected


@seeded
@given(
    st.dictionaries(ids, st.lists(ids, min_size=1, max_size=6), min_size=1, max_size=4),
    dialects,
    st.randoms(),
)
def test_row_order_and_format_change_no_trace_that_has_times(
    read, contents, traces, dialect, random
):
    rows = [(g, event, at / 2) for g in traces for at, event in enumerate(traces[g])]
    header = ["graph", "event", "time"]
    found = contents(read(in_any_format("events", header, rows, random, dialect)).data)
    assert found == contents(read(events=text(header, rows)).data)
    for g, events in traces.items():
        steps = [(a, b) for (trace, a), (_, b) in found["rows"]["ends"] if trace == g]
        assert steps == list(pairwise(events))


VALID = [
    {
        "nodes": b"node,label,split,x,kind\na,p,train,1.5,u\nb,q,val,2,v\n",
        "edges": b"source,target,target_site\na,b,\nb,c,far\n",
        "features": b"node,feature,value\na,w,2\n",
        "site": b"columns: {label: label}\nignore: [kind]\n",
    },
    {
        "nodes": b"graph,node,x\ng,a,1\ng,b,2\nh,a,3\n",
        "edges": b"graph,source,target\ng,a,b\n",
        "graphs": b"graph,split,label\ng,train,normal\nh,test,anomaly\n",
        "features": b"graph,node,feature\ng,a,w\n",
    },
    {"edges": b"graph,source,target\ng,a,b\n", "features": b"graph,node,feature\nh,a,w\n"},
    {"T_A.txt": b"1, 2\n", "T_graph_indicator.txt": b"1\n1\n2\n", "T_graph_labels.txt": b"0\n1\n"},
    {"molecules": b"graph,smiles,label\na,CCO,normal\nb,N,anomaly\n"},
    {"any.smi": b"CCO a\nN b\n", "labels": b"graph,label,train_mask\na,normal,1\n"},
    {
        "transactions": b"source,target,target_site,time,label,v\n"
        b"a,b,,2024-01-31,1,[1 2]\nb,c,x,,0,\n",
        "site": b"positive: 1\n",
    },
    {"events": b"graph,event,time,x\ng,a,2,u\ng,b,1,v\n", "labels": b"graph,label\ng,normal\n"},
    {"edges.txt": b"# pairs\n1 2\n2 3\n", "labels": b"node,label\n1,a\n2,b\n"},
    {"g.graphml": "".join(nx.generate_graphml(nx.DiGraph([(0, 1, {"w": 2})]))).encode()},
]
DAMAGE = [b"", b",", b";", b'"', b"\n", b"\r", b"\0", b"\xff", b" ", b"\x1b", b"[", b"1e999", b"-"]


@settings(seeded, max_examples=600)
@given(st.sampled_from(VALID), st.randoms(use_true_random=True))
def test_damage_gives_a_report_or_a_data_error(folder, files, random):
    name = random.choice(sorted(files))
    start, end = sorted(random.choices(range(len(files[name]) + 1), k=2))
    end = random.choice([start, start + 1, end, len(files[name])])
    damaged = files[name][:start] + random.choice(DAMAGE) + files[name][end:]
    try:
        report = check(folder(files | {name: damaged}))
    except DataError as error:
        report = str(error)
    assert report.replace("\n", "").isprintable()
