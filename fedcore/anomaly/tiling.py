"""Lay a batch's node pairs out as a few dense tiles, so that no step loops over graphs.

A *block* is a set of nodes whose pairs are all computed. Up to `exact_nodes` nodes, a graph is
one block. A larger one is dealt at random into small blocks, whose unlinked pairs are a sample
of all its unlinked pairs, and its edges are listed one by one.

Blocks of like size are padded to one size and stacked. A *slot* is a place in such a stack.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from fedcore.anomaly.blocks import offsets, positions
from fedcore.arrays import IntArray

SAMPLED_BLOCK_NODES = 64


class Budget(NamedTuple):
    """What a tile costs on a kind of device, in pairs."""

    largest: int  # bounds the memory of the pair loss
    overhead: int  # this much padding is as dear as one more tile


BUDGETS = {"cpu": Budget(2**19, 2**13), "cuda": Budget(2**25, 2**22)}


class Tile(NamedTuple):
    """The pairs [blocks, rows, size] of the stack that takes up `slots`."""

    slots: slice
    size: int
    rows: slice
    linked: Tensor  # flat positions of the pairs where A + I is 1
    listed: Tensor  # the same in sampled blocks, where those pairs are left out


class Tiling(NamedTuple):
    """Which pairs of a batch are computed, and where."""

    tiles: list[Tile]
    slot_node: Tensor  # [slots]; padding points one past the last node
    node_slot: Tensor  # [nodes]
    scale: Tensor  # [graphs]: how many pairs each computed one stands for
    listed: Tensor  # [2, entries]: A + I of the sampled graphs


def tile_pairs(
    looped: csr_array, sizes: IntArray, exact_nodes: int, device: torch.device
) -> Tiling:
    """Plan the pair loss of graphs with these `sizes`, given the entries of their A + I."""
    nodes = looped.shape[0]
    node_graph = np.repeat(np.arange(len(sizes)), sizes)
    block, place, block_graph = _deal_blocks(sizes, exact_nodes)
    block_sizes = np.bincount(block)

    stacks = list(_stacks(block_sizes, BUDGETS[device.type]))
    stacked = np.concatenate(stacks)
    padded = np.concatenate([np.full(len(stack), block_sizes[stack[0]]) for stack in stacks])
    node_slot = offsets(padded)[np.argsort(stacked)][block] + place
    slot_node = np.full(padded.sum(), nodes)
    slot_node[node_slot] = np.arange(nodes)

    # Number all pairs of all stacks in a row, so that each tile is one range of numbers.
    row_start = offsets(np.repeat(padded, padded))
    by_slot = np.argsort(node_slot)
    entries = looped[by_slot]
    source, target = np.repeat(by_slot, np.diff(entries.indptr)), entries.indices
    pair = row_start[node_slot][source] + place[target]
    sampled = (sizes > exact_nodes)[node_graph][source]
    listed = np.stack([source[sampled], target[sampled]])
    inside = block[listed[0]] == block[listed[1]]
    linked, left_out = pair[~sampled], np.sort(pair[sampled][inside])

    tiles = []
    for slots, size, rows in _tile_shapes(stacks, block_sizes, BUDGETS[device.type]):
        first = row_start[slots.start + rows.start]
        last = row_start[slots.stop - size + rows.stop]
        within = (_between(pairs, first, last, device) for pairs in (linked, left_out))
        tiles.append(Tile(slots, size, rows, *within))

    def count(ends: IntArray) -> IntArray:
        return np.bincount(node_graph[ends], minlength=len(sizes))

    unlinked = sizes**2 - count(listed[0])
    computed = np.bincount(block_graph, block_sizes**2) - count(listed[0, inside])
    scale = (unlinked / np.maximum(computed, 1)).astype(np.float32)
    arrays = (slot_node, node_slot, scale, listed)
    return Tiling(tiles, *(torch.as_tensor(array, device=device) for array in arrays))


def _deal_blocks(sizes: IntArray, exact_nodes: int) -> tuple[IntArray, IntArray, IntArray]:
    """Return each node's block and its place there, and each block's graph."""
    rank, starts = positions(sizes), offsets(sizes)
    blocks = np.ones_like(sizes)
    for graph in np.flatnonzero(sizes > exact_nodes):
        # The deal depends on the size alone, so a graph's score is the same in any batch.
        size = sizes[graph]
        rank[starts[graph] : starts[graph + 1]] = np.random.default_rng(size).permutation(size)
        blocks[graph] = -(-size // SAMPLED_BLOCK_NODES)
    place, turn = np.divmod(rank, np.repeat(blocks, sizes))
    block = np.repeat(offsets(blocks)[:-1], sizes) + turn
    return block, place, np.repeat(np.arange(len(sizes)), blocks)


def _stacks(block_sizes: IntArray, budget: Budget) -> Iterator[IntArray]:
    """Group blocks, largest first, for as long as padding is cheaper than another tile."""
    order = np.argsort(-block_sizes, kind="stable")
    while len(order):
        padded = block_sizes[order[0]] ** 2
        fitting = order[: max(1, budget.largest // padded)]
        waste = np.cumsum(padded - block_sizes[fitting] ** 2)
        taken = np.searchsorted(waste, budget.overhead, side="right")
        yield order[:taken]
        order = order[taken:]


def _tile_shapes(
    stacks: list[IntArray], block_sizes: IntArray, budget: Budget
) -> Iterator[tuple[slice, int, slice]]:
    """Yield one tile for each stack, or bands of rows for a single block that is too large."""
    start = 0
    for stack in stacks:
        size = int(block_sizes[stack[0]])
        slots = slice(start, start + len(stack) * size)
        band = max(1, budget.largest // size)
        for row in range(0, size, band):
            yield slots, size, slice(row, min(row + band, size))
        start = slots.stop


def _between(pairs: IntArray, first: int, last: int, device: torch.device) -> Tensor:
    start, stop = np.searchsorted(pairs, [first, last])
    return torch.as_tensor(pairs[start:stop] - first, device=device)
