"""Who is summed with whom: everyone, each site alone, or clusters that follow the data."""

from collections import defaultdict
from typing import Any

import numpy as np

from fedcore.settings import Settings


class Everyone:
    """One group of all sites, and the interface of the other groupings."""

    wants_embeddings = False

    def groups(self, sites: list[str]) -> list[list[str]]:
        return [sites]

    def advance(self, embeddings: dict[str, list[float]]) -> None:
        """Decide the next round's groups."""

    def state(self) -> str | None:
        return None

    def describe(self) -> dict[str, Any]:
        """Return what a round's row says about the grouping, besides the groups."""
        return {}


class Alone(Everyone):
    def groups(self, sites: list[str]) -> list[list[str]]:
        return [[site] for site in sites]


class Clusters(Everyone):
    """FedCIGAR's sliding-window clusters (Section 3.3)."""

    def __init__(self, sites: list[str], settings: Settings, state: str | None) -> None:
        from fedcore.clustering.window import ClusterWindow  # scikit-learn is slow to import

        self.window = (
            ClusterWindow.model_validate_json(state)
            if state
            else ClusterWindow.start(
                sites,
                seed=settings.seed,
                **settings.clusters.model_dump(by_alias=False, exclude={"embedding"}),
            )
        )

    @property
    def wants_embeddings(self) -> bool:  # type: ignore[override]
        return self.window.wants_embeddings

    def groups(self, sites: list[str]) -> list[list[str]]:
        clusters = defaultdict(list)
        for site in sites:
            clusters[self.window.assignment[site]].append(site)
        return list(clusters.values())

    def advance(self, embeddings: dict[str, list[float]]) -> None:
        self.window.advance({site: np.array(embeddings[site]) for site in sorted(embeddings)})

    def state(self) -> str:
        return self.window.model_dump_json()

    def describe(self) -> dict[str, Any]:
        return {"phase": "update" if self.wants_embeddings else "silent"}
