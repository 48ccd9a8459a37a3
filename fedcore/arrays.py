"""Names for the NumPy arrays that cross module borders."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.integer[Any]]
FloatArray = NDArray[np.floating[Any]]
TextArray = NDArray[np.object_]
Arrays = dict[str, NDArray[Any]]
