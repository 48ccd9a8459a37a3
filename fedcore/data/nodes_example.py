"""Generated graphs whose nodes have classes: the embedded example, and larger or odder ones."""

import numpy as np
from scipy.sparse import csr_array

from fedcore.data.partition import WholeGraph, simple_adjacency
from fedcore.seeds import derive_seed

WORDS_PER_NODE = 12
# The share of a node's words that come from its own class's vocabulary.
ON_TOPIC = 0.25


def generate_graph(
    seed: int,
    nodes: int = 1200,
    edges: int = 3600,
    classes: int = 4,
    words: int = 128,
    alike: float = 0.8,
) -> WholeGraph:
    """Return documents that cite one another, each with a few words that hint at its class.

    A share `alike` of the edges joins two nodes of one class, and the rest join two classes.
    """
    rng = np.random.default_rng(derive_seed(seed, "nodes example"))
    labels = np.arange(nodes) % classes

    writer = np.repeat(np.arange(nodes), WORDS_PER_NODE)
    on_topic = rng.integers(words // classes, size=len(writer)) * classes + labels[writer]
    any_word = rng.integers(words, size=len(writer))
    word = np.where(rng.random(len(writer)) < ON_TOPIC, on_topic, any_word)
    used = csr_array((np.ones(len(word), bool), (writer, word)), shape=(nodes, words))

    source = rng.integers(nodes, size=edges)
    shift = np.where(rng.random(edges) < alike, 0, rng.integers(1, classes, size=edges))
    target = rng.integers(nodes // classes, size=edges) * classes + (source + shift) % classes
    adjacency = simple_adjacency(np.stack([source, target]), nodes)
    return WholeGraph(adjacency, labels, indicators=used.astype(np.float32))
