"""Deal one graph out to simulated sites, as FedGCN and GFL-SAR do."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Categories, Features, GraphPart, Split
from fedcore.errors import SettingsError
from fedcore.seeds import derive_seed

SPLIT_SHARES = {Split.TRAIN: 0.2, Split.VAL: 0.3, Split.TEST: 0.5}
SMALLEST_SITE = 10
# With many sites and a small beta no draw gives every site enough, so small ones are topped up.
MOST_DRAWS = 20


@dataclass(frozen=True)
class WholeGraph:
    """A labelled graph before it is dealt out. No site's code is ever handed one."""

    adjacency: csr_array  # [nodes, nodes]: symmetric, without self loops
    labels: IntArray  # [nodes]: 0, 1, ...
    indicators: csr_array | None = None
    numeric: FloatArray | None = None  # [nodes, columns]


def simple_adjacency(edge_index: IntArray, nodes: int) -> csr_array:
    """Return the undirected graph of these edges, without self loops or repeats."""
    source, target = edge_index[:, edge_index[0] != edge_index[1]]
    listed = csr_array((np.ones(len(source), bool), (source, target)), shape=(nodes, nodes))
    return listed + listed.T


def dirichlet_partition(labels: IntArray, sites: int, beta: float, seed: int) -> IntArray:
    """Return each node's site. Each class is cut by shares drawn from Dirichlet(beta)."""
    if sites > len(labels):
        raise SettingsError(f"{len(labels)} nodes cannot be dealt out to {sites} sites.")
    rng = np.random.default_rng(derive_seed(seed, "partition"))
    smallest = min(SMALLEST_SITE, len(labels) // sites)
    for _ in range(MOST_DRAWS):
        owner = _draw_owners(labels, sites, beta, rng)
        sizes = np.bincount(owner, minlength=sites)
        if sizes.min() >= smallest:
            break
    while sizes.min() < smallest:
        donor, receiver = sizes.argmax(), sizes.argmin()
        owner[rng.choice(np.flatnonzero(owner == donor))] = receiver
        sizes[donor] -= 1
        sizes[receiver] += 1
    return owner


def random_split(nodes: int, seed: int) -> IntArray:
    """Return each node's `Split`. It does not depend on the number of sites."""
    rank = np.random.default_rng(derive_seed(seed, "split")).permutation(nodes)
    borders = np.cumsum(list(SPLIT_SHARES.values()))[:-1] * nodes
    return np.array(list(SPLIT_SHARES), np.int8)[np.searchsorted(borders, rank, side="right")]


def cut_out(graph: WholeGraph, own: IntArray, split: IntArray) -> GraphPart:
    """Return what the site with the nodes `own` holds: those, and the edges that touch them."""
    touching = graph.adjacency[own].tocoo()
    local = np.full(len(graph.labels), -1)
    local[touching.col] = 0
    local[own] = -1
    far = np.flatnonzero(local == 0)
    local[np.concatenate([own, far])] = np.arange(len(own) + len(far))
    known = simple_adjacency(np.stack([touching.row, local[touching.col]]), len(own) + len(far))
    known.sort_indices()

    columns = np.empty((0, len(own))) if graph.numeric is None else graph.numeric[own].T
    present, codes = np.unique(graph.labels[own], return_inverse=True)
    ids = own.astype(str).astype(object)
    return GraphPart(
        node_ids=ids,
        node_names=ids,
        far_names=far.astype(str).astype(object),
        edge_index=np.stack(known.tocoo().coords).astype(np.int64),
        features=Features(
            nodes=len(own),
            numeric={f"x{number}": column for number, column in enumerate(columns)},
            indicators=None if graph.indicators is None else graph.indicators[own],
        ),
        split=split[own],
        labels=Categories(codes, present.astype(str).astype(object)),
    )


def deal(graph: WholeGraph, index: int, sites: int, beta: float, seed: int) -> GraphPart:
    """Return the part of site `index`, under the Dirichlet partition and the 20/30/50 split."""
    owner = dirichlet_partition(graph.labels, sites, beta, seed)
    return cut_out(graph, np.flatnonzero(owner == index), random_split(len(owner), seed))


def _draw_owners(labels: IntArray, sites: int, beta: float, rng: np.random.Generator) -> IntArray:
    owner = np.empty(len(labels), np.int64)
    sizes = np.zeros(sites, np.int64)
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        # A site that already holds its even share gets no more.
        hungry = np.flatnonzero(sizes < len(labels) / sites)
        shares = rng.dirichlet(np.full(len(hungry), beta))
        cuts = (np.cumsum(shares)[:-1] * len(members)).astype(int)
        owner[members] = hungry[np.searchsorted(cuts, np.arange(len(members)), side="right")]
        sizes += np.bincount(owner[members], minlength=sites)
    return owner
