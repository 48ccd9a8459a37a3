"""CKKS for exact sums of integers, on Microsoft SEAL through TenSEAL.

Only addition is needed, so one prime is enough and there are no evaluation keys. Every site holds
the secret key, so encryption is symmetric, and half of a fresh ciphertext travels as a seed.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tenseal import sealapi

from fedcore.arrays import IntArray
from fedcore.secure.errors import DamagedError

RING = 4096
PRIME_BITS = 60  # 128-bit security allows up to 109 at this ring size
SLOTS = RING  # the real and the imaginary parts of RING / 2 complex numbers
SLOT_BITS = 42
# SEAL encodes coefficients up to 2**58, and the worst slots give one of 1.061 * 2**42 * SCALE.
SCALE = 60_000.0
# The noise in a sum of MAX_TERMS has a deviation of 0.04, a tenth of the tolerance.
MAX_TERMS = 256
TOLERANCE = 0.4
TERM_BYTES = 33_000  # a fresh ciphertext; a sum has no seed and takes twice this

Ciphertext = sealapi.Ciphertext


@cache
def context() -> sealapi.SEALContext:
    """Return the parameters, which SEAL refuses to use unless they reach 128-bit security."""
    parameters = sealapi.EncryptionParameters(sealapi.SCHEME_TYPE.CKKS)
    parameters.set_poly_modulus_degree(RING)
    parameters.set_coeff_modulus(sealapi.CoeffModulus.Create(RING, [PRIME_BITS]))
    return sealapi.SEALContext(parameters, False, sealapi.SEC_LEVEL_TYPE.TC128)


@cache
def _encoder() -> sealapi.CKKSEncoder:
    return sealapi.CKKSEncoder(context())


@cache
def _evaluator() -> sealapi.Evaluator:
    return sealapi.Evaluator(context())


@contextmanager
def _scratch_file() -> Iterator[tuple[BinaryIO, str]]:
    """Give SEAL, which saves and loads by path only, a file that no other user can open."""
    if sys.platform == "linux":
        with os.fdopen(os.memfd_create("seal"), "r+b", buffering=0) as file:
            yield file, f"/proc/self/fd/{file.fileno()}"
    else:
        with tempfile.TemporaryDirectory() as folder, Path(folder, "seal").open("w+b", 0) as file:
            yield file, file.name


def dump(item: Any) -> bytes:
    """Serialise a SEAL key or ciphertext."""
    with _scratch_file() as (file, path):
        item.save(path)
        return file.read()


def _fill(item: Any, content: bytes | memoryview) -> Any:
    with _scratch_file() as (file, path):
        file.write(content)
        try:
            item.load(context(), path)
        except (RuntimeError, ValueError) as error:
            raise DamagedError(f"SEAL cannot read a key or a ciphertext: {error}.") from error
    return item


def load(content: bytes | memoryview) -> Ciphertext:
    """Read a ciphertext that can be added to any other."""
    ciphertext = _fill(Ciphertext(), content)
    if (ciphertext.size(), ciphertext.scale, ciphertext.is_ntt_form()) != (2, SCALE, True):
        raise DamagedError("A ciphertext was made with other parameters than the run's.")
    return ciphertext


def add(total: Ciphertext, term: Ciphertext) -> None:
    """Add `term` to `total` in place. This needs no key."""
    _evaluator().add_inplace(total, term)


def generate_secret() -> bytes:
    """Draw a secret key. SEAL seeds this, and each encryption, from the operating system."""
    return dump(sealapi.KeyGenerator(context()).secret_key())


class Cipher:
    """Encrypts and decrypts up to SLOTS integers of SLOT_BITS bits at a time."""

    def __init__(self, secret: bytes) -> None:
        key = _fill(sealapi.SecretKey(), secret)
        self._encryptor = sealapi.Encryptor(context(), key)
        self._decryptor = sealapi.Decryptor(context(), key)

    def encrypt(self, slots: IntArray) -> bytes:
        padded = np.zeros(SLOTS)
        padded[: len(slots)] = slots
        plain = sealapi.Plaintext()
        _encoder().encode(padded.view(np.complex128).tolist(), SCALE, plain)
        return dump(self._encryptor.encrypt_symmetric(plain))

    def decrypt(self, ciphertext: Ciphertext) -> IntArray:
        """Return the slots, rounded. The noise, which would betray the key, goes no further."""
        plain = sealapi.Plaintext()
        self._decryptor.decrypt(ciphertext, plain)
        pairs = np.fromiter(_encoder().decode_complex(plain), np.complex128, SLOTS // 2)
        noisy = pairs.view(np.float64)
        slots = np.rint(noisy)
        if np.abs(noisy - slots).max() > TOLERANCE:
            raise DamagedError("A sum decrypts to noise: a term is damaged or has another key.")
        return slots.astype(np.int64)
