import numpy as np
import pytest

from fedcore.errors import OutOfRangeError
from fedcore.secure.fixed_point import (
    WEIGHT_LIMIT,
    WEIGHT_STEP,
    open_average,
    open_reals,
    seal_reals,
    seal_share,
)
from fedcore.secure.sums import Vault


@pytest.mark.parametrize(("sites", "present"), [(2, 2), (10, 7), (100, 100), (256, 256)])
def test_the_average_is_within_half_a_step_a_site(key, add_up, sites, present):
    random = np.random.default_rng(sites)
    shares = random.dirichlet(np.ones(sites))[:present]
    weights = random.normal(size=(present, 500)).astype(np.float32)
    weights[:, :3] = WEIGHT_LIMIT, -WEIGHT_LIMIT, 0

    def average(vault):
        blobs = [seal_share(vault, own, share) for own, share in zip(weights, shares, strict=True)]
        return open_average(vault, add_up(blobs), shares.sum())

    encrypted = average(Vault(key, True))
    error = np.abs(encrypted - np.average(weights, axis=0, weights=shares)).max()
    assert error <= present * WEIGHT_STEP / 2 / shares.sum() + 1e-6
    assert encrypted.dtype == np.float32
    assert np.abs(encrypted).max() <= WEIGHT_LIMIT
    assert np.array_equal(encrypted, average(Vault(key, False)))


def test_sites_that_all_round_up_do_not_overflow(key, add_up):
    vault = Vault(key, False)
    steps = np.append(np.full(255, 4094.501), WEIGHT_LIMIT / WEIGHT_STEP - 255 * 4094.501)
    extreme = np.array([16.0, -16.0, 0, 0])
    total = add_up(seal_share(vault, extreme, share) for share in steps / steps.sum())
    assert np.allclose(open_average(vault, total, 1), extreme)


def test_a_weight_costs_under_14_bytes_up_and_down(key, add_up):
    up = seal_share(Vault(key, True), np.random.default_rng(0).normal(size=100_000), 0.5)
    assert len(up) + len(add_up([up, up])) <= 14 * 100_000


@pytest.mark.parametrize(
    ("weight", "share"), [(np.nan, 0.1), (np.inf, 0.1), (-16.01, 0.1), (1, 1.1), (1, np.nan)]
)
def test_a_weight_or_share_out_of_range_is_refused(vault, weight, share):
    with pytest.raises(OutOfRangeError):
        seal_share(vault, np.array([0, weight]), share)


@pytest.mark.parametrize("sites", [2, 17, 100])
@pytest.mark.parametrize(("limit", "step"), [(0, 1), (1, 1e-3), (1e3, 1e-7), (1e9, 1e-6)])
def test_a_real_total_is_within_half_a_step_a_site(vault, add_up, sites, limit, step):
    terms = np.random.default_rng(sites).uniform(-limit, limit, (sites, 5, 6))
    terms[:, 0, :3] = limit, -limit, 0
    blobs = [seal_reals(vault, term, limit=limit, step=step, terms=sites) for term in terms]
    total = open_reals(vault, add_up(blobs), step)
    assert np.allclose(total, terms.sum(axis=0).ravel(), rtol=1e-14, atol=sites * step / 2)


@pytest.mark.parametrize("bits", [37, 38, 39, 60])
def test_wide_integers_are_exact(vault, add_up, bits):
    big = 2.0**bits
    terms = np.array([[big, big, -big], [-big, big, -big], [1, big, -big], [-4, big, -big]])
    blobs = [seal_reals(vault, term, limit=big, step=1, terms=4) for term in terms]
    assert open_reals(vault, add_up(blobs), 1).tolist() == [-3, 4 * big, -4 * big]


@pytest.mark.parametrize(
    ("value", "limit", "step"),
    [(2, 1, 0.1), (np.nan, 1, 0.1), (0, 2.0**61, 1), (0, np.inf, 1), (0, np.nan, 1), (0, 1, 0)],
)
def test_a_real_out_of_range_is_refused(vault, value, limit, step):
    with pytest.raises(OutOfRangeError):
        seal_reals(vault, np.array([value], float), limit=limit, step=step, terms=3)
