"""What other sites added to a site's nodes, kept by name so that it can be used offline."""

import json
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from client_app.edges import Rows
from fedcore.arrays import (
    Arrays,
    FloatArray,
    IntArray,
    TextArray,
    matrix_from_arrays,
    matrix_to_arrays,
)
from fedcore.data.forms import GraphPart
from fedcore.releases import Release

Result = TypeVar("Result")
# Ids are another graph's if, of at least this many known nodes, under this share keep their edge.
FEWEST_COMPARED, LEAST_KEPT = 20, 0.1


@dataclass(frozen=True)
class SavedSums:
    """`rows` has one row for each of `node_ids`, and then one for each of `far_names`."""

    node_ids: TextArray
    far_names: TextArray
    rows: csr_array
    witnesses: TextArray  # [nodes]: one neighbor of each, or "", by which to know the graph again

    @classmethod
    def of(cls, data: GraphPart, rows: csr_array) -> Self:
        """Name `rows`, which are for the site's own nodes and perhaps for its halo too."""
        own, (sources, targets) = len(data.node_ids), data.edge_index
        rows = rows if rows[own:].nnz else rows[:own]
        linked, first = np.unique(sources[sources < own], return_index=True)
        witnesses = np.full(own, "", object)
        witnesses[linked] = _names(data)[targets[first]]
        return cls(data.node_ids, data.far_names[: rows.shape[0] - own], rows, witnesses)

    @classmethod
    def empty(cls) -> Self:
        nobody = np.empty(0, object)
        return cls(nobody, nobody, csr_array((0, 0)), nobody)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        lists = json.loads(arrays["names"].tobytes())
        own, far, witnesses = (np.array(names, object) for names in lists)
        return cls(own, far, matrix_from_arrays(arrays), witnesses)

    def to_arrays(self) -> Arrays:
        lists = [list(self.node_ids), list(self.far_names), list(self.witnesses)]
        names = json.dumps(lists).encode()
        return matrix_to_arrays(self.rows) | {"names": np.frombuffer(names, np.uint8)}

    def find(self, data: GraphPart) -> IntArray:
        """Return where each of the data's own nodes is among the saved ones, or -1."""
        return pd.Index(self.node_ids).get_indexer(data.node_ids)

    def is_for_another_graph(self, data: GraphPart) -> bool:
        """Whether `data` reuses the ids for other nodes, as any graph numbered from 0 does."""
        expected = np.append(self.witnesses, "")[self.find(data)]
        sources, targets = data.edge_index[:, data.edge_index[0] < len(data.node_ids)]
        compared = np.count_nonzero(expected[np.unique(sources)] != "")
        kept = np.count_nonzero(expected[sources] == _names(data)[targets])
        return bool(compared >= FEWEST_COMPARED and kept < LEAST_KEPT * compared)

    def emptied(self) -> Self:
        return type(self)(self.node_ids[:0], self.far_names[:0], self.rows[:0], self.witnesses[:0])

    def replay(self, data: GraphPart) -> "Replay":
        """Give each own and halo node of `data` its saved row, or else an empty one."""
        far = pd.Index(self.far_names).get_indexer(data.far_names)
        found = np.concatenate([self.find(data), np.where(far < 0, far, far + len(self.node_ids))])
        known = np.flatnonzero(found >= 0)
        pick = (np.ones(len(known), np.float32), (known, found[known]))
        return Replay(csr_array(pick, shape=(len(found), self.rows.shape[0])) @ self.rows)


@dataclass
class Replay:
    """Answers a model's neighbor sums with the saved ones, which lie side by side in `rows`."""

    rows: csr_array

    def audit(self, added: FloatArray) -> None:
        """The run has done so."""

    async def sum(self, release: Release, terms: Rows, relay: Release | None = None) -> csr_array:
        received, self.rows = self.rows[:, : terms.shape[1]], self.rows[:, terms.shape[1] :]
        return received


def offline(work: Coroutine[None, None, Result]) -> Result:
    """Run `work`, which never waits. `asyncio.run` would fail in a notebook's event loop."""
    try:
        work.send(None)
    except StopIteration as end:
        result: Result = end.value
        return result
    raise RuntimeError("Offline work waited for other sites.")


def _names(data: GraphPart) -> TextArray:
    return np.concatenate([data.node_ids, data.far_names])
