import numpy as np
import pytest
from tenseal import sealapi

from fedcore.errors import WrongKeyError
from fedcore.secure import ckks
from fedcore.secure.keys import RunKey, SiteKey
from fedcore.secure.packing import Range
from fedcore.secure.sums import Vault

NAMES = np.array(["alice", "bob", "", "名前", "alice "], dtype=object)


def test_seal_confirms_128_bit_security():
    qualifiers = ckks.context().key_context_data().qualifiers()
    assert qualifiers.parameters_set()
    assert qualifiers.sec_level == sealapi.SEC_LEVEL_TYPE.TC128


def test_a_wrapped_key_opens_at_its_site_alone(key):
    site = SiteKey.generate()
    wrapped = key.wrap(site.public)
    assert key.ckks_secret[-64:] not in wrapped
    received = RunKey.unwrap(wrapped, SiteKey.from_bytes(site.to_bytes()))
    assert received.fingerprint == key.fingerprint
    blob = Vault(key, True).seal(np.arange(5), Range(0, 9), Range(0, 9))
    assert Vault(received, True).open(blob).tolist() == [0, 1, 2, 3, 4]
    for damaged, opener in [(wrapped, SiteKey.generate()), (wrapped[:-1], site), (b"", site)]:
        with pytest.raises(WrongKeyError):
            RunKey.unwrap(damaged, opener)


@pytest.mark.parametrize("public", [b"short", bytes(32)])
def test_an_invalid_public_key_is_refused(key, public):
    with pytest.raises(WrongKeyError):
        key.wrap(public)


def test_no_seed_repeats_a_key_or_a_ciphertext(key):
    def draw():
        np.random.seed(0)
        fresh = RunKey.generate()
        blob = Vault(key, True).seal(np.zeros(3, int), Range(0, 1), Range(0, 1))
        return fresh.fingerprint, fresh.ckks_secret, SiteKey.generate().public, blob

    assert all(first != second for first, second in zip(draw(), draw(), strict=True))


def test_a_note_opens_under_its_key_alone(key):
    sealed = key.seal_note(b"salary")
    assert b"salary" not in sealed
    assert sealed != key.seal_note(b"salary")
    assert RunKey.from_bytes(key.to_bytes()).open_note(sealed) == b"salary"
    for damaged, opener in [(sealed, RunKey.generate()), (sealed[:-1], key), (b"", key)]:
        with pytest.raises(WrongKeyError):
            opener.open_note(damaged)


def test_pseudonyms_agree_within_a_run_and_not_across_runs(key):
    pseudonyms = key.pseudonyms(NAMES)
    assert pseudonyms.dtype == np.uint64
    assert len(set(pseudonyms)) == len(NAMES)
    at_another_site = RunKey.from_bytes(key.to_bytes()).pseudonyms(NAMES[::-1])
    assert np.array_equal(at_another_site, pseudonyms[::-1])
    assert not set(pseudonyms) & set(RunKey.generate().pseudonyms(NAMES))
    assert key.pseudonyms(NAMES[:0]).shape == (0,)
