"""What only a run or its model can tell: whether parts fit, and whether new data does."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import trellis
from client_app.checkpoints import Checkpoints
from client_app.source import Source
from fedcore.errors import DataError
from fedcore.settings import resolve
from trellis.local import LocalGrid, node_configs, run_locally

QUICK = {"task": "nodes", "rounds": 1, "seed": 100, "pages": False, "neighbors": "scores"}


def bank(name, partner, extra_nodes=()):
    """Twenty accounts in a ring, of which five also pay an account of the partner."""
    rng, ids = np.random.default_rng(100), [f"{name}{number}" for number in range(20)]
    nodes = pd.DataFrame({"node": [*ids, *extra_nodes]})
    nodes["label"], nodes["x"] = (
        np.resize(["ok", "ok", "fraud"], len(nodes)),
        rng.random(len(nodes)),
    )
    ends = [*zip(ids, np.roll(ids, 1), strict=True), *((ids[n], f"{partner}{n}") for n in range(5))]
    ends += [(node, f"{partner}19") for node in extra_nodes]
    edges = pd.DataFrame(ends, columns=["source", "target"])
    return {"nodes": nodes, "transactions": edges.assign(amount=rng.random(len(ends)), time=7)}


def as_files(tables):
    files = {name: table.to_csv(index=False) for name, table in tables.items()}
    return files | {"site": "allow: [scores]"}


MISFITS = {
    "the same 2 nodes as its own: 'a', 'b'": [bank("a", "b", ["b0", "b1"]), bank("b", "a")],
    "No cross-site edge is confirmed": [bank("a", "B-"), bank("b", "A-")],
}


@pytest.mark.parametrize("cause", MISFITS)
def test_parts_that_do_not_fit_are_refused_before_anything_starts(tmp_path, cause):
    with pytest.raises(DataError, match=cause):
        trellis.run(
            sites=dict(zip("ab", MISFITS[cause], strict=True)), settings=QUICK, out=tmp_path / "run"
        )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("cause", MISFITS)
def test_the_coordinator_refuses_them_from_pseudonyms_alone(read, tmp_path, cause):
    parts = [read(as_files(tables)).data for tables in MISFITS[cause]]
    grid = LocalGrid(node_configs(2, list(map(Source, "ab", parts))))
    with pytest.raises(trellis.TrellisError, match=cause):
        run_locally(resolve(QUICK | {"out": str(tmp_path / "run")}), grid)
    assert not list((tmp_path / "run").glob("sites/*/model"))


def test_two_spellings_of_a_class_are_refused_before_anything_starts(tmp_path):
    sites = {"a": bank("a", "b"), "b": bank("b", "a")}
    sites["a"]["nodes"]["label"] = np.resize([True, False], 20)
    sites["b"]["nodes"]["label"] = np.resize([1, 0], 20)
    with pytest.raises(trellis.TrellisError, match="spell one class as '0', 'false'"):
        trellis.run(sites=sites, settings=QUICK, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def banks(tmp_path_factory):
    """Only the first bank has the columns `x` and `amount`."""
    sites = {"a": bank("a", "b"), "b": bank("b", "a")}
    del sites["b"]["nodes"]["x"], sites["b"]["transactions"]["amount"]
    return sites, trellis.run(sites=sites, settings=QUICK, out=tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize("site", "ab")
def test_a_saved_model_scores_tables_and_files_as_the_run_did(banks, folder, site):
    sites, result = banks
    model = trellis.load_model(result.model_dir(site))
    table = pd.read_csv(result.folder / "sites" / site / "predictions.csv")
    for data in (sites[site], folder(as_files(sites[site]))):
        scored = model.score(data).set_index("node").loc[table["node"]]
        assert scored["confidence"].tolist() == pytest.approx(table["confidence"], abs=2e-3)


def test_new_data_must_hold_the_nodes_and_values_of_the_run(banks):
    sites, result = banks
    model, tables = trellis.load_model(result.model_dir("a")), sites["a"]
    new = {
        "nodes": pd.DataFrame({"node": ["new"], "x": 0.5}),
        "transactions": tables["transactions"][:2].assign(source="new"),
    }
    with pytest.raises(DataError, match=r"2 nodes that this site had in the run.*score all of it"):
        model.score(new)
    with pytest.raises(DataError, match="'amount' had values in training"):
        model.score(tables | {"transactions": tables["transactions"].assign(amount=np.nan)})


def test_a_run_does_not_go_on_with_other_edges(read, tmp_path):
    data = read(as_files(bank("a", "b"))).data
    edges, checkpoints = data.edges, Checkpoints(tmp_path)
    checkpoints.require_same_data("a", data)
    checkpoints.require_same_data("a", replace(data))
    amounts = replace(edges.features, numeric={"amount": edges.features.numeric["amount"] + 1})
    for changed in (
        edges.reversed(),
        replace(edges, time=edges.time + 1),
        replace(edges, features=amounts),
    ):
        with pytest.raises(DataError, match="data has changed"):
            checkpoints.require_same_data("a", replace(data, edges=changed))
