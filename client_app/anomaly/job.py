"""`task=anomaly` at a site: train FedCIGAR and the motifs, then calibrate a detector."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from client_app.anomaly.metrics import final_metrics, labels_of_tests
from client_app.anomaly.model import AnomalyModel, Described
from client_app.anomaly.monitor import Monitor
from client_app.federation import Federation
from client_app.job import Outcome, Site
from client_app.pages.anomaly import write_anomaly_page
from fedcore import releases
from fedcore.anomaly.colors import digests
from fedcore.anomaly.detector import MOTIFS, Detector, Evidence, Observed, Roles, evidence_weights
from fedcore.anomaly.learners import ClientEmbedding, FedCigar, Motifs
from fedcore.anomaly.motifs import FEWEST_SITES
from fedcore.anomaly.network import Network
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.trainer import Trainer
from fedcore.anomaly.views import TYPICAL_NODES
from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import GraphSet
from fedcore.data.writing import write_table
from fedcore.errors import DataError
from fedcore.learner import Group, Learner
from fedcore.pages.templates import sparing_results
from fedcore.seeds import derive_seed

PROFILE_BITS = 28


async def detect(site: Site[GraphSet], federation: Federation) -> Outcome:
    """Deliver a detector of anomalous graphs."""
    local = LocalGraphs(site, federation)
    if learners := local.learners():  # FedCIGAR's network, the motifs, the client embedding
        await federation.fit(Monitor(local, site.settings), *learners)
    profile = local.profile
    if releases.PROFILE.used(site.settings):
        profile = await share_profile(profile, site, federation)
    return deliver(site, federation, local, profile)


class LocalGraphs:
    """A site's graphs in their roles, and what the models in training make of them."""

    def __init__(self, site: Site[GraphSet], federation: Federation) -> None:
        settings, trains = site.settings, site.data.trains
        if not trains.any():
            raise DataError("No graph is there to train on. Mark normal graphs as split=train.")
        self.site = site
        self.labels = labels_of_tests(site.data)
        self.described = described = Described(
            site.data, site.schema, settings.network, settings.detector, federation.checkpoints
        )
        self.digests = digests(described.graphs, described.features)
        raw = settings.detector.evidence == "raw"
        self.roles = Roles(trains, trains) if raw else Roles.halved(trains, self.digests)
        self.profile = Profile.of(described.views, trains)
        self.common_schema = site.schema_peers == federation.request.federation["sites"]
        self.motifs: Motifs | None = None

    @cached_property
    def trainer(self) -> Trainer:
        settings, graphs = self.site.settings, self.described.graphs
        shape = graphs.architecture, graphs.feature_width
        network = Network(*shape, seed=settings.seed, common_schema=self.common_schema)
        schedule, fedstar = settings.network.schedule(), settings.strategy == "fedstar"
        return Trainer(network, graphs, schedule, self.site.device, structure_only=fedstar)

    def learners(self) -> list[Learner]:
        """Return those that the settings have a use for."""
        site, settings = self.site, self.site.settings
        trains, taught = map(np.flatnonzero, self.roles)
        learners: list[Learner] = []
        if settings.detector.uses_network:
            mu = settings.proximal_mu if settings.strategy == "fedprox" else 0
            learners.append(FedCigar(self.trainer, taught, settings.rounds, mu))
        if releases.MOTIFS.used(settings):
            # The digests keep other sites, which know the seed, from drawing the same noise.
            seed = derive_seed(settings.seed, site.name) + int(self.digests[taught].sum())
            views, heard = self.described.views, site.schema_peers >= FEWEST_SITES
            self.motifs = Motifs(views, taught, len(trains), settings.rounds, seed, heard=heard)
            learners.append(self.motifs)
        if releases.EMBEDDING.used(settings):
            anchored = settings.clusters.embedding == "anchored"
            embed = partial(self.trainer.embedding, trains, anchored=anchored)
            learners.append(ClientEmbedding(embed, settings.rounds))
        return learners

    def weights(self, group: Group) -> dict[str, float]:
        """Others' graphs say nothing of ours unless their features mean the same."""
        gain = min(self.site.schema_peers, group.size, 1 / group.share)
        featureless = not any(block.shape[1] for block in self.described.features)
        return evidence_weights(gain, featureless=featureless)

    def motifs_for(self, group: Group) -> FloatArray | None:
        if self.motifs and self.motifs.suits(group) and self.weights(group)[MOTIFS] > 0:
            return self.motifs.state.get("weights")
        return None

    def observe(self, chosen: IntArray, novelty: Evidence, group: Group) -> Observed:
        trainer = self.trainer if self.site.settings.detector.uses_network else None
        motifs = self.motifs_for(group)
        return self.described.observe(self.roles, novelty, trainer, motifs, chosen)[0]


async def share_profile(profile: Profile, site: Site[GraphSet], federation: Federation) -> Profile:
    """Add this site's profile to its group's, unless no other site has the same features."""
    totals = federation.request.federation
    # A graph adds at most 1 to an entry, or, for counts, its size in their unit.
    limit = max(totals["train"], totals["nodes"] / TYPICAL_NODES) + 1
    release = replace(releases.PROFILE, limit=limit, step=limit / 2**PROFILE_BITS)
    shares = site.schema_peers > 1
    total = await federation.sum(release, (profile if shares else Profile({})).flat())
    return profile.within(total) if shares else profile


def deliver(
    site: Site[GraphSet], federation: Federation, local: LocalGraphs, profile: Profile
) -> Outcome:
    """Calibrate, save the model, and write the scores that `trellis score` would give with it."""
    group, settings = federation.request.group, site.settings
    learned = dict(federation.learned)
    if local.motifs_for(group) is None:
        learned.pop("motifs.weights", None)
    choices = settings.network, settings.detector, settings.false_alarm_rate
    model = AnomalyModel(site.schema, *choices, learned, profile, site.device)
    observed, evaluation = model.observe(local.described, local.roles)
    model.calibrate(local.described, Detector.fit(observed, local.weights(group)), local.roles)
    model.save(site.folder / "model")
    verdict, table, by_node = model.judge(local.described, observed, evaluation)
    write_table(table, site.folder / "scores.csv")
    if settings.pages:
        with sparing_results(site.warn):
            write_anomaly_page(site.folder, site.name, site.data, table, by_node)
    flagged = verdict.p_values <= settings.false_alarm_rate
    too_few = model.warn_if_rate_is_too_low(site.warn)
    federation.counts = {
        "flagged graphs": int(flagged.sum()),
        "sites with too few graphs to flag any at this false-alarm-rate": int(too_few),
    }
    return Outcome(final_metrics(local.labels, verdict.scores, flagged))
