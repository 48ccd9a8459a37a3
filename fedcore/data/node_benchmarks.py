"""The named graphs for `task=nodes`, dealt out to simulated sites."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components

from fedcore.data.downloads import fetching
from fedcore.data.forms import Edges, Features, GraphPart
from fedcore.data.nodes_example import generate_graph
from fedcore.data.partition import (
    ALERT_SHARES,
    WholeGraph,
    deal,
    numbered_columns,
    simple_adjacency,
)
from fedcore.data.transactions_example import generate_transactions
from fedcore.errors import SettingsError

# The embedded example, and the same nodes with edges that mislead, say nothing, or are absent.
GENERATED: dict[str, Callable[[int], WholeGraph]] = {
    "example": generate_graph,
    "example-unlike": partial(generate_graph, alike=0.05),
    "example-random": partial(generate_graph, alike=0.25),
    "example-edgeless": partial(generate_graph, edges=0),
    "example-transactions": generate_transactions,
}
EXAMPLE_SITES = 4
BENCHMARK_SITES = 10


class Origin(NamedTuple):
    """Where PyG keeps a benchmark: in `root / loader / subset / raw`."""

    loader: str
    subset: str
    files: str


PLANETOID_FILES = "{x,tx,allx,y,ty,ally,graph,test.index} from github.com/kimiyoung/planetoid"
SHCHUR = "from github.com/shchur/gnn-benchmark"
ORIGINS = {
    "Cora": Origin("Planetoid", "Cora", f"ind.cora.{PLANETOID_FILES}"),
    "CiteSeer": Origin("Planetoid", "CiteSeer", f"ind.citeseer.{PLANETOID_FILES}"),
    "PubMed": Origin("Planetoid", "PubMed", f"ind.pubmed.{PLANETOID_FILES}"),
    "Cora_ML": Origin(
        "CitationFull", "cora_ml", "cora_ml.npz from github.com/abojchevski/graph2gauss"
    ),
    "PolBlogs": Origin("PolBlogs", "", "adjacency.tsv and labels.tsv from NetSet's polblogs"),
    "Computers": Origin("Amazon", "Computers", f"amazon_electronics_computers.npz {SHCHUR}"),
    "Photo": Origin("Amazon", "Photo", f"amazon_electronics_photo.npz {SHCHUR}"),
    "CS": Origin("Coauthor", "CS", f"ms_academic_cs.npz {SHCHUR}"),
    "Physics": Origin("Coauthor", "Physics", f"ms_academic_phy.npz {SHCHUR}"),
}
HETEROPHILOUS = "HeterophilousGraphDataset"
PLATONOV = "from github.com/yandex-research/heterophilous-graphs"
# Graphs with a rare class, which are dealt out to fewer sites.
RARE_CLASS = {
    "Tolokers": Origin(HETEROPHILOUS, "tolokers", f"tolokers.npz {PLATONOV}"),
    "Minesweeper": Origin(HETEROPHILOUS, "minesweeper", f"minesweeper.npz {PLATONOV}"),
}
ORIGINS |= RARE_CLASS
AMLSIM_FILES = (
    "nodes.csv and transactions.csv of sample/20K_fanin200cycle200.tgz from github.com/IBM/AMLSim"
)
NAMES = (*GENERATED, *ORIGINS, "AMLSim")


def default_sites(name: str) -> int:
    """Return how many sites `name` is dealt out to unless the run says otherwise."""
    few = _known_name(name) in (*GENERATED, *RARE_CLASS, "AMLSim")
    return EXAMPLE_SITES if few else BENCHMARK_SITES


def check_sites(name: str, sites: int) -> None:
    """Refuse an unknown name. Any number of sites can share one graph."""
    _known_name(name)


def load_site(
    name: str,
    index: int,
    sites: int,
    *,
    seed: int,
    root: Path,
    dirichlet_beta: float,
    partition: str = "dirichlet",
) -> tuple[str, GraphPart]:
    """Return the name of site `index`, and its own nodes with the edges that touch them."""
    name = _known_name(name)
    graph = GENERATED[name](seed) if name in GENERATED else load_graph(name, root)
    site = f"site-{index:0{len(str(sites - 1))}}"
    return site, deal(graph, index, sites, dirichlet_beta, seed, partition)


@lru_cache(maxsize=2)
def load_graph(name: str, root: Path) -> WholeGraph:
    """Return a whole benchmark. One without features becomes its largest component."""
    if name == "AMLSim":
        return _load_amlsim(root / name)
    loader, subset, files = ORIGINS[name]
    with fetching(name, root / loader / subset / "raw", files):
        from torch_geometric import datasets

        data = getattr(datasets, loader)(str(root / loader), *filter(None, [subset]))[0]
    labels = data.y.numpy()
    adjacency = simple_adjacency(data.edge_index.numpy(), len(labels))
    if name in RARE_CLASS:
        columns = numbered_columns(data.x.numpy().astype(np.float64))
        return WholeGraph(adjacency, labels, columns=columns, shares=ALERT_SHARES)
    if data.x is not None:
        return WholeGraph(adjacency, labels, indicators=csr_array(data.x.numpy()))
    # As in the paper, PolBlogs loses its isolated nodes, and a node's feature is its identity.
    _, component = connected_components(adjacency)
    kept = np.flatnonzero(component == np.bincount(component).argmax())
    identity = eye_array(len(kept), dtype=np.float32, format="csr")
    return WholeGraph(adjacency[kept][:, kept], labels[kept], indicators=identity)


def _load_amlsim(folder: Path) -> WholeGraph:
    """Leave out `fraudStep`, which gives the label away."""
    import pandas as pd

    with fetching("AMLSim", folder, AMLSIM_FILES):
        nodes = pd.read_csv(folder / "nodes.csv", index_col="nodeid").sort_index()
        transfers = pd.read_csv(folder / "transactions.csv")
    index = transfers[["sourceNodeId", "targetNodeId"]].to_numpy().T
    amounts = Features(len(transfers), {"value": transfers["value"].to_numpy()})
    return WholeGraph(
        simple_adjacency(index, len(nodes)),
        nodes["isFraud"].to_numpy(),
        columns=Features(len(nodes), {"init_balance": nodes["init_balance"].to_numpy()}),
        edges=Edges(index, True, transfers["time"].to_numpy(float), amounts),
        shares=ALERT_SHARES,
    )


def _known_name(name: str) -> str:
    """Match in any letter case, with or without the family: `Amazon Computers` is `Computers`."""
    spellings = {_letters(known): known for known in NAMES}
    spellings |= {_letters(origin.loader + known): known for known, origin in ORIGINS.items()}
    if _letters(name) not in spellings:
        raise SettingsError(f"task=nodes has no dataset {name!r}. It has {', '.join(NAMES)}.")
    return spellings[_letters(name)]


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
