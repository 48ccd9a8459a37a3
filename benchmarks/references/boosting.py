"""What an analyst would do with scikit-learn: boosted trees on a node's row and its neighbors'.

That recipe led GADBench (Tang et al., 2023). It shares no code with Trellis's own summaries.
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from fedcore.data.forms import Edges, GraphPart, Split
from fedcore.data.partition import simple_adjacency

STATISTICS = ["sum", "mean", "std", "min", "max"]
# With fewer labels, the tenth that early stopping holds out would have hardly a positive.
FEWEST_TO_STOP_EARLY = 500


def rival_scores(part: GraphPart, positive: str, seed: int) -> np.ndarray:
    """Fit on the part's train and val nodes, and return each own node's probability."""
    x, y = _columns(part), part.labels.values[part.labels.codes] == positive
    fitted = np.isin(part.split, [Split.TRAIN, Split.VAL])
    if np.bincount(y[fitted], minlength=2).min() < 2:
        return np.full(len(y), y[fitted].mean())
    model = HistGradientBoostingClassifier(learning_rate=0.05, random_state=seed)
    if np.count_nonzero(fitted) >= FEWEST_TO_STOP_EARLY:
        model.set_params(max_iter=300, early_stopping=True)
    else:
        model.set_params(min_samples_leaf=5)
    return model.fit(x[fitted], y[fitted]).predict_proba(x)[:, 1]


def _columns(part: GraphPart) -> np.ndarray:
    own, features = len(part.node_ids), part.features
    codes = {name: column.codes for name, column in features.categorical.items()}
    blocks = [pd.DataFrame(features.numeric | codes, index=range(own))]
    edges = part.edges or Edges.plain(part.edge_index)
    edges = edges if edges.directed else edges.both_ways()
    values = edges.features.numeric | ({} if edges.time is None else {"time": edges.time})
    values |= {name: column.codes for name, column in edges.features.categorical.items()}
    for node, partner in (edges.index, edges.index[::-1]):
        grouped = pd.DataFrame(values | {"partner": partner}).groupby(node)
        wanted = dict.fromkeys(values, STATISTICS) | {"partner": ["count", "nunique"]}
        blocks.append(grouped.agg(wanted).reindex(range(own)))
    x = np.nan_to_num(np.hstack([block.to_numpy(float) for block in blocks]))
    within = simple_adjacency(part.edge_index, own + len(part.far_names))[:own, :own].astype(float)
    degrees = np.maximum(within.sum(axis=1), 1)[:, None]
    near = within @ x / degrees
    return np.hstack([x, near, within @ near / degrees])
