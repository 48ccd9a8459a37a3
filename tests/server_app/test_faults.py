"""What goes wrong in a federation, and the right result for each."""

import shutil

import numpy as np
import pytest

from client_app.checkpoints import Checkpoints
from client_app.handler import forget_sites
from client_app.nodes.model import NodesModel
from fedcore.errors import RunError
from fedcore.messages import Reply
from fedcore.secure.keys import RunKey
from server_app import roster

FEDAVG = {"strategy": "fedavg"}


def at(site, word, **when):
    """A fault that strikes one site once, at the first request with these fields."""
    struck = []

    def fault(grid, index, asked):
        matches = all(getattr(asked, name) == value for name, value in when.items())
        if index == site and matches and not struck:
            struck.append(True)
            return word(grid, asked) if callable(word) else word
        return None

    return fault


def expected_average(row, run):
    sent = {site: metrics["sent"] for site, metrics in row["by_site"].items()}
    sizes = [run.summary["sites"][site]["train"] for site in sent]
    return np.average(list(sent.values()), weights=sizes)


@pytest.fixture(autouse=True)
def greet_again_at_once(monkeypatch):
    monkeypatch.setattr(roster, "GREET_AGAIN_SECONDS", 0)


def test_sites_are_handed_the_weighted_average(federate, counting_job):
    run = federate(FEDAVG)
    assert run.history[1]["received"] == pytest.approx(expected_average(run.history[0], run), 1e-4)


def test_alone_sends_nothing_but_metrics(federate, counting_job):
    run = federate({"strategy": "alone"})
    sent = {name for *_, reply in run.grid.answered for name in reply.releases()}
    assert sent == run.summary["releases"].keys() == {"hello", "step", "metrics"}
    for metrics in run.history[-1]["by_site"].values():
        assert metrics["received"] == metrics["sent"]


def test_two_of_three_sites_start(federate, counting_job):
    sites = federate(FEDAVG, out="first").sites
    with pytest.raises(RunError, match=f"Waited .* for {sites[2]}"):
        federate({"site-names": sites, "deadline": 0.3}, offline=[2])


def test_a_site_dies_in_a_round(federate, counting_job, logged):
    def dies_for_two_rounds(grid, index, asked):
        if asked.round == 4:
            grid.offline.clear()
        return "die" if (index, asked.round) == (1, 2) else None

    run = federate(FEDAVG | {"rounds": 6}, dies_for_two_rounds)
    gone = run.sites[1]
    assert [row["missing"] for row in run.history] == [[], [gone], [gone], [gone], [], []]
    for sent, handed in zip(run.history, run.history[1:], strict=False):
        assert handed["received"] == pytest.approx(expected_average(sent, run), 1e-4)
    assert f"No reply from {gone}" in logged.text
    assert f"{gone} is back" in logged.text
    assert len({each["all_received"] for each in run.summary["metrics"]["by_site"].values()}) == 1


def test_a_round_without_a_quorum_stops_the_run(federate, counting_job):
    with pytest.raises(RunError, match="Round 2 needs 3 of 3 sites"):
        federate(FEDAVG | {"quorum": 1, "deadline": 1}, at(1, "die", round=2))


def test_a_site_that_misses_the_close_gets_its_model_on_resuming(federate, counting_job, logged):
    run = federate(FEDAVG | {"deadline": 1}, at(2, "die", step="close"))
    assert len(run.summary["metrics"]["by_site"]) == 2
    assert "--resume delivers it" in logged.text
    resumed = federate(FEDAVG | {"resume": True})
    assert len(resumed.summary["metrics"]["by_site"]) == 3
    assert resumed.summary["left"] == []


def test_a_late_reply_is_not_counted_and_its_site_rolls_back(federate, counting_job):
    run = federate(FEDAVG | {"deadline": 1}, at(0, "late", round=2))
    late = run.sites[0]
    assert not run.grid.late, "the late reply was never offered to the coordinator"
    assert [row["sites"] for row in run.history] == [3, 2, 3, 3]
    assert run.history[3]["received"] == pytest.approx(expected_average(run.history[2], run), 1e-4)
    assert run.history[3]["by_site"][late]["steps"] == 3


def test_a_site_that_dies_in_a_neighbor_sum_stops_it(federate):
    seen = []

    def dies_in_the_first_sum(grid, index, asked):
        seen.append(asked)
        return "die" if (index, asked.step) == (2, "class scores") else None

    with pytest.raises(RunError, match="needs 3 of 3 sites"):
        federate({"task": "nodes", "deadline": 2}, dies_in_the_first_sum)
    assert not any("class scores" in r.totals for asked in seen for r in asked.request.results)


