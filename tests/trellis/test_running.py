"""The command line and the Python API, on the local engine."""

import json
import sys
from unittest.mock import Mock

import pandas as pd
import pytest
import torch
from flwr.proto.node_pb2 import NodeInfo
from torch_geometric.data import Data
from torch_geometric.utils import erdos_renyi_graph

import trellis
from fedcore.errors import DataError, PolicyError, RunError, SettingsError
from fedcore.settings import resolve
from trellis.cli import main
from trellis.local import LocalGrid, run_locally

QUICK = {"rounds": 2, "pages": False}


def rings(folder, graphs=30):
    folder.mkdir()
    edges = [(g, n, (n + 1) % (4 + g % 7)) for g in range(graphs) for n in range(4 + g % 7)]
    pd.DataFrame(edges, columns=["graph", "source", "target"]).to_csv(
        folder / "edges.csv", index=False
    )
    return folder


@pytest.fixture
def labs(tmp_path):
    return [rings(tmp_path / name) for name in ("north", "south", "west")]


@pytest.fixture
def command(monkeypatch, capsys):
    def command(*words):
        monkeypatch.setattr(sys, "argv", ["trellis", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return command


def test_the_default_run_finds_the_families_and_the_anomalies(command, tmp_path):
    status, log = command("run", "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    last = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])
    assert status == 0
    assert summary["metrics"]["auc"] >= 0.9
    assert summary["exchanges"] <= 45
    assert last["clusters"] == [["site-0", "site-2", "site-4"], ["site-1", "site-3", "site-5"]]
    assert f"Results are in {tmp_path}" in log
    assert "warning" not in log
    assert (tmp_path / "report.html").exists()


def test_a_failed_run_exits_with_its_cause(command, tmp_path):
    status, _ = command("run", "--set", "dataset=MOLECULES", "--set", "sites=3", "--out", tmp_path)
    assert "num-supernodes=7" in status


def test_a_run_never_overwrites_another(labs, tmp_path):
    first = trellis.run(sites=labs, settings=QUICK, out=tmp_path / "run")
    with pytest.raises(RunError, match="holds a finished run"):
        trellis.run(sites=labs, settings=QUICK, out=first.folder)
    with pytest.raises(SettingsError, match="has rounds=2"):
        trellis.run(settings={"rounds": 3}, out=first.folder, resume=True)
    assert trellis.run(out=first.folder, resume=True).summary["metrics"] == first.metrics


def test_resuming_on_changed_data_stops_until_it_is_put_back(labs, tmp_path, monkeypatch):
    out, edges = tmp_path / "run", labs[0] / "edges.csv"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("client_app.anomaly.job.deliver", Mock(side_effect=KeyboardInterrupt))
        trellis.run(sites=labs, settings=QUICK, out=out)
    before = edges.read_text()
    edges.write_text(before + "0,0,2\n")
    with pytest.raises(DataError, match="north's data has changed"):
        trellis.run(out=out, resume=True)
    edges.write_text(before)
    assert trellis.run(out=out, resume=True).model_dir("north").is_dir()


def test_score_writes_the_table_but_not_over_its_input(command, labs, tmp_path):
    model = trellis.run(sites=labs, settings=QUICK, out=tmp_path / "run").model_dir("north")
    assert command("score", model, labs[1], "--out", tmp_path / "new.csv")[0] == 0
    assert len(pd.read_csv(tmp_path / "new.csv")) == 30
    with (labs[1] / "edges.csv").open("a") as edges:
        edges.write("0,1,1\n")
    assert "self loop" in command("score", model, labs[1], "--out", tmp_path / "new.csv")[1]
    assert "Choose another" in command("score", model, labs[1], "--out", labs[1] / "edges.csv")[0]
    for out, cause in ((model / "model.safetensors", "Choose another"), (tmp_path, "is a folder")):
        assert cause in command("score", model, labs[1], "--out", out)[0]


def test_pyg_objects_run_and_leave_the_callers_generator_alone(tmp_path):
    torch.manual_seed(0)
    graphs = [Data(torch.rand(9, 2), erdos_renyi_graph(9, 0.4)) for _ in range(60)]
    before = torch.get_rng_state()
    result = trellis.run(sites={"a": graphs[:30], "b": graphs[30:]}, settings=QUICK, out=tmp_path)
    assert torch.equal(before, torch.get_rng_state())
    assert len(trellis.load_model(result.model_dir("a")).score(graphs[:5])) == 5
    assert len(trellis.load_model(result.model_dir("a")).score(graphs[0])) == 1
    with pytest.raises(SettingsError, match="for the sites a, b"):
        trellis.run(out=tmp_path, resume=True)


@pytest.mark.parametrize("sites", [[], {}, "labs/a", [[Data()]], {"../a": "labs/a"}])
def test_sites_that_are_not_sites_never_become_the_example(sites, tmp_path):
    with pytest.raises(SettingsError):
        trellis.run(sites=sites, settings={"task": "anomaly"}, out=tmp_path)


def test_a_run_keeps_off_a_users_own_files(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(RunError, match="would overwrite"):
        trellis.run(out=tmp_path)


def test_a_site_that_is_left_out_cannot_stop_the_run(labs, tmp_path):
    for lab in labs[:2]:
        (lab / "site.yaml").write_text("allow: [plaintext]")
    grid = LocalGrid([{"data": str(lab), "name": lab.name, "out": str(tmp_path)} for lab in labs])
    keys = {"encrypt": False, "site-names": ["north", "south"], "out": str(tmp_path / "run")}
    run_locally(resolve(QUICK | keys), grid)
    assert len(list(tmp_path.glob("*/sites/*/scores.csv"))) == 2


def test_a_sum_over_two_sites_is_named_in_their_logs(labs, tmp_path):
    for sites in (2, 3):
        folder = trellis.run(sites=labs[:sites], settings=QUICK, out=tmp_path / str(sites)).folder
        assert ("two sites" in (folder / "sites/north/site.log").read_text()) == (sites == 2)


@pytest.mark.parametrize(
    ("keys", "word"), [({"encrypt": False}, "plaintext"), ({"profile": "shared"}, "profile")]
)
def test_a_site_refuses_what_it_has_not_allowed(labs, tmp_path, keys, word):
    with pytest.raises(PolicyError, match=f"north refuses .*`{word}`"):
        trellis.run(sites=labs, settings=QUICK | keys, out=tmp_path / "refused")
    for lab in labs:
        (lab / "site.yaml").write_text(f"allow: [{word}]")
    assert trellis.run(sites=labs, settings=QUICK | keys, out=tmp_path / "allowed").history


@pytest.mark.parametrize(
    ("neighbors", "word"),
    [("labels", "labels"), ("features-1hop", "features"), ("features-2hop", "features")],
)
def test_a_real_site_refuses_and_the_coordinator_learns_only_that(tmp_path, neighbors, word):
    (tmp_path / "bank").mkdir()
    (tmp_path / "bank/nodes.csv").write_text("node,label\na,x\nb,y\n")
    (tmp_path / "bank/edges.csv").write_text("source,target\na,b\nb,c\n")
    grid = LocalGrid([{"data": str(tmp_path / "bank"), "name": "bank"}])
    keys = {"task": "nodes", "neighbors": neighbors, "sites": 1, "out": str(tmp_path / "run")}
    with pytest.raises(RunError, match=rf"bank failed with PolicyError.*allow: \[{word}\]"):
        run_locally(resolve(QUICK | keys), grid)


def test_a_real_site_ignores_the_coordinators_data_set_and_paths(labs, tmp_path):
    grid = LocalGrid([{"data": str(labs[0]), "out": str(tmp_path / "mine")}])
    keys = {"dataset": "MUTAG", "site-dirs": [str(labs[1])], "out": str(tmp_path / "run")}
    run_locally(resolve(QUICK | keys | {"sites": 1}), grid)
    assert len(list(tmp_path.glob("mine/*/sites/north/scores.csv"))) == 1
    assert not (tmp_path / "run/sites").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_a_clear_error(tmp_path):
    with pytest.raises(RunError, match="finds 0 CUDA devices"):
        trellis.run(settings=QUICK | {"device": "cuda"}, out=tmp_path)


def test_a_site_cannot_take_a_name_that_its_key_is_not_registered_under(labs, tmp_path, logged):
    class Registered(LocalGrid):
        def get_nodes(self):
            return [NodeInfo(node_id=node, name="south") for node in self.get_node_ids()]

    grid = Registered([{"data": str(labs[0]), "out": str(tmp_path)}])
    keys = {"site-names": ["north"], "deadline": 1, "out": str(tmp_path / "run")}
    with pytest.raises(RunError, match="for north"):
        run_locally(resolve(QUICK | keys), grid)
    assert "has the key of south, but calls itself north" in logged.text
