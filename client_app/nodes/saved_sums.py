"""What other sites added to a site's nodes, kept by name so that it can be used offline."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fedcore.arrays import Arrays, IntArray, TextArray, matrix_from_arrays, matrix_to_arrays
from fedcore.data.forms import GraphPart


@dataclass(frozen=True)
class SavedSums:
    """`rows` has one row for each of `node_ids`, and then one for each of `far_names`."""

    node_ids: TextArray
    far_names: TextArray
    rows: csr_array

    @classmethod
    def of(cls, data: GraphPart, rows: csr_array) -> Self:
        """Name `rows`, which are for the site's own nodes and perhaps for its far ends too."""
        return cls(data.node_ids, data.far_names[: rows.shape[0] - len(data.node_ids)], rows)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        own, far = (np.array(names, object) for names in json.loads(arrays["names"].tobytes()))
        return cls(own, far, matrix_from_arrays(arrays))

    def to_arrays(self) -> Arrays:
        names = json.dumps([list(self.node_ids), list(self.far_names)]).encode()
        return matrix_to_arrays(self.rows) | {"names": np.frombuffer(names, np.uint8)}

    def find(self, data: GraphPart) -> IntArray:
        """Return where each of the data's own nodes is among the saved ones, or -1."""
        return pd.Index(self.node_ids).get_indexer(data.node_ids)

    def rows_for(self, data: GraphPart) -> csr_array:
        """Return a row for each own node and far end of `data`; an empty one if none was saved."""
        far = pd.Index(self.far_names).get_indexer(data.far_names)
        found = np.concatenate([self.find(data), np.where(far < 0, far, far + len(self.node_ids))])
        known = np.flatnonzero(found >= 0)
        pick = (np.ones(len(known), np.float32), (known, found[known]))
        return csr_array(pick, shape=(len(found), self.rows.shape[0])) @ self.rows
