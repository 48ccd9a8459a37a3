"""Keep a node's scores from giving away its features.

Every site holds the scorer, so exact scores are equations in a node's features. The fewer the
unknowns, the less a node may send.
"""

from enum import IntEnum

import numpy as np

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Encoded


class Detail(IntEnum):
    CLASS = 0
    CLASS_AND_LEVEL = 1
    EXACT = 2


# Columns that each equation needs, or least squares recovers too much of a row.
COLUMNS_FOR_LEVELS = 4
COLUMNS_FOR_EXACT = 32
# For exact scores a row must also have this many values, or a search among sparse rows finds it.
FEWEST_VALUES = 8
# Confidence runs from 0, an even guess, to 1. Each band between two borders has one level.
BORDERS = np.array([0.1, 0.3, 0.7, 0.95])
LEVELS = np.array([0.05, 0.2, 0.5, 0.85, 0.98], np.float32)
ONLY_LEVEL = 0.5


def allowed_detail(features: Encoded, folds: int, classes: int, columns_per_value: int) -> IntArray:
    """Return the `Detail` of each node's scores. A hashed value fills several columns."""
    discrete, continuous = features
    equations = folds * (classes - 1)
    columns = discrete.shape[1] / columns_per_value + continuous.shape[1]
    values = np.diff(discrete.indptr) / columns_per_value + continuous.shape[1]
    full_row = values >= max(FEWEST_VALUES, equations / 4)
    exact = full_row & (columns >= COLUMNS_FOR_EXACT * equations)
    coarse = Detail.CLASS_AND_LEVEL if columns >= COLUMNS_FOR_LEVELS * equations else Detail.CLASS
    return np.where(exact, Detail.EXACT, coarse)


def coarsened(scores: FloatArray, detail: IntArray) -> FloatArray:
    """Return `scores` [nodes, folds, classes] with no more than each node's `detail`."""
    even, detail = 1 / scores.shape[2], detail[:, None, None]
    confidence = (scores.max(axis=2, keepdims=True) - even) / (1 - even)
    level = np.where(detail == Detail.CLASS, ONLY_LEVEL, LEVELS[np.digitize(confidence, BORDERS)])
    top = np.arange(scores.shape[2]) == scores.argmax(axis=2, keepdims=True)
    return np.where(detail == Detail.EXACT, scores, level * top + (1 - level) * even)
