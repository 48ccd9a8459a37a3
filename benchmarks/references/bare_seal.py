"""The SEAL calls that an encrypted average needs, without packing or checks. Linux only."""

import os

import numpy as np
from tenseal import sealapi

from fedcore.secure import ckks


class BareAverage:
    """Each site uploads and decrypts `ciphertexts`, and the coordinator adds them."""

    def __init__(self) -> None:
        self.context = ckks.context()
        key = sealapi.KeyGenerator(self.context).secret_key()
        self.encoder = sealapi.CKKSEncoder(self.context)
        self.encryptor = sealapi.Encryptor(self.context, key)
        self.decryptor = sealapi.Decryptor(self.context, key)
        self.evaluator = sealapi.Evaluator(self.context)
        self.plain = sealapi.Plaintext()
        self.slots = np.random.default_rng(0).uniform(-(2**32), 2**32, ckks.SLOTS).view(complex)
        self.file = os.memfd_create("bare")
        self.path = f"/proc/self/fd/{self.file}"

    def calls_alone(self, sites: int, ciphertexts: int) -> None:
        """Slots are a ready-made list, and a ciphertext never leaves the file that SEAL wrote."""
        slots = self.slots.tolist()
        for _ in range(ciphertexts):
            terms = []
            for _ in range(sites):
                self._encrypt(slots)
                terms.append(self._load())
            self._add(terms)
            for _ in range(sites):
                self._decrypt(self._load())

    def with_conversions(self, sites: int, ciphertexts: int) -> None:
        """The least that a program can do: SEAL takes lists and paths, and networks take bytes."""
        for _ in range(ciphertexts):
            terms = []
            for _ in range(sites):
                self._encrypt(self.slots.tolist())
                terms.append(self._receive(self._send()))
            self._add(terms)
            total = self._send()
            for _ in range(sites):
                np.fromiter(self._decrypt(self._receive(total)), complex, len(self.slots))

    def _encrypt(self, slots: list[complex]) -> None:
        self.encoder.encode(slots, ckks.SCALE, self.plain)
        self.encryptor.encrypt_symmetric(self.plain).save(self.path)

    def _add(self, terms: list[sealapi.Ciphertext]) -> None:
        for term in terms[1:]:
            self.evaluator.add_inplace(terms[0], term)
        terms[0].save(self.path)

    def _decrypt(self, ciphertext: sealapi.Ciphertext) -> list[complex]:
        self.decryptor.decrypt(ciphertext, self.plain)
        return self.encoder.decode_complex(self.plain)

    def _load(self) -> sealapi.Ciphertext:
        ciphertext = sealapi.Ciphertext()
        ciphertext.load(self.context, self.path)
        return ciphertext

    def _send(self) -> bytes:
        return os.pread(self.file, 3 * ckks.TERM_BYTES, 0)

    def _receive(self, content: bytes) -> sealapi.Ciphertext:
        os.pwrite(self.file, content, 0)
        return self._load()
