"""What a site's own edges say of each of its nodes, as columns that an analyst can read.

They are computed once, hold no label, and stay in the site's units. Times enter only as
differences, so that next week's rows look like this week's.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Edges

Column = tuple[str, FloatArray]
# Triangles through a node with more partners than this are not counted: they cost its square.
HUB = 256
ROWS_AT_ONCE = 2**14


class Side:
    """The edges at one end of which lies an own node, sorted by that node and then by time."""

    def __init__(self, index: IntArray, time: FloatArray | None, own: int) -> None:
        rows = np.flatnonzero(index[0] < own)
        if time is not None:
            rows = rows[np.argsort(time[rows], kind="stable")]
        self.rows = rows[np.argsort(index[0, rows], kind="stable")]
        self.node, self.partner = index[:, self.rows]
        self.counts = np.bincount(self.node, minlength=own)

    def reduce(self, how: np.ufunc, values: FloatArray) -> FloatArray:
        """Combine each node's `values` [edges]. A node without edges gets a blank."""
        found, present = np.full(len(self.counts), np.nan), self.counts > 0
        found[present] = how.reduceat(values, (np.cumsum(self.counts) - self.counts)[present])
        return found

    def total(self, values: FloatArray) -> FloatArray:
        return np.bincount(self.node, np.nan_to_num(values), len(self.counts)).astype(float)

    def mean(self, values: FloatArray) -> FloatArray:
        return _ratio(self.total(values), self.total(np.isfinite(values)))

    def deviation(self, values: FloatArray) -> FloatArray:
        values = values - self.reduce(np.fmin, values)[self.node]  # equal ones give exactly 0
        return np.sqrt(self.mean(np.square(values - self.mean(values)[self.node])))

    def gaps(self, time: FloatArray, edges: int = 1) -> FloatArray:
        """Return for each edge the time since the node's edge that lies so many `edges` back."""
        gaps = np.full(len(time), np.nan)
        same = self.node[edges:] == self.node[:-edges]
        gaps[edges:] = np.where(same, time[edges:] - time[:-edges], np.nan)
        return gaps


def edge_summaries(
    edges: Edges, numbers: Mapping[str, FloatArray], own: int, known: int
) -> dict[str, FloatArray]:
    """Return named columns [own nodes]. `edges` run both ways if they are not `directed`.

    `numbers` are the edges' numeric columns, and `known` counts own and halo nodes.
    """
    source, target = edges.index
    ones = np.ones(np.count_nonzero(apart := source != target), np.float32)
    pairs = csr_array((ones, (source[apart], target[apart])), shape=(known, known))
    sides = [("outgoing " if edges.directed else "", Side(edges.index, edges.time, own), pairs)]
    if edges.directed:
        sides.append(("incoming ", Side(edges.index[::-1], edges.time, own), pairs.T.tocsr()))
    columns: dict[str, FloatArray] = {}
    for way, side, matrix in sides:
        columns.update(_partners(way, side, matrix))
        for name, values in numbers.items():
            columns.update(_amounts(f"{way}{name}", side, values[side.rows]))
        if edges.time is not None:
            columns.update(_timing(way, side, edges.time[side.rows]))
    columns.update(_cycles(pairs, own, edges.directed))
    if edges.directed:
        columns.update(_flow(sides[0][1], sides[1][1], edges.time, numbers))
    return columns


def category_shares(edges: Edges, discrete: csr_array, own: int) -> list[csr_array]:
    """Return the mean of `discrete` [edges, columns] over each node's edges out, and then in."""
    shares = []
    for node in edges.index[: 1 + edges.directed]:
        rows = np.flatnonzero(node < own)
        weights = (1 / np.bincount(node[rows])[node[rows]]).astype(np.float32)
        places = tuple(np.array([node[rows], rows], np.int32))
        shares.append(csr_array((weights, places), shape=(own, len(node))) @ discrete)
    return shares


