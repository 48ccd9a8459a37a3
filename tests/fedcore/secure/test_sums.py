from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedcore.errors import OutOfRangeError, RunError, WrongKeyError
from fedcore.secure import ckks
from fedcore.secure.errors import DamagedError
from fedcore.secure.keys import RunKey
from fedcore.secure.packing import Packing, Range
from fedcore.secure.sums import RunningSum, Vault

BYTE = Range(0, 255)
PART = Range(0, 100)


@pytest.mark.parametrize(
    ("total", "lanes"),
    [
        (Range(0, 0), 42),
        (Range(0, 1), 42),
        (Range(0, 127), 6),
        (Range(0, 336), 5),
        (Range(-(2**20) + 1, 2**20 - 1), 2),
        (Range(-(2**20), 2**20), 1),
        (Range(0, 2**42 - 1), 1),
    ],
)
def test_a_slot_holds_as_many_lanes_as_fit(total, lanes):
    assert Packing.of(total).lanes == lanes


def test_packing_by_hand():
    packing = Packing.of(Range(-(10**6) // 2, 10**6 // 2 - 1))
    assert packing.pack(np.array([1, -2, 3])).tolist() == [3_000_001, -2]
    assert packing.unpack(np.array([3_000_001, -2]), 3).tolist() == [1, -2, 3]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    sites=st.integers(2, 100),
    bits=st.integers(7, 42),
    negative=st.sampled_from([0, 0.3, 0.5, 1]),
    length=st.sampled_from([0, 1, 7, 4096, 4097, 9000]),
    seed=st.integers(0, 2**32),
)
def test_the_total_is_the_centralized_sum(vault, add_up, sites, bits, negative, length, seed):
    span = (2**bits - 1) // sites
    own = Range(-int(span * negative), span - int(span * negative))
    total = Range(own.low * sites, own.high * sites)
    terms = np.random.default_rng(seed).integers(own.low, own.high + 1, (sites, length))
    terms[:, 0::4], terms[:, 1::8], terms[:, 2::8] = own.low, own.high, 0
    blobs = [vault.seal(term, total, own) for term in terms]
    assert np.array_equal(vault.open(add_up(blobs)), terms.sum(axis=0))
    assert np.array_equal(vault.open(blobs[0]), terms[0])


def test_booleans_pack_42_to_a_slot(vault):
    bits = np.random.default_rng(0).random(42 * ckks.SLOTS) < 0.5
    blob = vault.seal(bits, Range(0, 1), Range(0, 1))
    assert len(blob) < 1.01 * ckks.TERM_BYTES
    assert np.array_equal(vault.open(blob), bits)


@pytest.mark.parametrize("low", [0, -(2**41), -(2**42) + 1])
def test_the_slots_that_give_the_largest_coefficients_survive(key, low):
    """SEAL evaluates slot j at the root of unity to the power 3**j."""
    vault, total = Vault(key, True), Range(low, low + 2**42 - 1)
    powers = np.array([pow(3, slot, 2 * ckks.RING) for slot in range(ckks.RING // 2)])
    for coefficient in (0, 1, ckks.RING // 8, ckks.RING // 4, ckks.RING // 2, 3 * ckks.RING // 4):
        phases = np.exp(1j * np.pi * powers * coefficient / ckks.RING).view(np.float64)
        for sign in (1, -1):
            values = np.where(sign * phases > -1e-9, total.high, total.low)
            assert np.array_equal(vault.open(vault.seal(values, total, total)), values)


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).choice([0, 2**34 - 1], ckks.SLOTS),
        *map(np.array, [[0], [1], [0, 1]]),
    ],
    ids=["large", "zero", "real", "imaginary"],
)
def test_the_most_terms_are_exact_even_if_equal_and_one_more_is_refused(vault, values):
    own, total = Range(0, 2**34 - 1), Range(0, 2**42 - 1)
    running = RunningSum(vault.key.fingerprint)
    for _ in range(ckks.MAX_TERMS):
        running.add(vault.seal(values, total, own))
    with pytest.raises(OutOfRangeError, match="256 sites"):
        running.add(vault.seal(values, total, own))
    assert np.array_equal(vault.open(running.total()), ckks.MAX_TERMS * values)


@pytest.mark.parametrize(
    ("value", "total", "own"),
    [
        (101, BYTE, PART),
        (-1, BYTE, PART),
        (0, BYTE, Range(0, 256)),
        (0, Range(0, 2**42), PART),
        (0, Range(-(2**70), 2**70), PART),
    ],
)
def test_what_could_overflow_is_refused(vault, value, total, own):
    with pytest.raises(OutOfRangeError):
        vault.seal(np.array([0, value]), total, own)


def test_a_refused_term_leaves_the_sum_as_it_was(vault):
    values = np.arange(50_000) % 100
    good = vault.seal(values, BYTE, PART)
    flipped = bytearray(good)
    flipped[len(good) // 2] ^= 1
    sealed = vault.read(good)
    last_block_bad = sealed._replace(blocks=sealed.blocks | {2: b"junk"}).to_bytes()
    block_too_many = sealed._replace(blocks=sealed.blocks | {3: sealed.blocks[0]}).to_bytes()
    running = RunningSum(vault.key.fingerprint)
    running.add(good)
    for bad in [
        b"",
        good[:-9],
        bytes(flipped),
        last_block_bad,
        block_too_many,
        vault.seal(values[1:], BYTE, PART),
        vault.seal(values, Range(0, 256), PART),
        Vault(vault.key, not vault.encrypt).seal(values, BYTE, PART),
    ]:
        with pytest.raises(DamagedError):
            running.add(bad)
    with pytest.raises(WrongKeyError):
        running.add(Vault(RunKey.generate(), vault.encrypt).seal(values, BYTE, PART))
    running.add(good)
    assert np.array_equal(vault.open(running.total()), 2 * values)


@pytest.mark.parametrize("polynomials", [0, 2])
def test_a_ciphertext_that_hides_nothing_is_refused(key, polynomials):
    vault, running = Vault(key, True), RunningSum(key.fingerprint)
    good = vault.seal(np.array([5]), BYTE, PART)
    transparent = ckks.load(vault.read(good).blocks[0])
    transparent.resize(0)
    transparent.resize(polynomials)  # with zeros
    bad = vault.read(good)._replace(blocks={0: ckks.dump(transparent)}).to_bytes()
    for _ in range(2):
        with pytest.raises(DamagedError):
            running.add(bad)
        running.add(good)
    assert vault.open(running.total()).tolist() == [10]


def test_another_key_is_refused_by_fingerprint_and_would_read_noise(key):
    blob = Vault(key, True).seal(np.arange(100), BYTE, PART)
    stranger = Vault(RunKey.generate(), True)
    with pytest.raises(WrongKeyError, match=key.fingerprint):
        stranger.open(blob)
    with pytest.raises(DamagedError, match="noise"):
        stranger.open_sealed(Vault(key, True).read(blob))


def test_a_sum_of_nothing_is_refused(key):
    with pytest.raises(RunError):
        RunningSum(key.fingerprint).total()


def test_encryption_works_without_linux_memory_files(key, monkeypatch):
    monkeypatch.setattr(ckks.sys, "platform", "darwin")
    monkeypatch.setattr(ckks, "_scratch", ckks._Scratch)
    vault = Vault(key, True)
    assert vault.open(vault.seal(np.array([3, 4]), BYTE, PART)).tolist() == [3, 4]


def test_threads_do_not_mix_their_ciphertexts(key):
    def round_trip(value):
        vault = Vault(key, True)
        return set(vault.open(vault.seal(np.full(200_000, value), BYTE, PART)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(round_trip, range(8))) == [{value} for value in range(8)]