def test_another_site_makes_the_key_if_the_first_dies(federate, counting_job, logged):
    run = federate(FEDAVG | {"deadline": 1}, at(0, "die", step="key"))
    assert f"made by {run.sites[0]}" in logged.text
    assert len(run.summary["left"]) == 1
    assert [row["sites"] for row in run.history] == [2] * 4


def test_a_site_with_a_nan_loss_is_left_out_and_named(federate, counting_job, logged, monkeypatch):
    monkeypatch.setattr(counting_job, "broken", (1, 2))
    run = federate(FEDAVG)
    (left_out,) = run.history[1]["missing"]
    assert left_out.endswith("1")
    assert f"Round 2: {left_out}" in logged.text
    assert run.history[2]["received"] == pytest.approx(expected_average(run.history[1], run), 1e-4)
    assert run.history[2]["sites"] == 3


def test_a_site_with_a_stale_key_is_refused_by_name(federate, counting_job, logged, tmp_path):
    def swap_key(grid, asked):
        last = sorted((tmp_path / "run" / "sites").iterdir())[-1]
        Checkpoints(last).put_bytes("run-key", RunKey.generate().to_bytes())
        return "restart"

    run = federate(FEDAVG, at(2, swap_key, round=2))
    (stale,) = run.summary["left"]
    assert f"Round 2: {stale}: This site holds key" in logged.text
    assert [row["sites"] for row in run.history] == [3, 2, 2, 2]


def test_a_site_with_another_version_is_refused(federate):
    def other_version(grid, asked):
        asked.request.version = "0.0.1"
        return "restart"

    with pytest.raises(RunError, match=r"VersionError.*install the same release"):
        federate(fault=at(1, other_version, step="hello"))


class Crash(BaseException):
    pass


def crash(grid, asked):
    raise Crash


JOBS = {
    "anomaly": {"task": "anomaly"},
    "scores": {"task": "nodes"},
    "parts": {"task": "nodes", "neighbors": "features-2hop", "part-megabytes": 0.1},
}


def figures(run):
    timeless = [
        {key: value for key, value in row.items() if not key.startswith(("seconds", "bytes"))}
        for row in run.history
    ]
    return timeless, run.summary["metrics"], run.tables


@pytest.mark.parametrize("job", JOBS)
def test_a_run_that_crashes_in_every_exchange_equals_an_unbroken_one(federate, job):
    """Each restart also rebuilds every site from its disk, and rolls the first site back."""
    unbroken = federate(JOBS[job], out="unbroken", nodes=4)
    crashed = set()

    def crash_once_each(grid, index, asked):
        if index == 1 and asked.request.kind == "step" and asked.request.serial not in crashed:
            crashed.add(asked.request.serial)
            raise Crash

    while True:
        try:
            run = federate(JOBS[job] | {"resume": bool(crashed)}, crash_once_each, nodes=4)
            break
        except Crash:
            forget_sites()
    assert len(crashed) >= unbroken.summary["exchanges"] - 2
    assert run.tables
    assert figures(run) == figures(unbroken)


@pytest.mark.parametrize("job", JOBS)
def test_encrypted_and_plain_runs_are_identical(federate, job):
    encrypted = federate(JOBS[job], out="encrypted")
    plain = federate(JOBS[job] | {"encrypt": False}, out="plain")
    assert encrypted.tables
    assert figures(encrypted) == figures(plain)


def test_a_sum_in_parts_equals_the_whole_and_bounds_each_message(federate):
    parts = federate(JOBS["parts"], out="parts")
    whole = federate(JOBS["parts"] | {"part-megabytes": 64}, out="whole")
    sizes = [
        len(t.content)
        for *_, reply in parts.grid.answered
        for n, t in reply.terms.items()
        if "sums" in n
    ]
    assert parts.summary["exchanges"] > whole.summary["exchanges"]
    assert max(sizes) < 1.2e5
    assert figures(parts) == figures(whole)


def test_keys_are_private_until_the_run_completes_and_then_gone(federate, counting_job, tmp_path):
    with pytest.raises(Crash):
        federate(FEDAVG, at(1, crash, round=3))
    keys = list(tmp_path.glob("run/sites/*/checkpoint/*-key.*"))
    assert len(keys) == 18
    assert {path.stat().st_mode & 0o077 for path in keys} == {0}
    federate(FEDAVG | {"resume": True})
    assert not any(path.exists() for path in keys)


def test_two_runs_with_one_seed_have_different_keys(federate, counting_job):
    first, second = (federate(FEDAVG, out=out).summary["key_fingerprint"] for out in "ab")
    assert first != second


