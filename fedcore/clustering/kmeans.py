"""k-means over client embeddings, with the number of clusters given or chosen from them."""

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans

from fedcore.arrays import FloatArray, IntArray

FEWEST_SITES = 4
MOST_CLUSTERS = 8
RESTARTS = 4
# The gap between two clusters' centres has two yardsticks: the range of the graphs within one
# site, and the scatter of sites about their own centre. Clusters are distinct if the gap is wide
# by one of them, and not narrow by the other. Like sites, split at random, stay below these.
WIDE_IN_RANGES, NARROW_IN_RANGES = 0.3, 0.1
WIDE_IN_SCATTERS, NARROW_IN_SCATTERS = 3.5, 2.0
# Few sites can line up by chance: this, divided by their number, is added to `WIDE_IN_SCATTERS`.
CHANCE_IN_SCATTERS = 24


def cluster_sites(embeddings: FloatArray, count: int | None, seed: int) -> IntArray:
    """Return a cluster for each row [mean, max, min] of `embeddings` (Eq. 9).

    A row whose three parts are equal is that of a site which sent its mean alone.
    """
    means, highs, lows = np.split(embeddings.astype(np.float64), 3, axis=1)
    ranges = np.linalg.norm(highs - lows, axis=1)
    if count is not None:
        return _kmeans(embeddings if ranges.all() else means, count, seed)

    # A range grows with the number of graphs, so it would sort like sites by their size. Here
    # sites are placed by their means, and the ranges say what counts as far.
    most = min(MOST_CLUSTERS, len(means) // 2) if len(means) >= FEWEST_SITES else 1
    for count in range(most, 1, -1):
        labels = _kmeans(means, count, seed)
        if _are_distinct(labels, means, ranges):
            return labels
    return np.zeros(len(means), np.int64)


def _kmeans(points: FloatArray, count: int, seed: int) -> IntArray:
    count = min(count, len(np.unique(points, axis=0)))
    return KMeans(count, n_init=RESTARTS, random_state=seed % 2**32).fit_predict(points)


def _are_distinct(labels: IntArray, means: FloatArray, ranges: FloatArray) -> bool:
    """Tell whether all clusters are further apart than sampling would put like sites."""
    clusters = np.unique(labels)
    if len(clusters) == 1:
        return False
    centres = np.stack([means[labels == cluster].mean(axis=0) for cluster in clusters])
    gap = pdist(centres).min()
    squares = np.square(means - centres[np.searchsorted(clusters, labels)]).sum()
    scatter = np.sqrt(squares / (len(means) - len(clusters)))
    wide_scatter = (WIDE_IN_SCATTERS + CHANCE_IN_SCATTERS / len(means)) * scatter
    if not ranges.any():
        return gap > wide_scatter
    extent = np.median(ranges[ranges > 0])
    narrow = gap <= max(NARROW_IN_RANGES * extent, NARROW_IN_SCATTERS * scatter)
    return not narrow and gap > min(WIDE_IN_RANGES * extent, wide_scatter)
