"""Random folders against NetworkX, in any row order and dialect, and random damage to them."""

import csv
import io

import networkx as nx
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcore.data.folder import read_folder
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
]
DAMAGE = [b"", b",", b";", b'"', b"\n", b"\r", b"\0", b"\xff", b" ", b"\x1b", b"[", b"1e999", b"-"]


@settings(seeded, max_examples=400)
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
