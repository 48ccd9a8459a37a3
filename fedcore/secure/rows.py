"""A site's side of neighbor sums: rows into ciphertexts along its route, and back.

A destination's list of rows is read as one flat vector and cut into blocks of one ciphertext.
Block `b` travels in part `b % parts`.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import FloatArray, IntArray
from fedcore.secure.ckks import TERM_BYTES
from fedcore.secure.errors import DamagedError
from fedcore.secure.fixed_point import count_steps, quantise
from fedcore.secure.packing import Packing, Range
from fedcore.secure.routing import Route
from fedcore.secure.sums import Vault
from fedcore.secure.wire import join_frames


class RowLayout(NamedTuple):
    """What all sites agree on before a neighbor sum."""

    width: int
    limit: float  # the sum of all sites' own limits
    step: float
    signed: bool
    part_bytes: int  # no message is larger, but for one ciphertext a destination

    def allow(self, steps: int) -> Range:
        return Range(-steps if self.signed else 0, steps)


class _Cut(NamedTuple):
    """How every list of a neighbor sum is cut into blocks and parts."""

    packing: Packing
    width: int
    length: int  # of the longest list. Shorter ones just lack its last blocks.
    parts: int

    @classmethod
    def of(cls, route: Route, layout: RowLayout) -> "_Cut":
        _, longest, together = (int(size) * layout.width for size in route.sizes)
        # Each site's rounding adds up to half a step.
        sites = len(route.starts) - 1
        total = layout.allow(count_steps(layout.limit, layout.step) + math.ceil(sites / 2))
        packing = Packing.of(total)
        # A site may send to every list. It receives one, in ciphertexts of twice the size.
        most_bytes = packing.count_blocks(max(together, 2 * longest)) * TERM_BYTES
        parts = min(math.ceil(most_bytes / layout.part_bytes), packing.count_blocks(longest))
        return cls(packing, layout.width, longest, max(parts, 1))

    def select(self, places: IntArray, part: int) -> tuple[IntArray, list[int]]:
        """Return which of the ascending `places` reach into a part, and the blocks they reach."""
        starts = places.astype(np.int64) * self.width
        first = starts // self.packing.capacity
        last = (starts + self.width - 1) // self.packing.capacity
        chosen = np.flatnonzero((part - first) % self.parts <= last - first)
        blocks = np.arange(part, self.packing.count_blocks(self.length), self.parts)
        reached = np.searchsorted(first, blocks, "right") > np.searchsorted(last, blocks)
        return chosen, blocks[reached].tolist()


def count_parts(route: Route, layout: RowLayout) -> int:
    """Return the number of exchanges that the sum takes. It is the same at every site."""
    return _Cut.of(route, layout).parts


def seal_rows(
    vault: Vault,
    route: Route,
    rows: FloatArray | csr_array,
    layout: RowLayout,
    own_limit: float,
    part: int,
) -> bytes:
    """Seal one part of `rows` [gives, width] for each site that is owed some of them.

    The route alone decides which blocks are sent: leaving out zeros would disclose them.
    """
    cut = _Cut.of(route, layout)
    own = layout.allow(count_steps(own_limit, layout.step))
    cut.packing.check_allotment(own)
    if rows.shape[1] != layout.width:
        raise DamagedError(f"Rows of width {rows.shape[1]} met a sum of width {layout.width}.")
    frames = []
    for destination, (start, stop) in enumerate(pairwise(route.starts)):
        places, give_rows = route.places[start:stop], route.give_rows[start:stop]
        chosen, numbers = cut.select(places, part)
        if numbers:
            positions, values = _flatten(rows[give_rows[chosen]], places[chosen])
            blocks = _pack_blocks(cut, numbers, positions, quantise(values, layout.step, own))
            frames.append((destination, vault.seal_blocks(blocks, cut.length, cut.packing)))
    return join_frames(frames)


def _flatten(rows: FloatArray | csr_array, places: IntArray) -> tuple[IntArray, FloatArray]:
    """Return the ascending positions in a list, and the values, of the rows' entries."""
    width = rows.shape[1]
    starts = places.astype(np.int64) * width
    if isinstance(rows, np.ndarray):
        return (starts[:, None] + np.arange(width)).ravel(), rows.ravel()
    rows.sum_duplicates()  # also sorts each row
    return np.repeat(starts, np.diff(rows.indptr)) + rows.indices, rows.data


def _pack_blocks(
    cut: _Cut, numbers: list[int], positions: IntArray, values: IntArray
) -> Iterator[tuple[int, IntArray]]:
    capacity = cut.packing.capacity
    for number in numbers:
        start = number * capacity
        inside = slice(*positions.searchsorted((start, start + capacity)))
        length = min(capacity, cut.length - start)
        yield number, cut.packing.pack_sparse(positions[inside] - start, values[inside], length)


def open_rows(vault: Vault, route: Route, blob: bytes, layout: RowLayout, part: int) -> csr_array:
    """Return [wants, width]: the other sites' sums in this part, and zeros elsewhere."""
    cut = _Cut.of(route, layout)
    _, expected = cut.select(np.arange(len(route.want_rows)), part)
    positions: list[IntArray] = [np.zeros(0, np.int64)]
    steps = positions.copy()
    if blob or expected:
        sealed = vault.read(blob)
        found = (list(sealed.blocks), sealed.header.length, sealed.header.packing)
        if found != (expected, cut.length, cut.packing):
            raise DamagedError("A neighbor sum is not the one that this site's route expects.")
        for number, block in vault.open_blocks(sealed):
            filled = np.flatnonzero(block != 0)
            positions.append(filled + number * cut.packing.capacity)
            steps.append(block[filled])
    places, columns = np.divmod(np.concatenate(positions), layout.width)
    if places.max(initial=-1) >= len(route.want_rows):
        raise DamagedError("A neighbor sum holds rows that this site is not owed.")
    values = np.concatenate(steps) * np.float64(layout.step)
    shape = (int(route.sizes[0]), layout.width)
    return csr_array((values, (route.want_rows[places], columns.astype(np.int32))), shape)
