"""A site's side of neighbor sums (Eq. 15 of GFL-SAR), each of which may take several exchanges."""

from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from client_app.federation import Federation, Totals
from fedcore.arrays import Arrays, FloatArray, IntArray, matrix_from_arrays, matrix_to_arrays
from fedcore.data.forms import GraphPart
from fedcore.messages import Term
from fedcore.releases import BOUNDS, Release
from fedcore.secure.routing import Route
from fedcore.secure.rows import RowLayout, count_parts, open_rows, seal_rows

Rows: TypeAlias = FloatArray | csr_array


class NeighborSums(Protocol):
    """Where a model's neighbor sums come from: the other sites, or what a run has saved."""

    def audit(self, added: FloatArray) -> None:
        """Take note of how many nodes of other sites were `added` to each own node."""

    async def sum(self, release: Release, terms: Rows, relay: Release | None = None) -> csr_array:
        """Return what other sites add to this one's nodes, given what this one adds to all.

        Both are [own and halo nodes, width]. With `relay`, the halo nodes' owners pass on their
        totals, so that those rows are filled too.
        """


class CrossEdges:
    """Neighbor sums with the other sites. `received` keeps them all, for the model."""

    def __init__(self, federation: Federation, data: GraphPart, part_bytes: int) -> None:
        self.federation = federation
        self.data = data
        self.part_bytes = part_bytes
        self.own = own = len(data.node_ids)
        source, target = data.edge_index
        self.degrees = np.bincount(source[(source < own) != (target < own)], minlength=own)
        self.routes: list[Route] = []
        self.received: list[csr_array] = []
        self._agreed: dict[Release, tuple[RowLayout, float]] = {}

    @cached_property
    def boundary(self) -> list[tuple[IntArray, bytes]]:
        """The halo nodes, then the own nodes next to them, each with their keyed pseudonyms."""
        names = np.concatenate([self.data.node_names, self.data.far_names])
        sides: list[tuple[IntArray, bytes]] = []
        for nodes in (np.arange(self.own, len(names)), np.flatnonzero(self.degrees[: self.own])):
            pseudonyms = self.federation.shared_vault.key.pseudonyms(names[nodes])
            order = np.argsort(pseudonyms)  # the order of the ids is not the coordinator's business
            sides.append((nodes[order], pseudonyms[order].tobytes()))
        return sides

    async def sum(self, release: Release, terms: Rows, relay: Release | None = None) -> csr_array:
        (halo, _), (own, _) = self.boundary
        if release not in self._agreed or not release.limit:
            self._agreed[release] = await self._agree(release, terms if relay else terms[halo])
        layout, own_limit = self._agreed[release]
        layout = layout._replace(width=terms.shape[1])
        received = await self._route(release, terms, halo, own, self.routes[0], layout, own_limit)
        if relay:
            totals, back = csr_array(terms) + received, self.routes[1]
            totals = await self._route(relay, totals, own, halo, back, layout, layout.limit)
            received += totals - csr_array(terms).multiply(np.diff(totals.indptr)[:, None] > 0)
        self.received.append(received)
        return received

    def audit(self, added: FloatArray) -> None:
        """Compare the halo nodes that the site lists for each own node with how many were `added`.

        An edge that only one side lists is a surplus at the other side and a shortfall at this one.
        So over all sites, the shortfall that remains is that of nodes which nobody owns.
        """
        surplus = np.rint(added[: self.own]).astype(np.int64) - self.degrees[: self.own]
        self.federation.counts = {
            "cross-site edges that only one side lists": int(surplus.clip(min=0).sum()),
            "edges to nodes that no site owns or lists an edge for": -int(surplus.sum()),
        }

    async def _agree(self, release: Release, sent: Rows) -> tuple[RowLayout, float]:
        """Sum the sites' largest terms. Whole, non-negative counts need far fewer bits."""
        if release.limit:
            own_limit = release.limit * self.degrees[self.own :].max(initial=0)
            fractions, negatives = True, release.signed
        else:
            values = csr_array(sent).data
            own_limit = np.abs(values).max(initial=0)
            fractions, negatives = bool(np.any(values % 1)), bool(np.any(values < 0))
        own_limit = float(np.ceil(own_limit))
        limit, *some = await self.federation.sum(
            BOUNDS, np.array([own_limit, fractions, negatives])
        )
        step = release.step if some[0] else 1
        return RowLayout(0, max(limit, 1), step, some[1] > 0, self.part_bytes), own_limit

    async def _route(
        self,
        release: Release,
        terms: Rows,
        gives: IntArray,
        wants: IntArray,
        route: Route,
        layout: RowLayout,
        own_limit: float,
    ) -> csr_array:
        vault, rows = self.federation.shared_vault, terms[gives]
        owed = csr_array((len(wants), layout.width), dtype=np.float32)
        for part in range(count_parts(route, layout)):

            def seal(part: int = part) -> dict[str, Term]:
                content = seal_rows(vault, route, rows, layout, own_limit, part)
                return {release.name: Term(content=content)}

            def read(totals: Totals, part: int = part) -> Arrays:
                opened = open_rows(vault, route, totals[release.name].content, layout, part)
                return matrix_to_arrays(opened.astype(np.float32))

            owed += matrix_from_arrays(await self.federation.once(release.name, seal, read))
        ends = np.array([wants, np.arange(len(wants))], np.int32)  # or the result's are 64-bit
        places = (np.ones(len(wants), np.float32), tuple(ends))
        return csr_array(places, shape=(terms.shape[0], len(wants))) @ owed
