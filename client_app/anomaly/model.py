"""A site's delivered detector, and the table of scores that it makes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from client_app.anomaly.description import Description
from client_app.anomaly.drift import describe_drift
from client_app.anomaly.explanations import Explainer
from client_app.anomaly.model_file import FILE, FORMAT, from_version_1, join, split
from client_app.pages.anomaly import Scored, write_anomaly_page
from fedcore import storage
from fedcore.anomaly import motifs
from fedcore.anomaly.classifier import SUBTREES, WIDTHS, Inputs
from fedcore.anomaly.detector import Detector, Evidence, Observed, Roles, Roster, Verdict
from fedcore.anomaly.network import Network
from fedcore.anomaly.norms import Norms
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.ranges import Ranges
from fedcore.anomaly.reasons import Census, node_kinds, node_scores, top_nodes
from fedcore.anomaly.trainer import Evaluation, Trainer
from fedcore.anomaly.views import Views, subtree_counts
from fedcore.anomaly.weighting import (
    CLASSIFIER,
    CONTEXT,
    EDGE_NUMBERS,
    MOTIFS,
    NUMBERS,
    RAW,
    RECONSTRUCTION,
)
from fedcore.arrays import Arrays, FloatArray, IntArray, under
from fedcore.data.forms import GraphSet
from fedcore.data.schema import Schema
from fedcore.pages.templates import sparing_results
from fedcore.settings.detector import DetectorSettings
from fedcore.settings.network import NetworkSettings
from fedcore.weights import load_module_state

NAMED_NODES = 3


class Viewed(NamedTuple):
    """Graphs in their roles, as the profile and the classifier read them."""

    described: Description
    roles: Roles
    views: Views
    deviations: dict[str, FloatArray]

    @classmethod
    def of(
        cls, described: Description, roles: Roles, fixed: Views, norms: dict[str, Norms]
    ) -> Self:
        deviations = described.deviations(norms, roles.copies)
        return cls(described, roles, fixed | described.summaries(deviations), deviations)

    def observe(
        self,
        novelty: Evidence,
        settings: DetectorSettings,
        trainer: Trainer | None,
        motif_weights: FloatArray | None,
        sample: IntArray | None = None,
    ) -> tuple[Observed, Evaluation | None]:
        """Add what network and motifs make of all graphs, or of a `sample`, to their novelty."""
        graphs = self.described.graphs
        chosen = np.arange(len(graphs.sizes)) if sample is None else sample
        evaluation = trainer.evaluate(chosen, keep=sample is not None) if trainer else None
        errors = {}
        if evaluation and settings.evidence == "raw":
            novelty = {RAW: evaluation.score}
        elif evaluation:
            errors[RECONSTRUCTION] = evaluation.statistics
            if graphs.masks:
                errors[CONTEXT] = evaluation.misfit[:, None]
        if motif_weights is not None:
            inputs = motifs.motif_inputs({name: rows[chosen] for name, rows in self.views.items()})
            errors[MOTIFS] = motifs.motif_errors(motif_weights, inputs)[:, None]
        roles = self.roles if sample is None else self.roles.sampled(sample)
        return Observed(novelty, errors, roles, graphs.sizes[chosen]), evaluation


@dataclass
class AnomalyModel:
    """All that scoring needs. It holds sums, ranges and hashes of graphs, but no graph."""

    schema: Schema
    network_settings: NetworkSettings
    detector_settings: DetectorSettings
    false_alarm_rate: float
    time_unit: float
    learned: Arrays  # what the run's learners keep
    norms: dict[str, Norms]
    profile: Profile
    device: torch.device
    detector: Detector = field(init=False)
    census: Census = field(init=False)
    roster: Roster = field(init=False)
    explainer: Explainer | None = field(init=False)  # format version 1 has none

    def score(
        self, data: GraphSet, warn: Callable[[str], None] = lambda _: None, page: Path | None = None
    ) -> pd.DataFrame:
        """Return the table of scores.csv, and write any `page`. A graph that trained is left out,
        as in the run."""
        self.warn_if_rate_is_too_low(warn)
        architecture = self.network_settings.architecture()
        described = Description(data, self.schema, architecture, self.time_unit)
        names = [*self.profile.grams, *(motifs.INPUTS if MOTIFS in self.detector.weights else [])]
        roles = self.roster.roles(described.identities)
        viewed = Viewed.of(described, roles, described.fixed_views(names), self.norms)
        observed, evaluation = self.observe(viewed)
        if CLASSIFIER in self.detector.weights:
            observed.novelty[CLASSIFIER] = np.zeros(
                len(described)
            )  # the others do not depend on it
            inputs = self.classifier_inputs(viewed, self.detector.judge(observed))
            observed.novelty[CLASSIFIER] = inputs.scores(under("classifier.", self.learned), roles)
        return self.report(viewed, observed, evaluation, warn, page, "")[1]

    def observe(self, viewed: Viewed) -> tuple[Observed, Evaluation | None]:
        """Gather all evidence but the classifier's."""
        graphs, settings, trainer = viewed.described.graphs, self.detector_settings, None
        if settings.uses_network:
            network = Network(graphs.architecture, graphs.widths, seed=0, common_schema=False)
            load_module_state(network, self.learned, "network.")
            trainer = Trainer(network, graphs, self.network_settings.schedule(), self.device)
        novelty = self.profile.novelty(viewed.views, viewed.roles.copies)
        return viewed.observe(novelty, settings, trainer, self.learned.get("motifs.weights"))

    def classifier_inputs(self, viewed: Viewed, verdict: Verdict) -> Inputs:
        views = {name: viewed.views[name] for name in self.profile.grams}
        if not (described := viewed.described).form.trace:
            views[SUBTREES] = subtree_counts(described.graphs, described.features, WIDTHS[SUBTREES])
        return Inputs.of(views, verdict.parts, described.digests)

    def complete(self, viewed: Viewed, detector: Detector) -> None:
        """Take the calibrated detector, and note what explanations will need."""
        described, roles = viewed.described, viewed.roles
        kinds = node_kinds(described.graphs, described.features, self.profile.grams)
        self.detector = detector
        self.census = Census.of(kinds, roles.trains[described.graphs.owners])
        self.roster = Roster.of(roles, described.identities)
        self.explainer = Explainer.of(described, roles.trains)

    def report(
        self,
        viewed: Viewed,
        observed: Observed,
        evaluation: Evaluation | None,
        warn: Callable[[str], None],
        page: Path | None,
        title: str,
    ) -> tuple[Verdict, pd.DataFrame]:
        """Return the verdict and its table, most anomalous graph first, and write any `page`."""
        data, verdict = viewed.described.data, self.detector.judge(observed)
        by_node, words = self._reasons(viewed, verdict, evaluation)
        named = top_nodes(data.ptr, by_node, NAMED_NODES).T
        table = pd.DataFrame(
            {
                "graph": data.graph_ids,
                "score": verdict.scores.round(6),
                "p_value": verdict.p_values,
                "flagged": verdict.p_values <= self.false_alarm_rate,
            }
            | words
            | {
                f"node_{rank}": np.where(nodes < 0, "", data.node_ids[nodes])
                for rank, nodes in enumerate(named, start=1)
            }
        ).join(pd.DataFrame(verdict.strengths).round(2).add_prefix("z_"))
        learned_from = viewed.roles.trains | viewed.roles.examples
        if drift := describe_drift(table, data.labels, learned_from):
            warn(drift)
        if page:
            cells = viewed.deviations.get(NUMBERS)
            deviations = (
                {} if cells is None else dict(zip(self.schema.numeric, cells.T, strict=True))
            )
            scored = Scored(data, table, learned_from, by_node, deviations, drift)
            with sparing_results(warn):
                write_anomaly_page(page, title, scored)
        ranked = table.sort_values(["score", "graph"], ascending=[False, True], ignore_index=True)
        return verdict, ranked

    def _reasons(
        self, viewed: Viewed, verdict: Verdict, evaluation: Evaluation | None
    ) -> tuple[FloatArray, dict[str, object]]:
        """Return each node's part in its graph's score, and the table's columns of words."""
        described, deviations = viewed.described, viewed.deviations
        ptr = described.data.ptr
        oddity = self.census.rarity(
            node_kinds(described.graphs, described.features, self.profile.grams)
        )
        if self.explainer is None:
            says = {name: np.logaddexp(0, z) for name, z in verdict.strengths.items()}
            reason = pd.DataFrame(verdict.strengths).idxmax(axis="columns")
            return node_scores(ptr, says, oddity, evaluation), {"reason": reason}
        if NUMBERS in deviations:
            oddity[NUMBERS] = np.abs(np.arcsinh(deviations[NUMBERS])).max(axis=1)
        if EDGE_NUMBERS in deviations and described.transitions:
            oddity[EDGE_NUMBERS] = np.zeros(ptr[-1])
            by_edge = np.abs(np.arcsinh(deviations[EDGE_NUMBERS])).max(axis=1)
            np.maximum.at(oddity[EDGE_NUMBERS], described.transitions.edges.index[1], by_edge)
        by_node = node_scores(ptr, verdict.parts, oddity, evaluation)
        found = self.explainer.explain(described, verdict.parts, deviations, evaluation)
        reasons, causes, texts, cited = zip(*found, strict=True)
        by_node[[node for node in cited if node >= 0]] = 1.01  # the cited node comes first
        return by_node, {"reason": reasons, "cause": causes, "explanation": texts}

    def warn_if_rate_is_too_low(self, warn: Callable[[str], None]) -> bool:
        """Say so if no new graph can be flagged, and return whether that is the case."""
        detector, rate = self.detector, self.false_alarm_rate
        if too_low := detector.smallest_rate > rate:
            graphs = round(len(detector.normal_scores) / detector.mean_copies)
            warn(
                f"{graphs} normal graphs{', without copies,' * (detector.mean_copies > 1)} are too "
                f"few for false-alarm-rate={rate:g}, so graphs are ranked but none is flagged. The "
                f"smallest rate that they can keep is "
                f"{math.ceil(detector.smallest_rate * 1e6) / 1e6:g}. Train with that rate, with "
                f"calibration=pooled, or on at least {math.ceil(1 / rate) - 1} normal graphs."
            )
        return too_low

    def save(self, model_dir: Path) -> None:
        assert self.explainer is not None
        arrays, detector = split(self.detector)
        groups: dict[str, Arrays] = {
            "profile": self.profile.grams,
            "census": self.census.counts,
            "roster": self.roster._asdict(),
            "ranges": self.explainer.ranges._asdict(),
        }
        groups |= {f"norms.{name}": norms._asdict() for name, norms in self.norms.items()}
        arrays |= {f"{group}.{name}": a for group in groups for name, a in groups[group].items()}
        facts = {
            "task": "anomaly",
            "schema": self.schema.model_dump(mode="json"),
            "network": self.network_settings.model_dump(),
            "detector": self.detector_settings.model_dump(),
            "false_alarm_rate": self.false_alarm_rate,
            "time_unit": self.time_unit,
            "norms": list(self.norms),
            "expected": self.explainer.expected,
        }
        storage.save(model_dir / FILE, FORMAT, self.learned | arrays, facts | detector)

    @classmethod
    def load(cls, model_dir: Path, device: torch.device) -> Self:
        arrays, facts, version = storage.load(model_dir / FILE, FORMAT)
        if version == 1:
            arrays, facts = from_version_1(arrays, facts)
        model = cls(
            Schema.model_validate(facts["schema"]),
            NetworkSettings.model_validate(facts["network"]),
            DetectorSettings.model_validate(facts["detector"]),
            facts["false_alarm_rate"],
            facts["time_unit"],
            arrays,
            {name: Norms(**under(f"norms.{name}.", arrays)) for name in facts["norms"]},
            Profile(under("profile.", arrays), device),
            device,
        )
        model.detector = join(arrays, facts)
        model.census = Census(under("census.", arrays))
        model.roster = Roster(**under("roster.", arrays))
        ranges = under("ranges.", arrays)
        model.explainer = Explainer(Ranges(**ranges), facts["expected"]) if ranges else None
        return model
