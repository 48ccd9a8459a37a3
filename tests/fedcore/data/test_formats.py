"""Other formats of one graph give the clean result, and nothing expands past the limits."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
import uuid
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fedcore.data import files, lookup
from fedcore.data.folder import read_folder
from fedcore.errors import DataError, SettingsError
from fedcore.settings import resolve

NODES = "node,label,x\na,ok,1.5\nb,fraud,2\nc,,4\n"
EDGES = "source,target\na,b\nb,c\nc,far\n"
FRAME = pd.read_csv(io.StringIO(EDGES))


def zipped(*contents):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for number, content in enumerate(contents):
            file.writestr(f"{number}.csv", content)
    return archive.getvalue()


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def graphml(graph):
    return "\n".join(nx.generate_graphml(graph))


COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
}
EDGE_FILES = {
    **{f"edges.csv.{suffix}": pack(EDGES.encode()) for suffix, pack in COMPRESS.items()},
    "edges.parquet.gz": gzip.compress(FRAME.to_parquet()),
    "edges.txt": "# Edges from source to target\n# From\tTo\na\tb\n# more\nb\tc\nc\tfar\n",
    "edges.edgelist": "% sym\n a  b\nb\tc\n\n# more\nc far \n",
    "edges.csv": "far,c\n# a, b\nb,c\na,b\n",
    "edges.tsv": "# source target\na b\nb c\nc far\n",
    "Edges.CSV": "# made today\n# source,target\na,b\n#more\nb,c\nc,far\n",
}


@pytest.fixture(scope="module")
def clean(read, contents):
    return contents(read(nodes=NODES, edges=EDGES).data)


@pytest.mark.parametrize("file", EDGE_FILES)
def test_every_form_of_an_edge_list_is_clean(read, contents, clean, file):
    assert contents(read({file: EDGE_FILES[file]}, nodes=NODES).data) == clean


def test_a_header_of_other_names_is_never_an_edge(refusal):
    assert "columns: {source: from, target: to}" in refusal(
        nodes=NODES, edges=EDGES.replace("source,target", "from,to")
    )
    assert "'b c d' (row 2) has 3" in refusal(nodes=NODES, edges="a b\nb c d\n")


def test_parquet_may_be_in_parts(folder, contents, clean):
    path = folder(nodes=NODES)
    for name, rows in {
        "day=1/part-0.parquet": FRAME[:1],
        "day=2/part-0.parquet": FRAME[1:],
    }.items():
        (path / "edges.parquet" / name).parent.mkdir(parents=True)
        rows.to_parquet(path / "edges.parquet" / name)
    (path / "edges.parquet/_SUCCESS").touch()
    found = contents(read_folder(path).data)
    assert found.pop("rows")["day"] == [1, 2, 2]
    assert found == clean
    FRAME.assign(w=1).to_parquet(path / "edges.parquet/day=2/part-1.parquet")
    with pytest.raises(DataError, match="only some of its parts have the columns 'w'"):
        read_folder(path)


def test_graphml_is_clean(read, contents, clean):
    graph = nx.from_pandas_edgelist(FRAME)
    graph.add_nodes_from([("a", {"label": "ok", "x": 1.5}), ("b", {"label": "fraud", "x": 2.0})])
    graph.add_node("far", own_mask=False)
    graph.graph["node_default"] = {"x": 4.0}
    assert contents(read({"any.graphml": graphml(graph)}).data) == clean


def test_several_graphml_files_are_many_graphs(read, refusal, contents):
    graph = nx.MultiDiGraph([("a", "b", {"w": 2}), ("a", "b", {"w": 2})])
    given = {"g.graphml": graphml(graph), "h.graphml": graphml(graph.reverse())}
    found = contents(read(given, labels="graph,label\nh,anomaly\n").data)
    assert found["rows"]["ends"] == [(("g", "a"), ("g", "b"))] * 2 + [(("h", "b"), ("h", "a"))] * 2
    assert found["labels"] == [-1, 1]
    assert "g.graphml cannot be read" in refusal(given | {"g.graphml": "<graphml"})


def test_every_file_and_column_that_is_not_used_is_named(read):
    edges = parquet({"source": ["a"], "target": ["b"], "address": [{"zip": 1}]})
    given = {"edges.parquet": edges, "old.xlsx": "", "transactions": EDGES}
    notices = " ".join(read(given, nodes=NODES, labels="node,label,by\nc,ok,Ann\n").notices)
    for name in ("'old.xlsx'", "'transactions.csv'", "'address'", "'by'"):
        assert name in notices


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_uuids_get_their_usual_spelling(read, kind):
    ids = [uuid.UUID(int=2**127 + number) for number in range(2)]
    column = pa.array([id.bytes for id in ids], kind)
    edges = parquet({"source": column[:1], "target": column[1:]})
    data = read({"edges.parquet": edges}, nodes=f"node\n{ids[0]}\n{ids[1]}\n").data
    assert (data.counts()["edges"], len(data.far_names)) == (1, 0)


@pytest.mark.parametrize(("kind", "bits"), [(np.float64, 53), (np.float32, 24)])
def test_a_float_is_an_id_only_if_it_is_exact(read, refusal, kind, bits):
    def given(id):
        edges = parquet({"source": [1], "target": np.array([id], kind)})
        return {"edges.parquet": edges, "nodes": f"node\n1\n{id}\n"}

    assert not len(read(given(2**bits - 1)).data.far_names)
    assert "cannot hold so long an id exactly" in refusal(given(2**bits + 1))


@pytest.mark.parametrize(
    "nodes",
    [
        {"nodes": 'node,v\na,"[1, 2.5]"\nb,\nc,"[-3, nan]"\n'},
        {"nodes": "node,v\na,[ 1.   2.5]\nb,[]\nc,[-3.e0  nan]\n"},
        {"nodes.parquet": parquet({"node": list("abc"), "v": [[1, 2.5], None, [-3, None]]})},
    ],
)
def test_a_list_of_numbers_is_several_features(read, contents, nodes):
    found = contents(read(nodes, edges=EDGES).data)["features"]
    assert found == {"v_0": [1, None, -3], "v_1": [2.5, None, None]}
    assert contents(read(nodes, edges=EDGES, site="ignore: v").data)["features"] == {}


def test_lists_of_unequal_length_are_refused(refusal):
    nodes = "node,v\na,[1 2]\nb,[1]\nc,[3 4]\n"
    assert "not 2 numbers like the rest: '[1]' (row 3)" in refusal(nodes=nodes, edges=EDGES)


LONG = pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), ["x" * 2000])
SHARED_START = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
BOMBS = {
    "a repeated text": parquet({"node": LONG}, compression="zstd", store_schema=False),
    "a text in lists": parquet({"node": pa.ListArray.from_arrays([0, 1000], LONG)}),
    "a repeated start": parquet({"node": LONG.cast(pa.string())}, **SHARED_START),
    "a repeated number": parquet({"node": np.zeros(200_000, np.int8)}),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_parquet_is_measured_before_it_is_read(refusal, monkeypatch, bomb):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10**6)
    monkeypatch.delattr(pq.ParquetFile, "read")
    assert "expands to at least" in refusal({"nodes.parquet": BOMBS[bomb]}, edges=EDGES)


@pytest.mark.parametrize("suffix", COMPRESS)
def test_a_compressed_file_is_measured_and_its_damage_named(refusal, monkeypatch, suffix):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10**5)
    packed = COMPRESS[suffix]((EDGES + "a,b\n" * 10**5).encode())
    assert "expands to at least" in refusal({f"edges.csv.{suffix}": packed}, nodes=NODES)
    assert "cannot be read" in refusal({f"edges.csv.{suffix}": packed[:-9]}, nodes=NODES)


def test_an_archive_of_several_tables_is_refused(refusal):
    assert "holds 2 files" in refusal({"edges.csv.zip": zipped(EDGES, EDGES)}, nodes=NODES)


@pytest.mark.parametrize(
    "text",
    [
        "k0: &k0 {a: 1}\n"
        + "".join(f"k{n + 1}: &k{n + 1} {{a: *k{n}, b: *k{n}}}\n" for n in range(18)),
        "k0: &k0 {a: 1}\n" + "".join(f"k{n + 1}: &k{n + 1} {{a: *k{n}}}\n" for n in range(2000)),
        "k: &k {a: *k}",
        "k: " + "[" * 5000,
    ],
    ids=["wide", "deep", "circular", "nested"],
)
def test_yaml_is_measured_with_its_aliases_written_out(refusal, tmp_path, text):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(SettingsError, match="limit of 100,000 values or 20 levels"):
        resolve({"preset": str(tmp_path / "run.yaml")})
    assert "limit of 100,000 values" in refusal(nodes=NODES, edges=EDGES, site=text)


def test_a_modest_alias_still_works(tmp_path):
    (tmp_path / "run.yaml").write_text("rounds: &n 7\nseed: *n\n")
    assert resolve({"preset": str(tmp_path / "run.yaml")}).seed == 7


def test_names_beyond_ascii_work_in_the_c_locale(folder):
    site = "files: {nodes: könten.csv}"
    path = folder({"könten": NODES}, edges=EDGES, site=site, name="zürich")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "trellis", "check", path]
    assert "Site zürich is ready" in subprocess.check_output(command, env=ascii_only).decode()


def test_ids_in_buckets_are_found_as_a_dictionary_finds_them(monkeypatch):
    monkeypatch.setattr(lookup, "FITS_IN_CACHE", 0)
    rng = np.random.default_rng(100)
    words = ["".join(rng.choice(list("a7é@"), rng.integers(6))) for _ in range(900)]
    text = pa.chunked_array([words[:400], [], [""], words[400:]], pa.string())[3:]
    sought, ids = text.to_pylist(), words[:200]
    expected = [ids.index(word) if word in ids else -1 for word in sought]
    assert lookup.positions(text, pa.array(ids)).tolist() == expected
    distinct, codes = lookup.encode(text)
    assert (distinct.take(codes).to_pylist(), len(distinct)) == (sought, len(set(sought)))
