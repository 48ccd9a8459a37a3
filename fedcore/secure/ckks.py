"""CKKS for exact sums of integers, on Microsoft SEAL through TenSEAL.

Only addition is needed, so one prime is enough and there are no evaluation keys. Every site holds
the secret key, so encryption is symmetric, and half of a fresh ciphertext travels as a seed.
"""

import os
import sys
import tempfile
import threading
import weakref
from functools import cache, lru_cache
from typing import IO, Any

import numpy as np
from tenseal import sealapi
from tenseal.sealapi import Ciphertext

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
# Equal terms round alike when encoded, so their errors would add up in a line. Noise up to this
# size in each slot is enough to make the roundings independent.
DITHER = 0.001
TERM_BYTES = 33_000  # a fresh ciphertext; a sum has no seed and takes twice this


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


class _Scratch:
    """A private file for SEAL, which saves and loads by path only. On Linux it is memory."""

    def __init__(self) -> None:
        self.file: IO[bytes]
        if sys.platform == "linux":
            self.file = os.fdopen(os.memfd_create("seal"), "r+b", buffering=0)
            self.path = f"/proc/self/fd/{self.file.fileno()}"
        else:
            self.file = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115
            self.path = self.file.name
        weakref.finalize(self, self.file.close)

    def dump(self, item: Any) -> bytes:
        item.save(self.path)
        self.file.seek(0)
        return self.file.read()

    def fill(self, item: Any, content: bytes | memoryview) -> Any:
        self.file.seek(0)
        self.file.write(content)
        self.file.truncate()
        try:
            item.load(context(), self.path)
        except (IndexError, RuntimeError, ValueError) as error:
            raise DamagedError(f"SEAL cannot read a key or a ciphertext: {error}.") from error
        return item


@lru_cache(maxsize=32)
def _scratch_of(process: int, thread: int) -> _Scratch:
    return _Scratch()


def _scratch() -> _Scratch:
    """Return this thread's file. A new one for each ciphertext would add a tenth to its cost."""
    return _scratch_of(os.getpid(), threading.get_ident())


def dump(ciphertext: Ciphertext) -> bytes:
    return _scratch().dump(ciphertext)


def load(content: bytes | memoryview) -> Ciphertext:
    """Read a ciphertext that can be added to any other."""
    ciphertext = _scratch().fill(Ciphertext(), content)
    if (ciphertext.size(), ciphertext.scale, ciphertext.is_ntt_form()) != (2, SCALE, True):
        raise DamagedError("A ciphertext was made with other parameters than the run's.")
    if ciphertext.is_transparent():
        raise DamagedError("A ciphertext hides nothing, and can be read without the key.")
    return ciphertext


def add(total: Ciphertext, term: Ciphertext) -> None:
    """Add `term` to `total` in place. This needs no key."""
    _evaluator().add_inplace(total, term)


def generate_secret() -> bytes:
    """Draw a secret key. SEAL seeds this, and each encryption, from the operating system."""
    return _Scratch().dump(sealapi.KeyGenerator(context()).secret_key())


class Cipher:
    """Encrypts and decrypts up to SLOTS integers of SLOT_BITS bits at a time."""

    def __init__(self, secret: bytes) -> None:
        key = _Scratch().fill(sealapi.SecretKey(), secret)  # in a file that goes at once
        self._encryptor = sealapi.Encryptor(context(), key)
        self._decryptor = sealapi.Decryptor(context(), key)
        self._random = np.random.default_rng()

    def encrypt(self, slots: IntArray) -> bytes:
        padded = self._random.uniform(-DITHER, DITHER, SLOTS)
        padded[: len(slots)] += slots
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
