"""The coordinator's side of neighbor sums: who sends which row where. It holds no key.

Every site can decrypt, and the coordinator cannot mask a slot. So each destination has a list of
its own, of the rows that it is owed, and senders put their terms at those rows' places in it.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from fedcore.arrays import Arrays, IntArray, under
from fedcore.errors import RunError
from fedcore.secure.errors import DamagedError
from fedcore.secure.sums import RunningSum
from fedcore.secure.wire import split_frames


class Claim(NamedTuple):
    """The pseudonyms of the nodes that a site adds to, and of those whose sums it is owed."""

    gives: NDArray[np.uint64]
    wants: NDArray[np.uint64]


class Route(NamedTuple):
    """One site's part of the plan. Rows are positions in that site's own claim."""

    # For destination d, and i from starts[d] to starts[d + 1]: row give_rows[i] goes to places[i].
    starts: IntArray
    give_rows: IntArray
    places: IntArray  # ascending for each destination
    want_rows: IntArray  # the row at each place of this site's list
    # The lengths of this site's `wants`, of the longest list, and of all lists together.
    sizes: IntArray


def routes_to_arrays(routes: list[Route]) -> Arrays:
    """Name the arrays of a site's routes, so that they can be sent and stored as one file."""
    return {
        f"{number}.{name}": np.ascontiguousarray(array)
        for number, route in enumerate(routes)
        for name, array in route._asdict().items()
    }


def routes_from_arrays(arrays: Arrays) -> list[Route]:
    count = len(arrays) // len(Route._fields)
    return [Route(**under(f"{number}.", arrays)) for number in range(count)]


def plan_routes(claims: Mapping[str, Claim]) -> dict[str, Route]:
    """Match what sites give with what other sites want. The plan serves rows of any width.

    Destinations are numbered in the order of `claims`, which must be that of `RoutedSum`.
    """
    return _plan(list(claims), *_index_claims(list(claims.values())))


def plan_relays(claims: Mapping[str, Claim]) -> dict[str, Route]:
    """Plan the way back: a site that wanted a row passes it on to the sites that added to it.

    Only one site relays each row, the first by name, so it may use the whole range of the sum.
    """
    sites = sorted(claims)
    givers, wanted = _index_claims([Claim(claims[s].wants, claims[s].gives) for s in sites])
    first = np.zeros(givers.nnz + 1, bool)
    first[givers.indptr] = True
    givers.data *= first[:-1]
    givers.eliminate_zeros()
    order = [sites.index(site) for site in claims]
    return _plan(list(claims), givers[:, order], [wanted[number] for number in order])


def _plan(sites: list[str], givers: csr_array, wanted: list[IntArray]) -> dict[str, Route]:
    giver_bits = _pack_givers(givers)
    want_rows = [_order_list(giver_bits, nodes, own) for own, nodes in enumerate(wanted)]
    lengths = [len(rows) for rows in want_rows]
    # [place, sender] for each destination. By column, it is what each sender needs to know.
    lists = [givers[nodes[rows]].tocsc() for nodes, rows in zip(wanted, want_rows, strict=True)]

    routes = {}
    for sender, site in enumerate(sites):
        spans = [slice(*table.indptr[sender : sender + 2]) for table in lists]
        spans[sender] = slice(0, 0)  # a site keeps its own terms
        columns = list(zip(lists, spans, strict=True))
        routes[site] = Route(
            starts=np.cumsum([0, *(span.stop - span.start for span in spans)]),
            give_rows=np.concatenate([table.data[span] for table, span in columns]) - 1,
            places=np.concatenate([table.indices[span] for table, span in columns], dtype=np.int32),
            want_rows=want_rows[sender],
            sizes=np.array([len(wanted[sender]), max(lengths), sum(lengths)]),
        )
    return routes


def _index_claims(claims: list[Claim]) -> tuple[csr_array, list[IntArray]]:
    """Number the nodes. Return [node, site] -> 1 + the row in its `gives`, and each `wants`."""
    arrays = [claim.gives for claim in claims] + [claim.wants for claim in claims]
    pseudonyms, nodes = np.unique(np.concatenate(arrays), return_inverse=True)
    ends = np.cumsum([len(array) for array in arrays[:-1]])
    pieces: list[IntArray] = list(np.split(nodes.astype(np.int32), ends))
    given, wanted = pieces[: len(claims)], pieces[len(claims) :]
    rows = np.concatenate([np.arange(1, len(own) + 1, dtype=np.int32) for own in given])
    sites = np.repeat(np.arange(len(claims), dtype=np.int32), [len(own) for own in given])
    givers = csr_array((rows, (np.concatenate(given), sites)), (len(pseudonyms), len(claims)))
    if givers.nnz != len(rows):
        raise RunError("A site claims to add to the same node twice.")
    return givers, wanted


def _pack_givers(givers: csr_array) -> NDArray[np.uint8]:
    """Return [node, bytes], with one bit for each site that adds to the node."""
    nodes, sites = givers.tocoo().coords
    bits = np.zeros((givers.shape[0], -(-givers.shape[1] // 8)), np.uint8)
    np.add.at(bits, (nodes, sites // 8), (128 >> sites % 8).astype(np.uint8))
    return bits


def _order_list(giver_bits: NDArray[np.uint8], nodes: IntArray, own: int) -> IntArray:
    """Return the wanted rows that another site adds to, with like sets of senders side by side.

    A site sends each ciphertext in which it has a row. In Gray-code order, consecutive sets
    differ by few sites, so a ciphertext has few senders.
    """
    senders = np.unpackbits(giver_bits[nodes], axis=1)
    senders[:, own] = 0
    gray_rank = np.packbits(np.bitwise_xor.accumulate(senders, axis=1), axis=1)
    # Ties go by pseudonym: the order of a site's own rows is not for the senders to see.
    order = np.lexsort((nodes, *gray_rank.T[::-1]))
    return order[gray_rank[order].any(axis=1)].astype(np.int32)


class RoutedSum:
    """One part of a neighbor sum: a running sum for each destination."""

    def __init__(self, fingerprint: str, sites: Iterable[str]) -> None:
        self._sums = {site: RunningSum(fingerprint) for site in sites}
        self._missing = set(self._sums)

    def add(self, site: str, blob: bytes) -> None:
        """Add a site's terms for all destinations, or raise and leave every sum as it was."""
        if site not in self._missing:
            raise DamagedError(f"Site {site} is not in this neighbor sum, or has added to it.")
        sums = list(self._sums.values())
        frames = split_frames(blob, len(sums))
        terms = {number: sums[number].check(frame) for number, frame in frames.items()}
        for number, term in terms.items():
            sums[number].include(term)
        self._missing.remove(site)

    def total_for(self, site: str) -> bytes:
        """Return what `site` is owed, which is empty if this part holds none of its rows."""
        # Two totals over different senders would differ by one site's own terms.
        if self._missing:
            missing = ", ".join(sorted(self._missing))
            raise RunError(f"A neighbor sum needs every site, and lacks {missing}.")
        return self._sums[site].total() if self._sums[site].terms else b""
