"""What all readers share in building the internal forms: simple graphs, and default splits."""

import hashlib

import numpy as np

from fedcore.arrays import BoolArray, IntArray, TextArray
from fedcore.data.forms import Label, Split
from fedcore.data.partition import simple_adjacency
from fedcore.data.problems import Findings, counted

HELD_OUT = 0.2


def simple_edges(ends: IntArray, nodes: int, file: str, findings: Findings) -> IntArray:
    """Return the simple undirected graph of `ends` [2, listed], and say what that changed."""
    adjacency = simple_adjacency(ends, nodes)
    adjacency.sort_indices()
    if loops := int(np.count_nonzero(ends[0] == ends[1])):
        findings.notice(f"{file}: ignored {counted(loops, 'self loop')}.")
    if repeats := ends.shape[1] - loops - adjacency.nnz // 2:
        findings.notice(
            f"{file}: merged {counted(repeats, 'row')} that repeat an edge, in either direction."
        )
    return np.stack(adjacency.tocoo().coords, dtype=np.int64)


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
    """Train on the normal graphs, or on the unlabelled ones if none is known to be normal."""
    normal, anomalous = labels == Label.NORMAL, labels == Label.ANOMALY
    trains = normal.copy() if normal.any() else ~anomalous
    if normal.any() and anomalous.any():
        trains[normal] = ~_hold_out(ids[normal], labels[normal])
        findings.notice(
            f"No split is given, so the anomalies and {HELD_OUT:.0%} of the normal graphs, chosen "
            "by a hash of the id, are kept for a test. The other normal graphs train."
        )
    if unknown := int(np.count_nonzero(~normal & ~anomalous & ~trains)):
        findings.notice(f"{counted(unknown, 'graph')} without a label: scored, not trained on.")
    return np.where(trains, Split.TRAIN, Split.TEST)


def _hold_out(ids: TextArray, classes: IntArray) -> BoolArray:
    """Choose in each class the share `HELD_OUT` whose ids have the lowest hashes.

    A hash also rounds that share up or down, so that a class which is rare at every site is
    still held out at some. Where no class is common, a class's only member stays.
    """
    digests = b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in ids)
    hashes = np.frombuffer(digests, dtype="<u8")
    order = np.lexsort((hashes, classes))
    start = np.searchsorted(classes[order], classes[order])
    size = np.searchsorted(classes[order], classes[order], side="right") - start
    held = np.empty(len(ids), dtype=bool)
    can_spare = (size > 1) | (HELD_OUT * size.max(initial=0) >= 1)
    rounding = can_spare * (hashes[order][start] % 1000) / 1000
    held[order] = np.arange(len(ids)) - start < np.floor(HELD_OUT * size + rounding)
    return held
