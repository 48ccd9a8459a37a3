"""Check that the sites' parts fit together as one graph. Nodes are known by number alone."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedcore.data.problems import counted, listed
from fedcore.errors import DataError

_SITE_COLUMNS = (
    "If ids are unique only within a site, every site adds 'source_site' and 'target_site' to its "
    "edges."
)


class Part(NamedTuple):
    """Numbers for the distinct nodes that a site takes for other sites', and for its own."""

    far: NDArray[np.uint64]
    own: NDArray[np.uint64]


def require_one_owner(parts: Mapping[str, Part]) -> None:
    """Refuse nodes that two sites own. A site without far ends may number its nodes freely."""
    owned = {site: part.own for site, part in parts.items() if len(part.far)}
    nodes = np.sort(np.concatenate([np.empty(0, np.uint64), *owned.values()]))
    if len(twice := np.unique(nodes[1:][nodes[1:] == nodes[:-1]])):
        sites = sorted(site for site, own in owned.items() if np.isin(own, twice).any())
        raise DataError(
            f"More than one site lists the same {counted(len(twice), 'node')} as its own: "
            f"{listed(sites)}. List each node in nodes.csv at one site only. {_SITE_COLUMNS}"
        )


def require_a_shared_edge(parts: Mapping[str, Part]) -> None:
    """Refuse sites that have edges to others, of which not one leads to a node of another."""
    far = {site: part.far for site, part in parts.items() if len(part.far)}
    if len(far) < 2:
        return
    ends = np.unique(np.concatenate(list(far.values())))
    if not np.isin(ends, np.concatenate([part.own for part in parts.values()])).any():
        raise DataError(
            f"No cross-site edge is confirmed: {listed(sorted(far))} have edges to "
            f"{counted(len(ends), 'node')} elsewhere, and no site owns any of them. Write ids, and "
            f"names of sites, the same way everywhere. {_SITE_COLUMNS} If these sites share no "
            "edge, set neighbors=none."
        )
