"""A site's graphs during a run, and the learners that train on them."""

from functools import cached_property, partial

import numpy as np

from client_app.anomaly.description import Description
from client_app.anomaly.metrics import labels_of_tests
from client_app.anomaly.model import Viewed
from client_app.federation import Federation
from client_app.job import Site
from fedcore import releases
from fedcore.anomaly import motifs, weighting
from fedcore.anomaly.detector import Detector, Observed, Roles
from fedcore.anomaly.learners import ClientEmbedding, FedCigar, Motifs
from fedcore.anomaly.network import Network
from fedcore.anomaly.norms import Norms
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.trainer import Trainer
from fedcore.anomaly.views import VIEWS
from fedcore.arrays import FloatArray
from fedcore.data.forms import GraphSet
from fedcore.data.rare import FEWEST_HOLDERS
from fedcore.errors import DataError
from fedcore.learner import Group, Learner
from fedcore.seeds import derive_seed


class LocalGraphs:
    """The graphs in their roles, with the norms and the profile of those that train."""

    def __init__(self, site: Site[GraphSet], federation: Federation) -> None:
        settings, data, checkpoints = site.settings, site.data, federation.checkpoints
        if not data.trains.any():
            raise DataError("No graph is there to train on. Mark normal graphs as split=train.")
        self.site = site
        self.labels = labels_of_tests(data)
        self.common_schema = site.schema_peers == federation.request.federation["sites"]
        self.motifs: Motifs | None = None

        fixed = checkpoints.get("views") if "views" in checkpoints else {}
        walks, architecture = fixed.pop("node_walks", None), settings.network.architecture()
        self.described = described = Description(data, site.schema, architecture, walks=walks)
        self.weights = settings.detector.weights_for(described.form)
        names = [name for name in self.weights if name in VIEWS]
        if walks is None:
            extra = motifs.INPUTS if releases.MOTIFS.used(settings) else {}
            fixed = described.fixed_views([*names, *extra])
            checkpoints.put("views", fixed | {"node_walks": described.graphs.walks})

        examples = data.examples & settings.learns_from_anomalies
        self.roles = Roles.dealt(data.trains, examples, described.copy_digests)
        if settings.detector.evidence == "raw":
            self.roles = Roles(data.trains.astype(np.int64), data.trains, examples)
        readings = {name: it for name, it in described.readings.items() if name in names}
        self.norms = {name: Norms.of(it, data.trains) for name, it in readings.items()}
        self.viewed = Viewed.of(described, self.roles, fixed, self.norms)
        views = {name: self.viewed.views[name] for name in names}
        self.profile = Profile.of(views, data.trains, site.device)

    @cached_property
    def trainer(self) -> Trainer:
        """Trains on what may be shared: the graphs without their rare values."""
        site, settings, graphs = self.site, self.site.settings, self.described.graphs
        if site.shared is not site.data:
            known = graphs.architecture, self.described.time_unit, graphs.walks
            graphs = Description(site.shared, site.schema, *known).graphs
            graphs = graphs.without_rare_columns(self.roles.trains, FEWEST_HOLDERS)
        shape = graphs.architecture, graphs.widths
        network = Network(*shape, seed=settings.seed, common_schema=self.common_schema)
        schedule, fedstar = settings.network.schedule(), settings.strategy == "fedstar"
        return Trainer(network, graphs, schedule, self.site.device, structure_only=fedstar)

    def learners(self) -> list[Learner]:
        """Return those that the settings have a use for."""
        site, settings = self.site, self.site.settings
        trains, taught = np.flatnonzero(self.roles.trains), np.flatnonzero(self.roles.taught)
        # The digests keep other sites, which know the seed, from drawing the same noise.
        seed = derive_seed(settings.seed, site.name) + int(self.described.digests[trains].sum())
        learners: list[Learner] = []
        if settings.detector.uses_network:
            mu = settings.proximal_mu if settings.strategy == "fedprox" else 0
            noise = settings.network.noise
            learners.append(FedCigar(self.trainer, taught, settings.rounds, mu, noise, seed))
        if releases.MOTIFS.used(settings):
            views, heard = self.viewed.views, site.schema_peers >= motifs.FEWEST_SITES
            self.motifs = Motifs(views, taught, len(trains), settings.rounds, seed, heard=heard)
            learners.append(self.motifs)
        if releases.EMBEDDING.used(settings):
            anchored = settings.clusters.embedding == "anchored"
            embed = partial(self.trainer.embedding, trains, anchored=anchored, seed=seed)
            learners.append(ClientEmbedding(embed, settings.rounds))
        return learners

    def motifs_for(self, group: Group) -> FloatArray | None:
        if self.motifs and self.motifs.suits(group) and self._motifs_weight(group) > 0:
            return self.motifs.state.get("weights")
        return None

    def calibrate(self, observed: Observed, group: Group, classifier: float = 0) -> Detector:
        """Fit a detector, in which the `classifier` has that weight."""
        more = {weighting.MOTIFS: self._motifs_weight(group), weighting.CLASSIFIER: classifier}
        weights = self.weights | {name: weight for name, weight in more.items() if weight}
        return Detector.fit(observed, weights, *self.site.settings.detector.slacks)

    def _motifs_weight(self, group: Group) -> float:
        """Others' graphs say nothing of ours unless their features mean the same."""
        gain = min(self.site.schema_peers, group.size, 1 / group.share)
        return weighting.motifs_weight(gain, self.site.settings.detector.weights)
