"""The Gaussian mechanism, and its accounting.

Gaussian releases compose exactly: their precisions (sensitivity / deviation)^2 add up, and the sum
is as private as one release of that precision. So a budget is a precision, and is shared out.
"""

import os
from functools import cache

import numpy as np
from scipy.special import ndtri

from fedcore.arrays import FloatArray


@cache
def precision_for(epsilon: float, delta: float) -> float:
    """Return the budget of an (epsilon, delta) guarantee."""
    import dp_accounting  # half a second, which only private runs should pay

    return float(dp_accounting.get_sigma_gaussian(epsilon, delta) ** -2)


def epsilon_of(precision: float, delta: float) -> float:
    import dp_accounting

    return float(dp_accounting.get_epsilon_gaussian(precision**-0.5, delta)) if precision else 0


def standard_normal(shape: tuple[int, ...]) -> FloatArray:
    """Draw from the operating system's randomness, which no seed repeats."""
    words = np.frombuffer(os.urandom(8 * int(np.prod(shape))), np.uint64)
    return ndtri(((words >> 12) + 0.5) / 2**52).reshape(shape)
