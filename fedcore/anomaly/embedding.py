"""The client embedding (Eq. 9): what the coordinator clusters sites by."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch

from fedcore.anomaly.batches import Batch, Widths
from fedcore.anomaly.network import Network
from fedcore.arrays import FloatArray

# With fewer graphs, the maximum and minimum would all but list each graph's own readout.
FEWEST_FOR_RANGE = 8
# One graph moves the mean by about a quarter of the noise's deviation.
NOISE = 4


def client_embedding(readouts: FloatArray) -> FloatArray:
    """Eq. 9: [mean, max, min] of the graphs' readouts [graphs, hidden].

    A site with very few graphs gives its mean in all three places.
    """
    mean = readouts.mean(axis=0)
    if len(readouts) < FEWEST_FOR_RANGE:
        return np.tile(mean, 3)
    return np.concatenate([mean, readouts.max(axis=0), readouts.min(axis=0)])


def noised_embedding(readouts: FloatArray, seed: int) -> FloatArray:
    """Eq. 9 without single graphs: a maximum is one graph's own value, and a mean leans its way.

    The mean gets noise, and the range is one width for all coordinates.
    """
    graphs, width = readouts.shape
    mean, spread = readouts.mean(axis=0), float(np.linalg.norm(readouts.std(axis=0)))
    if few := graphs < FEWEST_FOR_RANGE:
        spread = float(np.linalg.norm(mean))
    mean = mean + NOISE * spread / graphs * np.random.default_rng(seed).standard_normal(width)
    reach = 0 if few else 2.5 * spread / width**0.5
    return np.concatenate([mean, mean + reach, mean - reach])


@torch.no_grad()
def anchored_readouts(network: Network, batches: Iterable[Batch]) -> FloatArray:
    """Return readouts [graphs, hidden] that mean the same at every site, whatever its cluster.

    Trained models differ by cluster, so their readouts would confirm any split. These come from
    an untrained encoder that all sites build alike. It sees features only if all have the same.
    """
    architecture = replace(
        network.architecture, encoder_layers=1, activation="tanh", batch_norm=False, structure=True
    )
    weight = network.adapter.input.weight
    anchor = Network(architecture, Widths(weight.shape[1]), seed=network.seed, common_schema=True)
    anchor.to(weight.device).eval()
    if not network.common_schema:
        anchor.adapter.input.weight.zero_()
    readouts = []
    for batch in batches:
        x = anchor.adapter.input(batch.x)
        readouts.append(batch.mean(anchor.autoencoder.encode(x, batch.s, batch.adj_t)))
    return torch.cat(readouts).numpy(force=True)
