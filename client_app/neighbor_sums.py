"""A site's side of a neighbor sum (Eq. 15 of GFL-SAR), which may take several exchanges."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array, issparse

from client_app.job import NeighborRows
from client_app.shelf import Shelf
from fedcore.arrays import FloatArray, IntArray, matrix_from_arrays, matrix_to_arrays
from fedcore.data.forms import GraphPart
from fedcore.secure.routing import Route, routes_from_arrays
from fedcore.secure.rows import RowLayout, count_parts, open_rows, seal_rows
from fedcore.secure.sums import Vault
from fedcore.settings import Settings


def boundary_rows(data: GraphPart) -> dict[str, IntArray]:
    """Return the nodes that a site adds to, and those whose sums it is owed."""
    own = len(data.node_ids)
    source, target = data.edge_index
    boundary = np.flatnonzero(np.bincount(target[source >= own], minlength=own))
    far = np.arange(own, own + len(data.far_names))
    return {"gives": far, "wants": boundary}


class Transit(BaseModel):
    """The neighbor sum that is under way."""

    width: int
    limit: float
    own_limit: float
    step: float
    signed: bool
    sparse: bool
    relay: bool


class NeighborSums:
    """Sends a job's rows part by part, and puts the parts that come back together."""

    def __init__(self, data: GraphPart, settings: Settings, shelf: Shelf, vault: Vault) -> None:
        boundary, _ = shelf.get("boundary")
        gives, wants = boundary["gives"], boundary["wants"]
        # Each of these is by whether the sum is a relay, which goes the other way.
        self.gives, self.wants = (gives, wants), (wants, gives)
        self.known_nodes = len(data.node_ids) + len(data.far_names)
        self.part_bytes = int(settings.part_megabytes * 1e6)
        self.shelf = shelf
        self.vault = vault

    @cached_property
    def routes(self) -> list[Route]:
        return routes_from_arrays(self.shelf.get("route")[0])

    def begin(self, rows: NeighborRows) -> tuple[Transit, bytes]:
        """Seal the first part, and shelve the rows if there are more."""
        values = rows.values[self.gives[rows.relay]]
        transit = Transit(width=values.shape[1], sparse=issparse(values), **rows._asdict())
        if self.parts(transit) > 1:
            self.shelf.put("rows-out", matrix_to_arrays(csr_array(values)))
        return transit, self._seal(values, transit, 0)

    def carry_on(self, transit: Transit, part: int, arrived: bytes) -> bytes:
        """Shelve the sum of the last part, and seal this one."""
        self.shelf.put_bytes(f"rows-in-{part - 1}", arrived)
        return self._seal(matrix_from_arrays(self.shelf.get("rows-out")[0]), transit, part)

    def finish(self, transit: Transit, arrived: bytes) -> FloatArray | csr_array:
        """Return the other sites' sums for all known nodes, given the sum of the last part."""
        last, layout = self.parts(transit) - 1, self._layout(transit)
        route, wants = self.routes[transit.relay], self.wants[transit.relay]
        owed = open_rows(self.vault, route, arrived, layout, last, transit.sparse)
        for part in range(last):
            sealed = self.shelf.get_bytes(f"rows-in-{part}")
            owed += open_rows(self.vault, route, sealed, layout, part, transit.sparse)
        count = len(wants)
        scatter = (np.ones(count, np.float32), (wants, np.arange(count)))
        return csr_array(scatter, shape=(self.known_nodes, count)) @ owed

    def parts(self, transit: Transit) -> int:
        return count_parts(self.routes[transit.relay], self._layout(transit))

    def _layout(self, transit: Transit) -> RowLayout:
        return RowLayout(
            transit.width, transit.limit, transit.step, transit.signed, self.part_bytes
        )

    def _seal(self, values: FloatArray | csr_array, transit: Transit, part: int) -> bytes:
        route, layout = self.routes[transit.relay], self._layout(transit)
        return seal_rows(self.vault, route, values, layout, transit.own_limit, part)
