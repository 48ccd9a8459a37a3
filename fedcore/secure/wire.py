"""How a sealed term or total is laid out in bytes.

A blob is a header, then numbered blocks. A block is one ciphertext, or the same slots in the
clear. The header is all that the coordinator can read of an encrypted blob.
"""

import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from fedcore.errors import WrongKeyError
from fedcore.secure.errors import DamagedError
from fedcore.secure.keys import FINGERPRINT_BYTES
from fedcore.secure.packing import Packing, Range

_MAGIC = b"TRS1"
# Magic, fingerprint, encrypted, length, low, high, terms.
_HEADER = struct.Struct(f"<4s{FINGERPRINT_BYTES}s?QqqH")
_FRAME = struct.Struct("<IQ")  # number, size
_CHECKSUM = struct.Struct("<I")

Buffer = bytes | memoryview


class Header(NamedTuple):
    """What all terms of one sum have in common."""

    fingerprint: str
    encrypted: bool
    length: int
    packing: Packing

    def block_length(self, number: int) -> int:
        """Return how many values a block holds: only the last is not full."""
        return min(self.packing.capacity, self.length - number * self.packing.capacity)


class Sealed(NamedTuple):
    """A sum of `terms` terms. The blocks that it lacks are zero."""

    header: Header
    terms: int
    blocks: dict[int, Buffer]

    def to_bytes(self) -> bytes:
        fingerprint, encrypted, length, packing = self.header
        low, high = packing.total.low, packing.total.high
        key = bytes.fromhex(fingerprint)
        head = _HEADER.pack(_MAGIC, key, encrypted, length, low, high, self.terms)
        pieces = [head, *_frame(self.blocks.items())]
        # A flipped bit can leave a ciphertext valid, and would then spoil the whole sum.
        checksum = 0
        for piece in pieces:
            checksum = zlib.crc32(piece, checksum)
        return b"".join([*pieces, _CHECKSUM.pack(checksum)])

    @classmethod
    def from_bytes(cls, blob: Buffer, fingerprint: str) -> "Sealed":
        """Read a blob that must belong to the key with this fingerprint."""
        body, checksum = memoryview(blob)[: -_CHECKSUM.size], blob[-_CHECKSUM.size :]
        if len(body) < _HEADER.size or checksum != _CHECKSUM.pack(zlib.crc32(body)):
            raise DamagedError("A sealed sum was cut short or altered on its way.")
        magic, key, encrypted, length, low, high, terms = _HEADER.unpack_from(body)
        if magic != _MAGIC:
            raise DamagedError("A sealed sum comes from another release of Trellis.")
        if key.hex() != fingerprint:
            raise WrongKeyError(f"A sum under key {key.hex()} met a run with key {fingerprint}.")
        header = Header(fingerprint, encrypted, length, Packing.of(Range(low, high)))
        blocks = split_frames(body[_HEADER.size :], header.packing.count_blocks(length))
        return cls(header, terms, blocks)


def join_frames(frames: Iterable[tuple[int, Buffer]]) -> bytes:
    """Concatenate numbered byte strings."""
    return b"".join(_frame(frames))


def split_frames(content: Buffer, count: int) -> dict[int, Buffer]:
    """Undo `join_frames` without copying. Numbers must be distinct and below `count`."""
    frames: dict[int, Buffer] = {}
    rest = memoryview(content)
    while len(rest) >= _FRAME.size:
        number, size = _FRAME.unpack_from(rest)
        end = _FRAME.size + size
        if number >= count or number in frames or end > len(rest):
            break
        frames[number], rest = rest[_FRAME.size : end], rest[end:]
    if rest:
        raise DamagedError("A sealed sum has a piece that is cut short or out of place.")
    return frames


def _frame(frames: Iterable[tuple[int, Buffer]]) -> Iterable[Buffer]:
    for number, content in frames:
        yield _FRAME.pack(number, len(content))
        yield content
