"""Whether new graphs are, as a whole, no longer like those that the model learned from."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from fedcore.arrays import BoolArray, IntArray
from fedcore.data.forms import Label

# Without drift, this share of new normal graphs has a p-value this low.
QUARTER = 0.25
# Anomalies are a minority, so drift needs a majority, and one that chance does not explain.
CHANCE = 1e-4


def describe_drift(table: pd.DataFrame, labels: IntArray, learned_from: BoolArray) -> str:
    """Return a warning about the graphs of scores.csv, in their own order, or else nothing."""
    new = table[~learned_from & (labels != Label.ANOMALY)]
    high = new[new["p_value"] <= QUARTER]
    if 2 * len(high) <= len(new) or bdtrc(len(high) - 1, len(new), QUARTER) > CHANCE:
        return ""
    causes = high.get("cause", high["reason"]).to_numpy()
    names, counts = np.unique(causes, return_counts=True)
    return (
        f"Normal has drifted: {len(high) / len(new):.0%} of {len(new):,} new graphs score like the "
        f"top {QUARTER:.0%} of the training graphs, and {new['flagged'].mean():.0%} are flagged. "
        f"The commonest cause is {names[counts.argmax()]!r}. If these graphs are mostly normal, "
        "train again with them."
    )
