"""The named data sets for `task=anomaly`: TU collections are split as FedCIGAR's authors do."""

import math
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fedcore.anomaly.blocks import diagonal_blocks, offsets
from fedcore.arrays import FloatArray, IntArray
from fedcore.data import graphs_example, trace_benchmarks
from fedcore.data.downloads import fetching
from fedcore.data.forms import Features, GraphSet, Label, Split
from fedcore.data.numbering import numbered_graphs, numbered_site
from fedcore.errors import SettingsError
from fedcore.seeds import derive_seed

EXAMPLE = "example"
MOLECULES = ("MUTAG", "BZR", "COX2", "DHFR", "PTC_MR", "AIDS", "NCI1")
BIOCHEM = (*MOLECULES, "ENZYMES", "DD", "PROTEINS")
SETS = (*BIOCHEM, "COLLAB", "IMDB-BINARY", "IMDB-MULTI")
GROUPS = {
    "MOLECULES": MOLECULES,
    "BIOCHEM": BIOCHEM,
    "SMALL": tuple(name for name in BIOCHEM if name not in ("AIDS", "NCI1")),
    "MIX": SETS,
}
NAMES = (EXAMPLE, *SETS, *GROUPS, *trace_benchmarks.NAMES)

AUTHORS_SITES = {"MUTAG": 2, "DD": 4}
USUAL_SITES = 5
SITES_PER_JOINED_SET = 2
TRAINING_SHARE = 0.8
SOURCE = "chrsmrrs.com/graphkerneldatasets"


class Collection(NamedTuple):
    """A whole TU data set, as one disjoint graph."""

    ptr: IntArray
    adjacency: csr_array
    node_labels: csr_array | None  # one-hot
    attributes: FloatArray
    classes: IntArray


def default_sites(name: str) -> int:
    """Return how many sites `name` is dealt out to unless the run says otherwise."""
    sets = _sets(name)
    if sets == (EXAMPLE,):
        return graphs_example.SITES
    if sets[0] in trace_benchmarks.NAMES:
        return trace_benchmarks.SITES
    if name.upper() in GROUPS:
        return len(sets)
    if len(sets) > 1:
        return SITES_PER_JOINED_SET * len(sets)
    return AUTHORS_SITES.get(sets[0], USUAL_SITES)


def check_sites(name: str, sites: int) -> None:
    """Refuse an unknown name, or several data sets that `sites` cannot share out evenly."""
    sets = len(_sets(name))
    is_group = name.upper() in GROUPS
    if sites % sets or (is_group and sites != sets):
        needed = default_sites(name)
        raise SettingsError(
            f"{name} needs {'' if is_group else 'a multiple of '}{sets} sites, not {sites}. Pass "
            f"--federation-config num-supernodes={needed} to flwr run, or --set sites={needed} "
            "to trellis run."
        )


