"""The score above which a node is flagged, from the scores of negative validation nodes.

If new negatives are like those, at most the stated share of them is flagged, on average.
"""

import numpy as np
from scipy.special import expit

from fedcore.arrays import FloatArray, IntArray

CELLS = expit(np.linspace(-12, 12, 769))  # the upper end of each but the last
# A site sets its own threshold if so many of its negatives would lie above it.
FEWEST_ABOVE = 10


def score_counts(negatives: FloatArray) -> IntArray:
    return np.bincount(np.searchsorted(CELLS, negatives), minlength=len(CELLS) + 1)


def choose_threshold(negatives: FloatArray, counts: FloatArray, rate: float) -> float:
    """Go by the site's own `negatives` if they are enough, else by all sites' `score_counts`."""
    if (rank := int((len(negatives) + 1) * rate)) >= FEWEST_ABOVE:
        return float(np.sort(negatives)[-rank])
    if counts.sum() < 1:
        return 0.5
    rank = max(int((counts.sum() + 1) * rate), 1)
    return float(np.append(CELLS, 1)[np.flatnonzero(counts[::-1].cumsum()[::-1] >= rank)[-1]])
