"""A site with its own folder decides what leaves it."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import trellis
from fedcore.errors import PolicyError

QUICK = {"rounds": 1, "pages": False, "classifier.hops": 1}
SCORES = "allow: [scores]"


def test_scores_are_summed_if_every_site_allows_them(banks, tmp_path):
    summary = trellis.run(sites=banks(SCORES, SCORES), settings=QUICK, out=tmp_path / "run").summary
    assert summary["settings"]["neighbors"] == "scores"
    assert "class scores" in summary["releases"]


def test_otherwise_the_run_goes_on_without_and_says_who_could_allow_them(banks, tmp_path, logged):
    summary = trellis.run(sites=banks(SCORES, ""), settings=QUICK, out=tmp_path / "run").summary
    assert summary["settings"]["neighbors"] == "none"
    assert not {"class scores", "boundary"} & summary["releases"].keys()
    assert "With `allow: [scores]` in site.yaml at bank-1," in logged.text


def test_a_run_that_asks_for_scores_is_refused(banks, tmp_path):
    with pytest.raises(PolicyError, match="bank-1 refuses neighbors=scores"):
        trellis.run(sites=banks(SCORES, ""), settings={"neighbors": "scores"}, out=tmp_path / "run")


def test_a_site_refuses_a_coordinator_that_ignores_its_answer(banks, tmp_path, monkeypatch):
    def insist(handshake):
        handshake.state.settings = handshake.settings.model_dump_json()

    monkeypatch.setattr("server_app.handshake.Handshake._settle_neighbors", insist)
    with pytest.raises(trellis.TrellisError, match="bank-0 failed with PolicyError"):
        trellis.run(sites=banks("", ""), settings=QUICK, out=tmp_path / "run")


def test_check_counts_the_sums_that_would_have_a_single_term(banks):
    text = trellis.check(banks("", "", "")[0])
    assert "the sums of 160 nodes of other sites. To 160 of them it adds a single" in text
    assert "class scores, to" not in text
    assert "class scores, to" in trellis.check(banks(SCORES, "")[0])


def test_figures_over_few_nodes_stay_at_the_site(banks, tmp_path, logged):
    run = trellis.run(sites=banks("", "", accounts=28), settings=QUICK, out=tmp_path / "run")
    assert run.summary["metrics"] == {"by_site": {"bank-0": {}, "bank-1": {}}}
    assert run.metrics["by_site"]["bank-0"]["accuracy"] > 0.5
    assert not any("accuracy" in row for row in run.history)
    assert "2 of the sites withheld figures over too few examples" in logged.text


def test_a_run_that_stops_before_it_opens_has_still_not_asked_for_scores(
    banks, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("server_app.handshake.Handshake._gather", Mock(side_effect=KeyboardInterrupt))
        trellis.run(sites=banks("", ""), settings=QUICK, out=tmp_path / "run")
    assert trellis.run(out=tmp_path / "run", resume=True).summary["settings"]["neighbors"] == "none"


def test_a_value_in_a_column_that_normal_graphs_leave_blank_is_noticed(tmp_path):
    graph, node = np.divmod(np.arange(250), 5)
    for site in "ab":
        (folder := tmp_path / site).mkdir()
        edges = pd.DataFrame({"graph": graph, "source": node, "target": (node + 1) % 5})
        nodes = pd.DataFrame({"graph": graph, "node": node, "fee": np.where(graph < 45, None, 500)})
        graphs = pd.DataFrame({"graph": range(50), "label": ["normal"] * 45 + ["anomaly"] * 5})
        graphs["split"] = np.where(graphs.graph < 35, "train", "test")
        for name, table in (("edges", edges), ("nodes", nodes), ("graphs", graphs)):
            table.to_csv(folder / f"{name}.csv", index=False)
    sites = [tmp_path / "a", tmp_path / "b"]
    assert trellis.run(sites=sites, settings=QUICK, out=tmp_path / "run").metrics["auc"] == 1
