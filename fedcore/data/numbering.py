"""Names for the sites, graphs and nodes of data that has only numbers."""

import numpy as np
from scipy.sparse import csr_array

from fedcore.anomaly.blocks import offsets, positions
from fedcore.arrays import IntArray, TextArray
from fedcore.data.forms import Features, GraphSet


def numbered_site(stem: str, index: int, sites: int) -> str:
    """Return a name such as `site-07`, padded so that names sort as their numbers do."""
    return f"{stem}-{index:0{len(str(sites - 1))}}"


def numbered_graphs(
    numbers: IntArray,
    sizes: IntArray,
    adjacency: csr_array,
    features: Features,
    *,
    split: IntArray,
    labels: IntArray,
) -> GraphSet:
    """Return graphs whose ids are `numbers`, and whose nodes count from 0 within each."""
    return GraphSet(
        graph_ids=_as_text(numbers),
        node_ids=_as_text(np.arange(sizes.max()))[positions(sizes)],
        ptr=offsets(sizes),
        edge_index=np.stack(adjacency.tocoo().coords, dtype=np.int64),
        features=features,
        split=split,
        labels=labels,
    )


def _as_text(numbers: IntArray) -> TextArray:
    return numbers.astype(str).astype(object)
