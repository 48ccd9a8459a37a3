"""The papers' strategies, as compositions of the round loop and a grouping.

Whether sums are plain or CKKS is up to the sites' `encrypt`: the coordinator adds either kind.
"""

from server_app.bookkeeping import Bookkeeper
from server_app.groupings import Alone, Clusters, Everyone
from server_app.reception import Reception
from server_app.round_loop import RoundLoop


class SecureAggregation(RoundLoop):
    """GFL-SAR's strategy: one sum over all sites."""

    def __init__(self, reception: Reception, books: Bookkeeper) -> None:
        super().__init__(reception, books, Everyone())


class ClusterAdaptive(RoundLoop):
    """FedCIGAR's strategy: one sum for each cluster of sites that are alike."""

    def __init__(self, reception: Reception, books: Bookkeeper) -> None:
        state = reception.state
        clusters = Clusters(list(state.members), reception.settings, state.grouping)
        super().__init__(reception, books, clusters)


class SelfTraining(RoundLoop):
    """The baseline that shares nothing."""

    def __init__(self, reception: Reception, books: Bookkeeper) -> None:
        super().__init__(reception, books, Alone())


# FedProx and FedStar differ from FedAvg only in what a site does: its loss, and what it sends.
STRATEGIES = {
    "cluster": ClusterAdaptive,
    "fedavg": SecureAggregation,
    "fedprox": SecureAggregation,
    "fedstar": SecureAggregation,
    "alone": SelfTraining,
}
