"""Files as people save them give the clean file's result, or a message that names the cause."""

import io

import pandas as pd
import pytest

from fedcore.data import files, typed
from fedcore.data.folder import infer_task, read_folder
from fedcore.errors import DataError

NODES = "node,label,amount,kind\na,good,1234.5,shop\nb,bad,-2.25,café\nc,,,shop\n"
EDGES = "source,target\na,b\nc,far\n"
CLEAN = {
    "nodes": ["a", "b", "c"],
    "edges": [("a", "b"), ("b", "a"), ("c", "far"), ("far", "c")],
    "features": {"amount": [1234.5, -2.25, None], "kind": ["shop", "café", "shop"]},
    "sparse": {},
    "labels": ["good", "bad", None],
    "split": [1, 1, 0],
}
SPELLINGS = {
    "clean": NODES,
    "semicolons": NODES.replace(",", ";"),
    "decimal commas": NODES.replace(",", ";").replace(".", ","),
    "quoted decimal commas": NODES.replace("1234.5", '"1234,5"').replace("-2.25", '"-2,25"'),
    "tabs": NODES.replace(",", "\t"),
    "byte-order mark": "\ufeff" + NODES,
    "CRLF": NODES.replace("\n", "\r\n"),
    "CR": NODES.replace("\n", "\r"),
    "header case and spaces": NODES.replace("node,label,amount", " Node,LABEL , Amount"),
    "spaces after separators": NODES.replace(",", ", "),
    "blank rows": NODES.replace("\nb", "\n\n   \n,,,\nb") + "\n\n",
    "title": "Accounts, as of May\n\n" + NODES,
    "separator line": "sep=,\n" + NODES,
    "trailing separators": NODES.replace("\n", ",\n"),
    "decomposed accent": NODES.replace("é", "e\u0301"),
    "typographic minus": NODES.replace("-", "\u2212"),
    "exponent": NODES.replace("1234.5", "1.2345E+03"),
    "NA for a blank": NODES.replace("c,,,", "c,NA,NA,"),
    "padding": NODES.replace("a,good", "a\0,good\xa0"),
    "pandas index": pd.read_csv(io.StringIO(NODES)).to_csv(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_result(read, contents, spelling):
    assert contents(read(nodes=SPELLINGS[spelling], edges=EDGES).data) == CLEAN


def test_tsv_and_parquet_give_the_clean_result(read, contents):
    parquet = pd.read_csv(io.StringIO(NODES)).astype({"kind": "category"}).to_parquet()
    given = {"Nodes.PARQUET": parquet, "edges.tsv": EDGES.replace(",", "\t")}
    assert contents(read(given).data) == CLEAN


def test_parquet_keeps_long_integer_ids_exact(read):
    ids = [9007199254740993, 9007199254740992]
    edges = pd.DataFrame({"graph": [1], "source": ids[:1], "target": ids[1:]}).to_parquet()
    assert list(read({"edges.parquet": edges}).data.node_ids) == [str(id) for id in ids[::-1]]


def test_site_yaml_maps_files_and_columns(read, contents):
    site = """
        files: {nodes: people.csv, edges: links.csv}
        columns: {node: Person, label: verdict, source: from, target: to}
        allow: labels
        device: cuda:1
        name: north
    """
    people, links = NODES.replace("node,label", "person,verdict"), "from,to\na,b\nc,far\n"
    found = read(people=people, links=links, site=site)
    assert contents(found.data) == CLEAN
    assert (found.name, found.policy.allow, found.device) == ("north", {"labels"}, "cuda:1")


def test_a_folder_allows_nothing_by_default(read):
    found = read(nodes=NODES, edges=EDGES)
    assert (found.name, found.policy.allow, found.device) == ("bank", set(), None)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (NODES.encode("cp1252"), "not UTF-8"),
        (NODES.encode("utf-16"), "not UTF-8"),
        ("", "it is empty"),
        ("node,label\n", "no rows below its header"),
        (NODES.replace("node", "id"), "no column 'node'"),
        (NODES.replace("kind", "Amount"), "two columns are called 'amount'"),
        (NODES.replace("1234.5", "1234,5"), "(row 2) has 5"),
        (NODES + "Total,,1232.25,\n", "row 5 is a row of totals"),
        (NODES + NODES, "the header is repeated: 'node' (row 5)"),
        (NODES.replace("shop\nb", '"shop\nb'), "a cell holds whole rows"),
        (NODES.replace("\nb,", "\n,"), "column 'node': blank: '' (row 3)"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(refusal, nodes, cause):
    assert cause in refusal(nodes=nodes, edges=EDGES)


@pytest.mark.parametrize(
    ("site", "cause"),
    [
        ("ignored: [kind]", "Did you mean ignore?"),
        ("allow: [everything]", "allow is 'everything'"),
        ("device: gpu", "device is 'gpu'"),
        ("ignore: [kind]\nignore: [amount]", "'ignore' is there twice"),
        ("ignore: [kind]\nnumeric: [Kind]", "'kind' is listed under two types"),
        ("columns: {label: verdikt}", "'verdikt', which no file has"),
        ("ignore: [amuont]", "'amuont', which no file has"),
        ("files: {nodes: gone.csv}", "'gone.csv': no such file"),
        ("name: ../../x", "cannot be called '../../x'"),
        ("name: ..", "cannot be called '..'"),
        ("name: a\u200cb", "as in `name: north`"),
        ("- a list", "key: value"),
        ("ignore: [", "cannot be read"),
        ("ignore: " + "[" * 3000, "cannot be read"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_site_yaml_says_why(refusal, site, cause):
    assert cause in refusal(nodes=NODES, edges=EDGES, site=site)


def test_rows_are_numbered_as_in_a_spreadsheet(refusal):
    nodes = 'Title\n\nnode,amount,note\na,1,"two\nlines"\n\n  \nb,2,\nc,oops,\n'
    assert "'oops' (row 8)" in refusal(nodes=nodes, edges=EDGES)


def test_every_problem_is_reported_at_once(refusal):
    text = refusal(
        nodes="graph,node,size\ng,a,1\ng,a,2\ng,b,1O\ng,c,3\n",
        edges="graph,source,target\ng,a,z\nh,a,b\ng,a\n",
        graphs="graph,split,label\ng,train,odd\n",
    )
    assert "6 problems" in text
    for found in ("'a' (row 3)", "'1O' (row 4)", "'z' (row 2)", "'h' (row 3)", "'odd' (row 2)"):
        assert found in text


def test_control_characters_are_escaped_in_messages(refusal):
    text = refusal(nodes='node,"x\x1b[2J"\na,1\nb,2\nc,"\x1b[31m\nfake"\n', edges=EDGES)
    assert "\x1b" not in text
    assert len(text.splitlines()) == 2


def test_input_past_a_limit_is_refused_unread(folder, refusal, monkeypatch):
    path = folder(nodes=NODES, edges=EDGES)
    with (path / "edges.csv").open("ab") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(DataError, match="the limit is 2,000,000,000"):
        read_folder(path)
    wide = ",".join(["node", *map(str, range(typed.MAX_COLUMNS))])
    assert "the limit is 20,000" in refusal(nodes=wide, edges=EDGES)
    monkeypatch.setattr(files, "MAX_CELLS", 11)
    parquet = pd.read_csv(io.StringIO(NODES)).to_parquet()
    assert "12 cells" in refusal({"nodes.parquet": parquet}, edges=EDGES)


def test_the_files_decide_the_task(folder):
    one, many = folder(nodes=NODES, edges=EDGES), folder(edges="graph,source,target\ng,a,b\n")
    assert (infer_task(one), infer_task(many)) == ("nodes", "anomaly")
    with pytest.raises(DataError, match="data for task=nodes, not task=anomaly"):
        read_folder(one, "anomaly")
    with pytest.raises(DataError, match="Put it in a folder"):
        read_folder(one / "nodes.csv")


def test_missing_and_doubled_files_are_named(refusal):
    assert "There is no edges.csv" in refusal(nodes=NODES)
    assert "There is no nodes.csv" in refusal(edges=EDGES)
    assert "The folder holds 'a.csv', 'b.csv'" in refusal(a=NODES, b=EDGES)
    assert "Keep one" in refusal({"edges.tsv": EDGES}, nodes=NODES, edges=EDGES)
