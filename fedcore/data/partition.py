"""Deal one graph out to simulated sites, as FedGCN and GFL-SAR do."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from fedcore.arrays import IntArray
from fedcore.data.forms import Categories, Edges, Features, GraphPart, Split
from fedcore.errors import SettingsError
from fedcore.seeds import derive_seed

# The shares of train, val and test: as in GFL-SAR, and for graphs with a rare class.
Shares = tuple[float, float, float]
PAPER_SHARES, ALERT_SHARES = (0.2, 0.3, 0.5), (0.4, 0.2, 0.4)
SMALLEST_SITE = 10
# With many sites and a small beta no draw gives every site enough, so small ones are topped up.
MOST_DRAWS = 20


@dataclass(frozen=True)
class WholeGraph:
    """A labelled graph before it is dealt out. No site's code is ever handed one."""

    adjacency: csr_array  # [nodes, nodes]: symmetric, without self loops
    labels: IntArray  # [nodes]: 0, 1, ...
    indicators: csr_array | None = None
    columns: Features | None = None
    edges: Edges | None = None
    classes: tuple[str, ...] = ()  # the labels' names, if they are not their numbers
    shares: Shares = PAPER_SHARES


def simple_adjacency(edge_index: IntArray, nodes: int) -> csr_array:
    """Return the undirected graph of these edges, without self loops or repeats."""
    source, target = edge_index[:, edge_index[0] != edge_index[1]]
    listed = csr_array((np.ones(len(source), bool), (source, target)), shape=(nodes, nodes))
    return listed + listed.T


def dirichlet_partition(labels: IntArray, sites: int, beta: float, seed: int) -> IntArray:
    """Return each node's site. Each class is cut by shares drawn from Dirichlet(beta)."""
    _require_nodes(len(labels), sites)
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


def community_partition(adjacency: csr_array, sites: int, seed: int) -> IntArray:
    """Return each node's site: parts of equal size with few edges between, by spectral cuts."""
    nodes = adjacency.shape[0]
    _require_nodes(nodes, sites)
    rng = np.random.default_rng(derive_seed(seed, "partition"))

    def cut(members: IntArray, parts: int) -> list[IntArray]:
        if parts == 1:
            return [members]
        order = members[_spectral_order(adjacency[members][:, members], rng)]
        first, second = np.split(order, [len(members) * (parts // 2) // parts])
        return cut(first, parts // 2) + cut(second, parts - parts // 2)

    owner = np.empty(nodes, np.int64)
    for site, members in enumerate(cut(np.arange(nodes), sites)):
        owner[members] = site
    return owner


def random_split(nodes: int, seed: int, shares: Shares = PAPER_SHARES) -> IntArray:
    """Return each node's `Split`. It does not depend on the number of sites."""
    rank = np.random.default_rng(derive_seed(seed, "split")).permutation(nodes)
    splits = np.array([Split.TRAIN, Split.VAL, Split.TEST], np.int8)
    return splits[np.searchsorted(np.cumsum(shares)[:-1] * nodes, rank, side="right")]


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

    edges = graph.edges
    if edges:
        edges = edges.take(np.flatnonzero(np.isin(edges.index, own).any(axis=0)))
        edges = replace(edges, index=local[edges.index]).sorted()
    columns = graph.columns or Features(len(graph.labels))
    present, codes = np.unique(graph.labels[own], return_inverse=True)
    names = np.array(graph.classes)[present] if graph.classes else present.astype(str)
    ids = own.astype(str).astype(object)
    return GraphPart(
        node_ids=ids,
        node_names=ids,
        far_names=far.astype(str).astype(object),
        edge_index=np.stack(known.tocoo().coords).astype(np.int64),
        features=replace(columns, indicators=graph.indicators).take(own),
        split=split[own],
        labels=Categories(codes, names.astype(object)),
        edges=edges,
    )


def deal(
    graph: WholeGraph, index: int, sites: int, beta: float, seed: int, partition: str = "dirichlet"
) -> GraphPart:
    """Return the part of site `index`, under the graph's own shares of train, val and test."""
    if partition == "community":
        owner = community_partition(graph.adjacency, sites, seed)
    else:
        owner = dirichlet_partition(graph.labels, sites, beta, seed)
    split = random_split(len(owner), seed, graph.shares)
    return cut_out(graph, np.flatnonzero(owner == index), split)


def numbered_columns(values: np.ndarray) -> Features:
    """Return the columns of `values` [nodes, columns] under the names x0, x1, ..."""
    return Features(len(values), {f"x{number}": column for number, column in enumerate(values.T)})


def _require_nodes(nodes: int, sites: int) -> None:
    if sites > nodes:
        raise SettingsError(f"{nodes} nodes cannot be dealt out to {sites} sites.")


def _spectral_order(adjacency: csr_array, rng: np.random.Generator) -> IntArray:
    """Order nodes by the second eigenvector of the normalised adjacency.

    The mean degree is added to each, or the vector would single out a few dangling nodes.
    """
    from scipy.sparse.linalg import eigsh

    nodes = adjacency.shape[0]
    if nodes < SMALLEST_SITE or not adjacency.nnz:
        return rng.permutation(nodes)
    scale = diags_array((np.diff(adjacency.indptr) + adjacency.nnz / nodes) ** -0.5)
    _, vectors = eigsh(scale @ adjacency @ scale, 2, which="LA", v0=rng.random(nodes), tol=1e-6)
    return np.argsort(vectors[:, 0], kind="stable")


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
