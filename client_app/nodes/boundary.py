"""What both kinds of neighbor sum need: a limit that cannot be passed, and an audit of edges."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from client_app.job import Addend
from fedcore.arrays import FloatArray
from fedcore.errors import RunError

LARGEST_BOUND = 2.0**31


def bound_addend(whole_numbers: ArrayLike) -> Addend:
    """Sum counts, or each site's largest term: no neighbor sum is larger than the sum of those."""
    return Addend(np.array(whole_numbers, np.float64), limit=LARGEST_BOUND, step=1)


def owed(total: FloatArray | None) -> FloatArray:
    """Return a sum that the last step must have brought."""
    if total is None:
        raise RunError("A sum that this site added to did not arrive.")
    return total


def audit_edges(adjacency: csr_array, added: FloatArray) -> dict[str, int]:
    """Compare the far ends that the site lists for each own node with how many were `added`.

    An edge that only one side lists is a surplus at the other side and a shortfall at this one.
    So over all sites, the shortfall that remains is that of far ends which nobody owns.
    """
    own = len(added)
    surplus = np.rint(added).astype(np.int64) - np.diff(adjacency[:own, own:].indptr)
    return {
        "cross-site edges that only one side lists": int(surplus.clip(min=0).sum()),
        "edges to far ends that no site owns or lists an edge for": -int(surplus.sum()),
    }
