"""What a site does in each exchange of `task=anomaly`."""

from functools import cached_property

import numpy as np

from client_app.anomaly.evidence import chosen_views, observe
from client_app.anomaly.metrics import (
    final_metrics,
    labels_of_tests,
    ranking_metrics,
    sample,
    watched_tests,
)
from client_app.anomaly.model import AnomalyModel
from client_app.job import Addend, Inbox, Outbox, Setup
from client_app.pages.anomaly import write_anomaly_page
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.colors import digests, identities
from fedcore.anomaly.detector import (
    MOTIFS,
    Detector,
    Evidence,
    Observed,
    Roles,
    Roster,
    evidence_weights,
)
from fedcore.anomaly.motifs import (
    FEWEST_GRAPHS,
    FEWEST_SITES,
    motif_errors,
    motif_inputs,
    motif_round,
    untrained_motifs,
)
from fedcore.anomaly.network import Network
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.reasons import Census, node_kinds
from fedcore.anomaly.trainer import Evaluation, Trainer
from fedcore.anomaly.views import TYPICAL_NODES
from fedcore.arrays import Arrays, FloatArray, IntArray
from fedcore.data.forms import GraphSet
from fedcore.data.writing import write_table
from fedcore.errors import DataError
from fedcore.measures import Measure
from fedcore.pages.templates import sparing_results
from fedcore.seeds import derive_seed

# A round's figures are calibrated on enough training graphs for this many to be flagged.
WATCHED_ALARMS = 3
PROFILE_BITS = 28


