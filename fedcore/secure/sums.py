"""The one encrypted sum (Eq. 15 of GFL-SAR) behind weights, statistics and neighbor sums.

Sites seal integers with a `Vault`, the coordinator adds them in a `RunningSum`, and sites open the
total. The result is exact, so it depends neither on encryption nor on the order of arrival.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fedcore.arrays import IntArray
from fedcore.errors import OutOfRangeError, RunError
from fedcore.secure import ckks
from fedcore.secure.errors import DamagedError
from fedcore.secure.keys import RunKey
from fedcore.secure.packing import Packing, Range
from fedcore.secure.wire import Buffer, Header, Sealed

_PLAIN_SLOT = np.dtype("<i8")


class Vault:
    """A site's end of a sum. Without `encrypt`, the same integers travel in the clear."""

    def __init__(self, key: RunKey, encrypt: bool) -> None:
        self.key = key
        self.encrypt = encrypt

    def seal(self, values: IntArray, total: Range, own: Range) -> bytes:
        """Return one term of a sum, flattened.

        `own` is this site's part of `total`. The sum cannot overflow as long as the parts that the
        sites were allotted add up to no more than `total`.
        """
        packing = Packing.of(total)
        packing.check_allotment(own)
        own.check(values)
        blocks = packing.cut(values.astype(np.int64, casting="same_kind", copy=False))
        return self.seal_blocks(enumerate(map(packing.pack, blocks)), values.size, packing)

    def open(self, blob: bytes) -> IntArray:
        """Return the values of a term or a total."""
        return self.open_sealed(self.read(blob))

    def read(self, blob: bytes) -> Sealed:
        return Sealed.from_bytes(blob, self.key.fingerprint)

    def open_sealed(self, sealed: Sealed) -> IntArray:
        values = np.zeros(sealed.header.length, np.int64)
        pieces = sealed.header.packing.cut(values)
        for number, block in self.open_blocks(sealed):
            pieces[number][:] = block
        return values

    def seal_blocks(
        self, blocks: Iterable[tuple[int, IntArray]], length: int, packing: Packing
    ) -> bytes:
        """Seal some numbered blocks of slots, packed from values that the caller has checked."""
        header = Header(self.key.fingerprint, self.encrypt, length, packing)
        sealed = {number: self._seal_slots(slots) for number, slots in blocks}
        return Sealed(header, 1, sealed).to_bytes()

    def open_blocks(self, sealed: Sealed) -> Iterator[tuple[int, IntArray]]:
        """Yield the number and the values of each block."""
        header = sealed.header
        for number, content in sealed.blocks.items():
            block = _load_block(header, number, content)
            slots = self._cipher.decrypt(block) if header.encrypted else block
            yield number, header.packing.unpack(slots, header.block_length(number))

    def _seal_slots(self, slots: IntArray) -> Buffer:
        return self._cipher.encrypt(slots) if self.encrypt else _dump_plain(slots)

    @cached_property
    def _cipher(self) -> ckks.Cipher:
        return ckks.Cipher(self.key.ckks_secret)


class Term(NamedTuple):
    """A blob that has passed every check, so that adding it cannot fail."""

    header: Header
    terms: int
    blocks: dict[int, Any]  # ciphertexts, or arrays of slots


class RunningSum:
    """The coordinator's end of a sum. It holds one total and no key."""

    def __init__(self, fingerprint: str) -> None:
        self.fingerprint = fingerprint
        self.terms = 0
        self._header: Header | None = None
        self._blocks: dict[int, Any] = {}

    def add(self, blob: Buffer) -> None:
        """Add a term, or raise and leave the sum as it was."""
        self.include(self.check(blob))

    def check(self, blob: Buffer) -> Term:
        header, terms, blocks = Sealed.from_bytes(blob, self.fingerprint)
        if self._header not in (None, header):
            raise DamagedError(f"A term does not match its sum: {header} against {self._header}.")
        if self.terms + terms > ckks.MAX_TERMS:
            raise OutOfRangeError(f"A sum takes at most {ckks.MAX_TERMS} sites.")
        loaded = {number: _load_block(header, number, block) for number, block in blocks.items()}
        return Term(header, terms, loaded)

    def include(self, term: Term) -> None:
        self._header = term.header
        self.terms += term.terms
        for number, block in term.blocks.items():
            if number not in self._blocks:
                self._blocks[number] = block
            elif term.header.encrypted:
                ckks.add(self._blocks[number], block)
            else:
                self._blocks[number] += block

    def total(self) -> bytes:
        if self._header is None:
            raise RunError("No site has added to this sum.")
        dump = ckks.dump if self._header.encrypted else _dump_plain
        blocks: dict[int, Buffer] = {n: dump(self._blocks[n]) for n in sorted(self._blocks)}
        return Sealed(self._header, self.terms, blocks).to_bytes()


def _dump_plain(slots: IntArray) -> bytes:
    return slots.astype(_PLAIN_SLOT, copy=False).tobytes()


def _load_block(header: Header, number: int, content: Buffer) -> Any:
    if header.encrypted:
        return ckks.load(content)
    slots = header.packing.count_slots(header.block_length(number))
    if len(content) != slots * _PLAIN_SLOT.itemsize:
        raise DamagedError("A block of a sum has the wrong size.")
    return np.frombuffer(content, _PLAIN_SLOT).astype(np.int64)
