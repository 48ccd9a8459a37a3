"""From banks' folders to alerts, and to next week's."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import trellis
from benchmarks.example_folders import write_banks
from client_app.nodes.model import TIME_FILE
from fedcore.errors import PolicyError, RunError, SettingsError

NAMES = ["north", "south"]
QUICK = {"seed": 100, "rounds": 2, "classifier.tree-steps": 8, "classifier.scorer-steps": 2}
QUICK |= {"classifier.hops": 1, "false-alarm-rate": 0.1}
BARE = QUICK | {"pages": False, "classifier.compare-alone": False, "classifier.network": "none"}


def edit(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """`late` is higher at launderers, and only north has it. The network takes two batches."""
    folder = tmp_path_factory.mktemp("banks")
    write_banks(banks := [folder / name for name in NAMES], seed=100, accounts=2400)
    noise = np.random.default_rng(0).normal(10, 1, 1200).round(1)
    edit(banks[0] / "nodes.csv", lambda t: t.assign(late=noise + 3 * (t.label == "laundering")))
    settings = QUICK | {"classifier.batch-nodes": 700}
    return trellis.run(sites=banks, settings=settings, out=folder / "run")


@pytest.fixture
def copies(trained, tmp_path):
    return [shutil.copytree(trained.folder.parent / name, tmp_path / name) for name in NAMES]


def predictions(result, site="north"):
    return pd.read_csv(result.folder / "sites" / site / "predictions.csv")


def with_truth(result, trained, site="north"):
    nodes = pd.read_csv(trained.folder.parent / site / "nodes.csv")
    table = predictions(result, site).merge(nodes, on="node", suffixes=("", "_given"))
    return table.assign(truth=table.label == "laundering")


def precision(table):
    tested = table[table.split_given == "test"]
    return average_precision_score(tested.truth, tested.score)


def test_the_list_is_ranked_and_calibrated_and_keeps_the_rate_of_false_alarms(trained):
    tables = [with_truth(trained, trained, site) for site in NAMES]
    for table in tables:
        assert table.score.is_monotonic_decreasing and table.flagged.is_monotonic_decreasing
        assert table.split.equals(table.split_given)
    tested = pd.concat(tables).query("split == 'test'")
    assert tested.score.mean() == pytest.approx(tested.truth.mean(), abs=0.02)
    assert tested.flagged[~tested.truth].mean() == pytest.approx(0.1, abs=0.035)
    assert trained.metrics["recall"] == pytest.approx(tested.flagged[tested.truth].mean())
    reported = trained.summary["metrics"]["by_site"]["north"]["average_precision"]
    assert reported == pytest.approx(precision(tables[0]), abs=1e-3)


def test_a_column_that_one_site_has_counts_there_and_is_given_in_its_units(trained):
    north, south = (with_truth(trained, trained, site) for site in NAMES)
    assert precision(north) > 0.7 > precision(south)
    said = north.reason_1.str.extract(r"^late: (\S+) \(usual (\S+) to (\S+)\)$").dropna()
    assert len(said) > 40
    np.testing.assert_allclose(said[0].astype(float), north.late[said.index])
    np.testing.assert_allclose(said.iloc[0, 1:].astype(float), north.late.quantile([0.1, 0.9]))
    assert north.reason_1[~north.flagged].isna().all()
    assert not south.filter(like="reason").stack().str.startswith("late").any()


def test_a_reason_from_the_transactions_has_their_figure(trained):
    table, checked = predictions(trained, "south").set_index("node"), 0
    transfers = pd.read_csv(trained.folder.parent / "south/transactions.csv")
    pattern = r"(largest|smallest|mean|total) (outgoing|incoming) amount: ([\d,.]+) "
    for (node, _), text in table.filter(like="reason").stack().dropna().items():
        if found := re.match(pattern, text):
            how = {"largest": "max", "smallest": "min", "total": "sum"}.get(found[1], "mean")
            own = transfers[transfers["source" if found[2] == "outgoing" else "target"] == node]
            assert float(found[3].replace(",", "")) == pytest.approx(own.amount.agg(how), rel=0.01)
            checked += 1
    assert checked > 5


def test_the_page_and_the_log_lead_with_the_class_and_what_joining_gained(trained):
    page = (trained.folder / "sites/north/report.html").read_text()
    figures = trained.metrics["by_site"]["north"]
    assert f"{figures['average_precision_alone']:.1%} for this site alone" in page
    assert predictions(trained).query("split == 'test'").node.iloc[0] in page
    assert "Precision and recall" in page and "Accuracy" not in page
    assert re.search(r"Delivered.*: average_precision ", (trained.folder / "run.log").read_text())


def test_sites_that_label_only_their_positives_lose_little(trained, copies, tmp_path):
    for bank in copies:
        edit(bank / "nodes.csv", lambda t: t.assign(label=t.label.where(t.label == "laundering")))
        edit(bank / "nodes.csv", lambda t: t.assign(label=t.label.where(t.split != "test")))
        edit(bank / "nodes.csv", lambda t: t.drop(columns="split"))
        (bank / "site.yaml").write_text("allow: [scores]\npositive: laundering")
    result = trellis.run(sites=copies, settings=BARE, out=tmp_path / "run")
    tables = (with_truth(each, trained) for each in (result, trained))
    assert precision(next(tables)) > precision(next(tables)) - 0.15
    assert "Only positives are labelled" in (result.folder / "sites/north/site.log").read_text()


def test_rescoring_unchanged_data_repeats_the_run_and_leaves_it_as_it_was(
    trained, tmp_path, logged
):
    def files():
        return {path: path.read_bytes() for path in trained.folder.rglob("*") if path.is_file()}

    before = files()
    again = trellis.run(rescore=trained.folder, out=tmp_path / "again")
    for site in NAMES:
        assert predictions(again, site).equals(predictions(trained, site))
    assert again.summary["rounds"] == 0 and "linear weights" not in str(again.summary["releases"])
    assert "drifted" not in logged.text
    with pytest.raises(RunError, match="holds a finished run"):
        trellis.run(rescore=trained.folder, out=trained.folder)
    assert files() == before


def test_rescoring_hears_of_another_site_s_change_and_names_what_drifted(
    trained, copies, tmp_path, logged
):
    edit(copies[0] / "nodes.csv", lambda t: t.assign(late=t.late + 4))
    result = trellis.run(sites=copies, rescore=trained.folder, out=tmp_path / "run")
    assert not predictions(result, "south").equals(predictions(trained, "south"))
    logs = [(result.folder / "sites" / site / "site.log").read_text() for site in NAMES]
    assert re.search(r"\blate\b.* drifted", logs[0]) and "drifted" not in logs[1]
    fresh = trellis.load_model(result.model_dir("south")).score(copies[1])
    assert fresh.score.tolist() == predictions(result, "south").score.tolist()


@pytest.mark.parametrize("same_accounts", [True, False])
def test_a_week_of_new_partners_keeps_the_saved_labels_only_for_the_same_accounts(
    trained, tmp_path, same_accounts
):
    write_banks(banks := [tmp_path / name for name in NAMES], seed=101, accounts=2400)
    edit(banks[0] / "nodes.csv", lambda t: t.assign(late=10 + t.index % 3))
    for bank in banks * same_accounts:
        shutil.copy(trained.folder.parent / bank.name / "nodes.csv", bank)
    result = trellis.run(sites=banks, rescore=trained.folder, out=tmp_path / "run")
    assert (predictions(result).split == "train").any() == same_accounts


def test_offline_scoring_says_how_old_its_sums_are_and_what_drifted(
    trained, copies, tmp_path, logged
):
    model = shutil.copytree(trained.model_dir("south"), tmp_path / "model")
    (model / TIME_FILE).write_text((pd.Timestamp.now("UTC") - pd.Timedelta(days=9.5)).isoformat())
    edit(copies[1] / "transactions.csv", lambda t: t.assign(amount=t.amount * 100))
    trellis.load_model(model).score(copies[1])
    assert "9 days ago" in logged.text and re.search("amount.* drifted", logged.text)


def test_rescoring_needs_today_s_consent_and_the_run_s_settings(trained, copies, tmp_path):
    with pytest.raises(SettingsError, match="frozen"):
        trellis.run(rescore=trained.folder, settings={"neighbors": "labels"}, out=tmp_path / "a")
    (copies[1] / "site.yaml").write_text("")
    with pytest.raises(PolicyError, match="south refuses neighbors=scores"):
        trellis.run(sites=copies, rescore=trained.folder, out=tmp_path / "b")
