"""What all readers share in building the internal forms: simple graphs, and default splits."""

import hashlib

import numpy as np

from fedcore.arrays import BoolArray, IntArray, TextArray
from fedcore.data.forms import Label, Split
from fedcore.data.problems import Findings, counted
from fedcore.measures import FEWEST_EXAMPLES

HELD_OUT = 0.2
# Graphs labelled normal are taken for verdicts while they are fewer than this share.
MOST_VERDICTS = 0.2


def simple_edges(ends: IntArray, nodes: int, file: str, findings: Findings) -> IntArray:
    """Return the simple undirected graph of `ends` [2, listed], and say what that changed."""
    # An edge is one number, and the work is in place: on millions, fresh memory is the main cost.
    bits = nodes.bit_length()
    pairs = ends.min(axis=0).astype(np.int64, copy=False)
    pairs <<= bits
    pairs |= ends.max(axis=0)
    is_loop = ends[0] == ends[1]
    pairs[is_loop] = -1
    pairs.sort()
    kept = pairs >= 0
    kept[1:] &= pairs[1:] != pairs[:-1]
    count, loops = int(np.count_nonzero(kept)), int(np.count_nonzero(is_loop))
    if loops:
        findings.notice(f"{file}: ignored {counted(loops, 'self loop')}.")
    if repeats := ends.shape[1] - loops - count:
        findings.notice(
            f"{file}: merged {counted(repeats, 'row')} that repeat an edge, in either direction."
        )
    edge_index = np.empty((2, 2 * count), np.int64)
    source, target = edge_index
    there, back = source[:count], source[count:]
    there[:] = pairs[kept]
    np.bitwise_and(there, (1 << bits) - 1, out=back)
    back <<= bits
    back |= np.right_shift(there, bits, out=target[:count])
    source.sort()
    np.bitwise_and(source, (1 << bits) - 1, out=target)
    source >>= bits
    return edge_index


def default_node_split(ids: TextArray, classes: IntArray, findings: Findings) -> IntArray:
    """Deal labelled nodes to train and val."""
    labelled = classes >= 0
    split = np.where(labelled, Split.TRAIN, Split.NONE)
    split[labelled] = np.where(_hold_out(ids[labelled], classes[labelled]), Split.VAL, Split.TRAIN)
    if labelled.any():
        findings.notice(
            f"No split is given, so {HELD_OUT:.0%} of each class validate, chosen by a hash of "
            "the id, and the other labelled nodes train. No node is kept for a test."
        )
    return split


def default_graph_split(ids: TextArray, labels: IntArray, findings: Findings) -> IntArray:
    """Train on the labelled graphs but for a test, and on the others unless many are known normal.

    A few verdicts on alerts are no sample of what is normal, and must not be all that trains.
    """
    normal, anomalous = labels == Label.NORMAL, labels == Label.ANOMALY
    labelled = normal | anomalous
    trains = labelled | (normal.sum() < MOST_VERDICTS * (~anomalous).sum())
    if anomalous.any():
        # Taking out only alerts that proved normal would lower the threshold, so all take a turn.
        dealt = trains.copy() if normal.any() else anomalous
        trains[dealt] = ~_hold_out(ids[dealt], anomalous[dealt].astype(np.int64), FEWEST_EXAMPLES)
        trains |= normal & ~trains[~anomalous].any()  # a lone normal graph must train
        findings.notice(
            f"No split is given, so about {HELD_OUT:.0%} of the graphs of each class, chosen by "
            "a hash of the id, are kept for a test. The others train."
        )
    if labelled.any() and (assumed := int(np.count_nonzero(trains & ~labelled))):
        findings.notice(f"{counted(assumed, 'graph')} without a label: trained on as normal.")
    if unknown := int(np.count_nonzero(~labelled & ~trains)):
        findings.notice(f"{counted(unknown, 'graph')} without a label: scored, not trained on.")
    return np.where(trains, Split.TRAIN, Split.TEST)


def _hold_out(ids: TextArray, classes: IntArray, enough: int = 0) -> BoolArray:
    """Choose in each class the share `HELD_OUT` whose ids have the lowest hashes.

    A hash also rounds that share up or down, so that a class which is rare at every site is
    still held out at some. Where no class is common, a class's only member stays. Where `enough`
    are asked for, a class gives that many if it keeps as many, and else at least one.
    """
    digests = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in ids)
    hashes = np.fromiter(digests, "S8", len(ids)).view("<u8")
    order = np.argsort(hashes)
    order = order[np.argsort(classes[order], kind="stable")]
    start = np.searchsorted(classes[order], classes[order])
    size = np.searchsorted(classes[order], classes[order], side="right") - start
    held = np.empty(len(ids), dtype=bool)
    can_spare = (size > 1) | (HELD_OUT * size.max(initial=0) >= 1)
    rounding = can_spare * (hashes[order][start] % 1000) / 1000
    least = np.where(size >= 2 * enough, enough, 1)
    count = np.maximum(np.floor(HELD_OUT * size + rounding), least)
    held[order] = np.arange(len(ids)) - start < count
    return held
