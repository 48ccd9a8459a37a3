"""The sliding window of clusterings, with its update and silent phases (Eq. 10)."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import BaseModel
from sklearn.metrics import adjusted_rand_score

from fedcore.arrays import FloatArray
from fedcore.clustering.kmeans import cluster_sites


class ClusterWindow(BaseModel):
    """Each site's cluster, and all else that the next rounds' clusters depend on."""

    count: int | None  # K, or None to choose it from the embeddings
    length: int  # L
    silence: int  # P
    threshold: float  # theta
    seed: int

    assignment: dict[str, int]
    history: list[list[int]] = []  # Q; each entry lists clusters in the order of `assignment`
    silent_rounds_left: int = 0

    @classmethod
    def start(
        cls,
        sites: Iterable[str],
        *,
        count: int | None,
        window: int,
        silence: int,
        threshold: float,
        seed: int,
    ) -> Self:
        """Begin an update phase, with all sites in one cluster."""
        return cls(
            count=count,
            length=window,
            silence=silence,
            threshold=threshold,
            seed=seed,
            assignment=dict.fromkeys(sorted(sites), 0),
        )

    @property
    def wants_embeddings(self) -> bool:
        """Whether the coming round is in an update phase."""
        return self.silent_rounds_left == 0

    def advance(self, embeddings: dict[str, FloatArray]) -> None:
        """End a round, given the embeddings of the sites that sent one."""
        if not self.wants_embeddings:
            self.silent_rounds_left -= 1
        elif embeddings:
            self.assignment = self._cluster(embeddings)
            self._slide(list(self.assignment.values()))

    def _slide(self, clustering: list[int]) -> None:
        # Eq. 10: R_t is the least agreement with any clustering in the window.
        if any(adjusted_rand_score(clustering, past) < self.threshold for past in self.history):
            self.history = []
        self.history.append(clustering)
        if len(self.history) == self.length:
            self.history = []
            self.silent_rounds_left = self.silence

    def _cluster(self, embeddings: dict[str, FloatArray]) -> dict[str, int]:
        present = sorted(embeddings)
        stacked = np.stack([embeddings[site] for site in present])
        found = dict(zip(present, cluster_sites(stacked, self.count, self.seed), strict=True))
        labels = {}
        for site, before in self.assignment.items():
            # An absent site follows most of its former cluster, which else stays as it was.
            mates = Counter(found[mate] for mate in present if self.assignment[mate] == before)
            labels[site] = found.get(site, mates.most_common(1)[0][0] if mates else -1 - before)
        # Number clusters by their first site, so that the same split always reads the same.
        numbers = {label: number for number, label in enumerate(dict.fromkeys(labels.values()))}
        return {site: numbers[label] for site, label in labels.items()}
