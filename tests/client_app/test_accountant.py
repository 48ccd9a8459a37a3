from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest, norm

import trellis
from client_app.accountant import Accountant, Ledger
from client_app.checkpoints import Checkpoints
from client_app.source import Source
from fedcore.data.forms import Split
from fedcore.data.nodes_example import generate_graph
from fedcore.data.partition import deal
from fedcore.errors import PolicyError
from fedcore.measures import load_figures
from fedcore.releases import GRADIENT_STEPS, NETWORK_WEIGHTS, NOISY_GRADIENT, NOISY_HISTOGRAMS
from fedcore.secure import noise
from fedcore.settings import resolve
from server_app.roster import read_reply
from trellis.local import LocalGrid, node_configs, run_locally

QUICK = {"rounds": 1, "pages": False}


def accountant(folder, **keys):
    return Accountant(resolve({"task": "nodes", "epsilon": 2} | keys), Checkpoints(folder), None)


@pytest.mark.parametrize("epsilon", [0.5, 2, 8])
def test_the_budget_is_that_of_the_analytic_gaussian_mechanism(epsilon):
    """Theorem 8 of Balle and Wang (2018)."""
    mu = noise.precision_for(epsilon, 1e-6) ** 0.5
    delta = norm.cdf(mu / 2 - epsilon / mu) - np.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)
    assert delta == pytest.approx(1e-6, rel=1e-3)


def test_noise_is_normal_and_repeats_under_no_seed():
    draws = []
    for _ in range(2):
        np.random.seed(0)
        draws.append(noise.standard_normal((20_000,)))
    assert kstest(draws[0], "norm").pvalue > 1e-6
    assert abs(np.corrcoef(draws)[0, 1]) < 0.05


@pytest.mark.parametrize(("sites", "others"), [(2, 1), (4, 2), (10, 4)])
def test_the_other_sites_in_the_smallest_sum_add_all_the_noise(tmp_path, sites, others):
    needed = (
        NOISY_GRADIENT.sensitivity / (noise.precision_for(2, 1e-6) * NOISY_GRADIENT.budget) ** 0.5
    )
    own = accountant(tmp_path).noised(NOISY_GRADIENT, np.zeros(50_000), "1", sites)
    assert NOISY_GRADIENT.fewest_terms(sites) == others + 1
    assert own.std() * others**0.5 == pytest.approx(needed, rel=0.03)
    in_the_clear = accountant(tmp_path, encrypt=False).own_deviation(NOISY_GRADIENT, sites)
    assert in_the_clear == pytest.approx(needed)


def test_a_step_that_is_done_again_sends_what_it_sent(tmp_path):
    first = accountant(tmp_path).noised(NOISY_GRADIENT, np.zeros(9), "1", 2)
    np.testing.assert_array_equal(
        accountant(tmp_path).noised(NOISY_GRADIENT, np.ones(9), "1", 2), first
    )


def test_a_job_can_send_neither_more_than_its_budget_nor_a_release_without_one(tmp_path):
    spender = accountant(tmp_path)
    spender.noised(NOISY_HISTOGRAMS, np.zeros(1), "first", 2)
    for step in range(GRADIENT_STEPS):
        spender.noised(NOISY_GRADIENT, np.zeros(1), str(step), 2)
    with pytest.raises(PolicyError, match="more than this run's epsilon"):
        accountant(tmp_path).noised(NOISY_GRADIENT, np.zeros(1), "one more", 2)
    with pytest.raises(PolicyError, match="no form that epsilon allows"):
        spender.noised(NETWORK_WEIGHTS, np.zeros(1), "0", 2)


def test_a_private_run_sends_nothing_of_the_data_but_noised_sums(banks, tmp_path, logged):
    sites = banks("allow: [scores]", "allow: [scores]")
    run = trellis.run(
        sites=sites, settings=QUICK | {"epsilon": 8, "pages": True}, out=tmp_path / "run"
    )
    structural = {"hello", "step", "run key", "outline", "schema id"}
    assert run.summary["releases"].keys() - structural == {"noisy histograms", "noisy gradient"}
    assert (run.summary["epsilon"], run.summary["totals"], run.history) == (8, {}, [])
    assert "left out: counts, magnitudes, moments" in logged.text
    assert (run.folder / "report.html").exists()
    assert run.metrics["accuracy"] > 0.8
    assert "accuracy" not in run.summary["metrics"]


def test_a_private_anomaly_run_gives_each_site_what_it_gets_alone(tmp_path):
    keys = QUICK | {"sites": 2}
    private = trellis.run(settings=keys | {"epsilon": 8}, out=tmp_path / "private")
    alone = trellis.run(settings=keys | {"strategy": "alone"}, out=tmp_path / "alone")
    assert private.metrics == alone.metrics
    assert private.summary["epsilon"] == 0


def test_a_site_s_epsilon_holds_over_runs_and_crashes(banks, tmp_path, monkeypatch):
    sites, keys = banks("epsilon: 3", ""), QUICK | {"epsilon": 2}
    ledger = Ledger(sites[0] / ".privacy-ledger", 3)

    def crash(grid, message, deliver=LocalGrid.deliver):
        if read_reply(reply := deliver(grid, message)).terms.get("noisy gradient"):
            raise KeyboardInterrupt
        return reply

    with pytest.raises(PolicyError, match="so a run must set epsilon too"):
        trellis.run(sites=sites, settings=QUICK, out=tmp_path / "unbounded")
    with pytest.raises(PolicyError, match=r"site\.yaml allows 3"):  # a large delta buys nothing
        trellis.run(sites=sites, settings=keys | {"delta": 0.05}, out=tmp_path / "loose")
    trellis.run(sites=sites, settings=keys, out=tmp_path / "first")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalGrid, "deliver", crash)
        trellis.run(sites=sites, settings=keys, out=tmp_path / "second")
    assert 2.9 < (spent := ledger.spent()) < 3
    with pytest.raises(PolicyError, match=r"from epsilon 2\.9"):
        trellis.run(sites=sites, settings=keys, out=tmp_path / "third")
    trellis.run(out=tmp_path / "second", resume=True)
    assert ledger.spent() == spent


def test_a_site_with_few_labels_gains_from_the_noised_model(tmp_path):
    whole = generate_graph(0, nodes=4000, edges=0)
    rich, poor = (deal(whole, index, 2, 10000, seed=0) for index in range(2))
    few = np.where(
        (np.arange(len(poor.split)) < 40) & (poor.split != Split.TEST), poor.split, Split.TEST
    )
    sources = [Source("rich", rich), Source("poor", replace(poor, split=few))]

    def accuracy(out, **keys):
        settings = resolve(QUICK | {"task": "nodes", "out": str(tmp_path / out)} | keys)
        run_locally(settings, LocalGrid(node_configs(2, sources)))
        return load_figures(tmp_path / out / "sites/poor")["accuracy"].value

    assert accuracy("private", epsilon=8) > accuracy("alone", strategy="alone") + 0.05