def load_site(
    name: str,
    index: int,
    sites: int,
    *,
    seed: int,
    root: Path,
    normal_class: int,
    labelled_anomalies: int = 0,
) -> tuple[str, GraphSet]:
    """Return the name and the graphs of site `index`.

    `name` is a data set, which is dealt out at random; a group, whose sites hold one data set
    each; or data sets joined by `+`, each of which is dealt out to an equal share of the sites.
    """
    check_sites(name, sites)
    sets = _sets(name)
    if sets == (EXAMPLE,):
        example = graphs_example.generate_site(index, seed, labelled_anomalies)
        return numbered_site("site", index, sites), example.graphs
    if sets[0] in trace_benchmarks.NAMES:
        return numbered_site("site", index, sites), trace_benchmarks.load_site(
            sets[0], index, sites, seed=seed, root=root, labelled_anomalies=labelled_anomalies
        )
    shares = sites // len(sets)
    own, share = sets[index // shares], index % shares
    site = own if shares == 1 else numbered_site(own if len(sets) > 1 else "site", share, shares)

    collection = load_collection(own, root)
    if normal_class > collection.classes.max():
        raise SettingsError(f"normal-class of {own} must be 0 to {collection.classes.max()}.")
    train, test, spare = _split(own, collection.classes, share, shares, normal_class, seed)
    if len(spare) < labelled_anomalies:  # the test gives up as few of its anomalies as it must
        spare = np.r_[spare, test[collection.classes[test] != normal_class][::-1]]
    train = np.r_[train, spare[:labelled_anomalies]]
    return site, _graph_set(collection, train, np.setdiff1d(test, train), normal_class)


@lru_cache(maxsize=len(SETS))
def load_collection(name: str, root: Path) -> Collection:
    """Load one of `SETS` with PyG, which downloads it if it is missing."""
    folder = root / "TUDataset"
    with fetching(name, folder / name / "raw", f"the .txt files of {name}.zip from {SOURCE}"):
        from torch_geometric.datasets import TUDataset

        dataset = TUDataset(str(folder), name, use_node_attr=True)
    # Taking the graphs out one by one would cost more than all the rest.
    data, slices = dataset._data, dataset.slices
    ptr = offsets(np.array(data._num_nodes)) if data.x is None else slices["x"].numpy()
    x = np.empty((ptr[-1], 0), np.float32) if data.x is None else data.x.numpy()

    # PyG numbers each graph's nodes from 0, and has already sorted and cleaned the edges.
    shift = np.repeat(ptr[:-1].astype(np.int32), np.diff(slices["edge_index"].numpy()))
    source, target = data.edge_index.numpy().astype(np.int32) + shift
    indptr = np.searchsorted(source, np.arange(ptr[-1] + 1, dtype=np.int32)).astype(np.int32)
    adjacency = csr_array((np.ones(len(target), bool), target, indptr), shape=(ptr[-1], ptr[-1]))
    attributes, labels = np.split(x, [dataset.num_node_attributes], axis=1)
    node_labels = csr_array(labels) if labels.size else None
    return Collection(ptr, adjacency, node_labels, attributes.copy(), data.y.numpy())


def _sets(name: str) -> tuple[str, ...]:
    if name.lower() in (EXAMPLE, *trace_benchmarks.NAMES):
        return (name.lower(),)
    sets = GROUPS.get(name.upper()) or tuple(part.strip() for part in name.upper().split("+"))
    if not set(sets) <= set(SETS) or len(set(sets)) < len(sets):
        raise SettingsError(
            f"task=anomaly has no dataset {name!r}. It has {', '.join(NAMES)}, and different "
            "single sets joined by +, as in MUTAG+ENZYMES."
        )
    return sets


def _split(
    name: str, classes: IntArray, share: int, shares: int, normal_class: int, seed: int
) -> tuple[IntArray, IntArray, IntArray]:
    """Return a site's training graphs, most of its normal ones; its test graphs, which are the
    other normal ones and as many of each other class; and the anomalies that are left over."""
    shuffled = np.random.default_rng(derive_seed(seed, "split", name)).permutation(len(classes))
    by_class = [shuffled[classes[shuffled] == label] for label in range(classes.max() + 1)]
    # Dealing each class out separately leaves no site without normal graphs by bad luck.
    normal = by_class.pop(normal_class)
    if len(normal) < shares:
        raise SettingsError(f"{name} has {len(normal)} normal graphs, too few for {shares} sites.")
    normal = normal[share::shares]
    train, test = np.split(normal, [math.ceil(round(TRAINING_SHARE * len(normal), 6))])
    anomalies = [others[share::shares][: len(test)] for others in by_class]
    spare = np.concatenate([others[share::shares][len(test) :] for others in by_class])
    return train, np.concatenate([test, *anomalies]), shuffled[np.isin(shuffled, spare)]


def _graph_set(
    collection: Collection, train: IntArray, test: IntArray, normal_class: int
) -> GraphSet:
    graphs = np.sort(np.concatenate([train, test]))
    nodes, adjacency = diagonal_blocks(collection.adjacency, collection.ptr, graphs)
    labels = collection.node_labels
    features = Features(
        nodes=len(nodes),
        numeric={f"attribute_{i}": x for i, x in enumerate(collection.attributes[nodes].T)},
        indicators=None if labels is None else labels[nodes],
    )
    return numbered_graphs(
        graphs,
        np.diff(collection.ptr)[graphs],
        adjacency,
        features,
        split=np.where(np.isin(graphs, train), Split.TRAIN, Split.TEST),
        labels=np.where(collection.classes[graphs] == normal_class, Label.NORMAL, Label.ANOMALY),
    )