class AnomalyJob:
    """Trains the network and the motifs in the rounds, and delivers a detector at the close."""

    def __init__(self, setup: Setup[GraphSet]) -> None:
        self.setup = setup
        self.settings = settings = setup.settings
        if not setup.data.trains.any():
            raise DataError("No graph is there to train on. Mark normal graphs as split=train.")
        self._describe_graphs()
        self.labels = labels_of_tests(setup.data)
        trains = setup.data.trains
        raw = settings.detector.evidence == "raw"
        self.roles = Roles(trains, trains) if raw else Roles.halved(trains, self.digests)

        network = Network(
            self.graphs.architecture,
            self.graphs.feature_width,
            seed=settings.seed,
            common_schema=setup.common_schema,
        )
        fedstar = settings.strategy == "fedstar"
        schedule = settings.network.schedule()
        self.trainer = Trainer(network, self.graphs, schedule, setup.device, structure_only=fedstar)

        self.motifs = untrained_motifs()
        sites = setup.federation["sites"]
        shares_all = settings.strategy not in ("alone", "fedstar") and sites >= FEWEST_SITES
        self.sends_motifs = settings.detector.uses_motifs and shares_all

    def train(self, inbox: Inbox) -> Outbox:
        """Measure the group's last average, and train on from it."""
        self._adopt(inbox)
        metrics = self._watch()
        taught = np.flatnonzero(self.roles.taught)
        proximal_mu = self.settings.proximal_mu if self.settings.strategy == "fedprox" else 0
        metrics["loss"] = Measure(self.trainer.train(taught, proximal_mu))
        if self.group_has_motifs:
            self._train_motifs(taught, inbox)
        embedding = None
        if inbox.wants_embedding:
            anchored = self.settings.clusters.embedding == "anchored"
            embedding = self.trainer.embedding(np.flatnonzero(self.roles.trains), anchored=anchored)
        weights = self.trainer.weights()
        if self.sends_motifs:
            weights = np.concatenate([weights, self.motifs.ravel()])
        return Outbox(metrics, embedding=embedding, weights=weights)

    def share_profile(self, inbox: Inbox) -> Outbox:
        """Add this site's profile to its group's, unless no other site has the same features."""
        self._adopt(inbox)
        # A graph adds at most 1 to an entry, or, for counts, its size in their unit.
        federation = self.setup.federation
        limit = max(federation["train"], federation["nodes"] / TYPICAL_NODES) + 1
        profile = self._own_profile if self.setup.schema_peers > 1 else Profile({})
        return Outbox(addend=Addend(profile.flat(), limit, limit / 2**PROFILE_BITS))

    def close(self, inbox: Inbox) -> Outbox:
        """Calibrate, save the model, and score every graph."""
        self._adopt(inbox)
        setup, data, trains = self.setup, self.setup.data, self.roles.trains
        profile = self._own_profile
        if inbox.total is not None and setup.schema_peers > 1:
            profile = profile.within(inbox.total)
        novelty = profile.novelty(self.views, trains)
        observed, evaluation = self._observe(np.arange(len(trains)), novelty, keep=False)
        kinds = node_kinds(self.graphs, setup.features)
        model = AnomalyModel(
            schema=setup.schema,
            network_settings=self.settings.network,
            detector_settings=self.settings.detector,
            false_alarm_rate=self.settings.false_alarm_rate,
            network=self.trainer.network,
            feature_width=self.graphs.feature_width,
            profile=profile,
            motifs=self.motifs if self.uses_motifs else None,
            detector=Detector.fit(observed, self.evidence_weights),
            census=Census.of(kinds, np.repeat(trains, self.graphs.sizes)),
            roster=Roster.of(self.roles, identities(self.graphs, setup.features, data.graph_ids)),
            device=setup.device,
        )
        model.save(setup.folder / "model")
        verdict = model.detector.judge(observed)
        table, by_node = model.explain(data, verdict, kinds, evaluation)
        write_table(table, setup.folder / "scores.csv")
        if self.settings.pages:
            with sparing_results(setup.warn):
                write_anomaly_page(setup.folder, setup.name, data, table, by_node)

        flagged = verdict.p_values <= self.settings.false_alarm_rate
        too_few = model.warn_if_rate_is_too_low(setup.warn)
        counts = {
            "flagged graphs": int(flagged.sum()),
            "sites with too few graphs to flag any at this false-alarm-rate": int(too_few),
        }
        return Outbox(final_metrics(self.labels, verdict.scores, flagged), counts)

    def state(self) -> Arrays:
        return self.trainer.state() | {"motifs": self.motifs}

    def restore(self, state: Arrays) -> None:
        self.trainer.restore(state)
        self.motifs = state["motifs"]

    def _describe_graphs(self) -> None:
        """Make walks, digests and views, or take them from the shelf after a restart."""
        setup, data = self.setup, self.setup.data
        architecture = self.settings.network.architecture()
        kept = setup.shelf.get("described")[0] if "described" in setup.shelf else {}
        walks = kept.pop("node_walks", None)
        self.graphs = Graphs(data.ptr, data.edge_index, setup.features, architecture, walks)
        if kept:
            self.digests, self.views = kept.pop("digests"), kept
            return
        self.digests = digests(self.graphs, setup.features)
        self.views = chosen_views(self.graphs, setup.features, self.settings.detector)
        made = {"node_walks": self.graphs.walks, "digests": self.digests}
        setup.shelf.put("described", made | self.views)

    def _adopt(self, inbox: Inbox) -> None:
        """Take the group's average, and settle what the motifs of such a group are worth."""
        setup, graphs = self.setup, round(self.roles.trains.sum() / inbox.share)
        is_large = inbox.group_size >= FEWEST_SITES and graphs >= FEWEST_GRAPHS
        self.group_has_motifs = self.sends_motifs and is_large
        # Others' graphs say nothing of ours unless their features mean the same.
        gain = min(setup.schema_peers, inbox.group_size, 1 / inbox.share)
        featureless = not any(block.shape[1] for block in setup.features)
        self.evidence_weights = evidence_weights(gain, featureless=featureless)
        self.uses_motifs = self.group_has_motifs and self.evidence_weights[MOTIFS] > 0
        if (weights := inbox.weights) is None:
            return
        if self.sends_motifs:
            weights, motifs = np.split(weights, [-self.motifs.size])
            self.motifs = motifs.reshape(self.motifs.shape).astype(np.float32)
        self.trainer.load_weights(weights)

    def _train_motifs(self, taught: IntArray, inbox: Inbox) -> None:
        # The digests keep other sites, which know the seed, from drawing the same noise.
        seed = derive_seed(self.settings.seed, self.setup.name, inbox.round)
        random = np.random.default_rng([seed, int(self.digests[taught].sum())])
        # Where too few sites have these columns to gain, they add their part of the noise alone.
        inputs = self._motif_inputs[taught] * (self.setup.schema_peers >= FEWEST_SITES)
        self.motifs = motif_round(self.motifs, inputs, inbox.group_size, random)

    def _observe(
        self, chosen: IntArray, novelty: Evidence, *, keep: bool
    ) -> tuple[Observed, Evaluation | None]:
        """Add what network and motifs now make of the `chosen` graphs to their novelty."""
        settings, evaluation, left_over = self.settings.detector, None, None
        if settings.uses_network:
            evaluation = self.trainer.evaluate(chosen, keep=keep)
        if self.uses_motifs:
            left_over = motif_errors(self.motifs, self._motif_inputs[chosen])
        roles = Roles(self.roles.trains[chosen], self.roles.taught[chosen])
        nodes = self.graphs.sizes[chosen]
        return observe(settings, roles, nodes, novelty, evaluation, left_over), evaluation

    def _watch(self) -> dict[str, Measure]:
        """Return AUC and F1 of the detector as it stands, on a sample that keeps rounds cheap."""
        chosen = self._watched
        if not len(chosen):
            return {}
        observed, _ = self._observe(chosen, self._watched_novelty, keep=True)
        verdict = Detector.fit(observed, self.evidence_weights).judge(observed)
        flagged = verdict.p_values <= self.settings.false_alarm_rate
        return ranking_metrics(self.labels[chosen], verdict.scores, flagged)

    @cached_property
    def _watched(self) -> IntArray:
        tests = watched_tests(self.labels, self.digests, self.settings.detector.watched_graphs)
        if not len(tests):
            return tests
        enough = round(WATCHED_ALARMS / self.settings.false_alarm_rate)
        normal = sample(np.flatnonzero(self.roles.trains), self.digests, enough)
        return np.concatenate([normal, tests])

    @cached_property
    def _watched_novelty(self) -> Evidence:
        if "watched" not in self.setup.shelf:
            views = {name: rows[self._watched] for name, rows in self.views.items()}
            novelty = self._own_profile.novelty(views, self.roles.trains[self._watched])
            self.setup.shelf.put("watched", novelty)
        return self.setup.shelf.get("watched")[0]

    @cached_property
    def _motif_inputs(self) -> FloatArray:
        return motif_inputs(self.views)

    @cached_property
    def _own_profile(self) -> Profile:
        return Profile.of(self.views, self.roles.trains)