def _partners(way: str, side: Side, pairs: csr_array) -> Iterator[Column]:
    """`pairs` counts the edges from each node to each partner."""
    own = len(side.counts)
    partners = np.diff(pairs.indptr)[:own].astype(float)
    yield f"{way}edges", side.counts.astype(float)
    yield f"{way}partners", partners
    yield f"most {way}edges with one partner", pairs[:own].max(axis=1).toarray().astype(float)
    # A fan: how many others deal with the same partner, as far as the site can see.
    others = np.maximum(np.bincount(pairs.indices, minlength=pairs.shape[0]) - 1.0, 0)[side.partner]
    yield f"most others who share one {way}partner", side.reduce(np.fmax, others)
    yield f"fewest others who share one {way}partner", side.reduce(np.fmin, others)
    yield f"mean others who share one {way}partner", side.mean(others)


def _amounts(name: str, side: Side, values: FloatArray) -> Iterator[Column]:
    yield f"total {name}", side.total(values)
    yield f"mean {name}", side.mean(values)
    yield f"deviation of {name}", side.deviation(values)
    yield f"smallest {name}", side.reduce(np.fmin, values)
    yield f"largest {name}", side.reduce(np.fmax, values)


def _timing(way: str, side: Side, time: FloatArray) -> Iterator[Column]:
    gaps = side.gaps(time)
    span = side.reduce(np.fmax, time) - side.reduce(np.fmin, time)
    yield f"time from first to last {way}edge", span
    yield f"deviation of the time of {way}edges", side.deviation(time)
    yield f"shortest time between {way}edges", side.reduce(np.fmin, gaps)
    yield f"longest time between {way}edges", side.reduce(np.fmax, gaps)
    yield f"shortest time for three {way}edges", side.reduce(np.fmin, side.gaps(time, 2))


def _cycles(pairs: csr_array, own: int, directed: bool) -> Iterator[Column]:
    """Count the cycles of two and three edges that the site can see whole."""
    linked = (pairs > 0).astype(np.float32)
    back = linked.T.tocsr()
    if directed:
        yield "partners in both directions", linked[:own].multiply(back[:own]).sum(axis=1)
    onward = linked.multiply(np.diff(linked.indptr)[:, None] <= HUB).tocsr()
    onward.eliminate_zeros()
    blocks = (slice(start, min(start + ROWS_AT_ONCE, own)) for start in range(0, own, ROWS_AT_ONCE))
    closed = [(linked[rows] @ onward).multiply(back[rows]).sum(axis=1) for rows in blocks]
    cycles = np.concatenate(closed) / (1 if directed else 2)
    yield "cycles of three edges", cycles
    if not directed:
        partners = np.diff(linked.indptr)[:own].astype(float)
        yield "share of partners linked in pairs", _ratio(2 * cycles, partners * (partners - 1))


def _flow(
    out: Side, into: Side, time: FloatArray | None, numbers: Mapping[str, FloatArray]
) -> Iterator[Column]:
    """Compare what leaves a node with what came in: a mule passes on the same sum, and soon."""
    yield "outgoing share of edges", _ratio(out.counts, out.counts + into.counts)
    for name, values in numbers.items():
        sent, received = (side.total(np.abs(values[side.rows])) for side in (out, into))
        yield f"outgoing share of {name}", _ratio(sent, sent + received)
    if time is None:
        return
    before = _latest_before(out, into, time)
    delay = np.where(before < 0, np.nan, time[out.rows] - time[before])
    yield "shortest time from an incoming to an outgoing edge", out.reduce(np.fmin, delay)
    yield "mean time from an incoming to an outgoing edge", out.mean(delay)
    for name, values in numbers.items():
        sent, received = values[out.rows], np.where(before < 0, np.nan, values[before])
        change = _ratio(np.abs(sent - received), np.abs(sent) + np.abs(received))
        passed = np.where(change < 0.05, sent, 0)
        yield f"least relative change in {name} passed on", out.reduce(np.fmin, change)
        yield f"largest {name} passed on nearly whole", out.reduce(np.fmax, passed)


def _latest_before(out: Side, into: Side, time: FloatArray) -> IntArray:
    """Return for each outgoing edge the row of the last incoming one at its node, or -1."""
    moments, rank = np.unique(time, return_inverse=True)
    arrivals, departures = (side.node * len(moments) + rank[side.rows] for side in (into, out))
    latest = np.searchsorted(arrivals, departures, side="right") - 1
    return np.where(
        np.append(into.node, -1)[latest] == out.node, np.append(into.rows, -1)[latest], -1
    )


def _ratio(above: np.ndarray, below: np.ndarray) -> FloatArray:
    return above / np.where(below > 0, below, np.nan)