def test_seventy_sites_finish_and_the_coordinator_keeps_one_sum(federate, counting_job, tmp_path):
    def count_sums(grid, asked):
        kept.append((tmp_path / "run/checkpoint.safetensors").stat().st_size)
        kept.append(len(asked.request.results[0].totals["network weights"].content))

    kept = []
    run = federate(FEDAVG | {"rounds": 2}, at(0, count_sums, round=2), nodes=70)
    checkpoint, one_sum = kept
    assert len(run.summary["metrics"]["by_site"]) == 70
    assert checkpoint < 3 * one_sum


def test_the_others_get_their_classifiers_if_a_site_dies_for_good(federate, logged):
    run = federate({"task": "nodes", "deadline": 3}, at(1, "die", round=2))
    assert sorted(run.tables) == ["site-0", "site-2"]
    assert "No model was delivered to site-1" in logged.text


def test_a_site_that_is_returns_without_its_key_is_named_and_not_waited_for(
    federate, counting_job, logged, tmp_path
):
    with pytest.raises(Crash):
        federate(FEDAVG, at(1, crash, round=3))
    shutil.rmtree(tmp_path / "run/sites/site-0")
    run = federate(FEDAVG | {"resume": True, "deadline": 1e6})
    assert run.summary["left"] == ["site-0"]
    assert "site-0: This site does not hold the run's key" in logged.text


def test_a_reply_that_cannot_be_read_costs_only_that_site_its_round(
    federate, counting_job, logged, monkeypatch
):
    pack = Reply.pack

    def garble(reply):
        second_round = reply.site == "site-1" and reply.step and reply.step.round == 2
        return b"\xc1" if second_round else pack(reply)

    monkeypatch.setattr(Reply, "pack", garble)
    run = federate(FEDAVG | {"rounds": 3})
    assert [row["missing"] for row in run.history] == [[], ["site-1"], []]
    assert "site-1 failed with DamagedError" in logged.text


@pytest.mark.parametrize("keys", [{}, {"strategy": "alone", "neighbors": "none"}])
def test_a_site_that_misses_the_first_round_of_nodes_still_gets_its_model(federate, keys):
    run = federate({"task": "nodes", "deadline": 2} | keys, at(1, "late", round=1), nodes=4)
    assert [row["sites"] for row in run.history] == [3, 4, 4, 4]
    assert len(run.tables) == 4


def test_a_site_that_misses_steps_of_any_learner_ends_with_the_same_model(federate):
    missed = set()

    def miss_one_step_of_each(grid, index, asked):
        if index == 1 and asked.step in {"scorer", "blend", "self-training", "network"} - missed:
            missed.add(asked.step)
            return "die"
        grid.offline.clear()
        return None

    run = federate({"task": "nodes", "deadline": 5}, miss_one_step_of_each)
    first, second = (NodesModel.load(run.folder.path / f"sites/site-{n}/model") for n in (0, 1))
    assert len(missed) == 4
    for name in first.learned.keys() - {"labels", "val_labels", "folds", "split", "label_bias"}:
        np.testing.assert_array_equal(first.learned[name], second.learned[name], name)


def test_motifs_are_withheld_if_fewer_added_than_their_noise_was_sized_for(federate):
    def three_die(grid, index, asked):
        if asked.round == 3:
            grid.offline.clear()
        return "die" if asked.round == 2 and index < 3 else None

    keys = {"quorum": 0.3, "deadline": 5, "detector.motifs": True}
    run = federate(FEDAVG | keys, three_die, nodes=5)
    handed = {
        asked.round: set(asked.request.results[-1].totals)
        for index, asked, _ in run.grid.answered
        if index == 4 and asked.round
    }
    assert (handed[2], handed[3]) == ({"autoencoder", "motifs"}, {"autoencoder"})


def test_a_restart_changes_nothing_after_another_site_has_left(federate):
    def run(out, restarts):
        def fault(grid, index, asked):
            if (index, asked.step) == (2, "feature counts"):
                return "die"
            return "restart" if restarts and asked.round == 1 else None

        keys = {"task": "nodes", "neighbors": "none", "rounds": 2, "deadline": 1}
        return federate(keys, fault, out=out).tables

    assert run("restarted", True) == run("unbroken", False)


def test_a_site_that_misses_the_histogram_of_scores_still_gets_its_model(federate):
    def away_for_it(grid, index, asked):
        if (index, asked.step) == (1, "score counts"):
            return "die"
        grid.offline -= {1} if asked.step == "close" else set()
        return None

    keys = {"task": "nodes", "dataset": "example-transactions", "rounds": 1, "deadline": 60}
    run = federate(
        keys | {"classifier.tree-steps": 2, "classifier.compare-alone": False}, away_for_it
    )
    assert len(run.tables) == 3
