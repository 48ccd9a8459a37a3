"""A site's delivered detector: its file, and the table of scores that it makes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch

from client_app.checkpoints import Checkpoints
from fedcore import storage
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.calibration import Baseline, Trend, smallest_rate
from fedcore.anomaly.colors import identities
from fedcore.anomaly.detector import (
    MOTIFS,
    RAW,
    RECONSTRUCTION,
    Detector,
    Evidence,
    Observed,
    Roles,
    Roster,
    Verdict,
)
from fedcore.anomaly.motifs import motif_errors, motif_inputs
from fedcore.anomaly.network import Network
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.reasons import Census, Kinds, node_kinds, node_scores, top_nodes
from fedcore.anomaly.sketches import Hashes
from fedcore.anomaly.trainer import Evaluation, Trainer
from fedcore.anomaly.views import describe
from fedcore.arrays import Arrays, FloatArray, IntArray, under
from fedcore.data.forms import GraphSet
from fedcore.data.schema import Schema
from fedcore.settings.detector import DetectorSettings
from fedcore.settings.network import NetworkSettings
from fedcore.weights import load_module_state

FORMAT = storage.Format("anomaly model", 2)
FILE = "model.safetensors"
NAMED_NODES = 3


class Described:
    """Graphs as the models read them. With `checkpoints`, a restart finds the costly parts."""

    def __init__(
        self,
        data: GraphSet,
        schema: Schema,
        sizes: NetworkSettings,
        settings: DetectorSettings,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self.data = data
        self.is_raw = settings.evidence == "raw"
        self.features = schema.encode(data.features)
        self.views = checkpoints.get("views") if checkpoints and "views" in checkpoints else {}
        walks = self.views.pop("node_walks", None)
        self.graphs = Graphs(data.ptr, data.edge_index, self.features, sizes.architecture(), walks)
        if walks is None:
            views = describe(self.graphs, self.features) if settings.uses_profile else {}
            self.views = {"size": views["size"]} if settings.evidence == "size" else views
            if checkpoints:
                checkpoints.put("views", self.views | {"node_walks": self.graphs.walks})

    @cached_property
    def kinds(self) -> Kinds:
        return node_kinds(self.graphs, self.features)

    @cached_property
    def identities(self) -> Hashes:
        return identities(self.graphs, self.features, self.data.graph_ids)

    def observe(
        self,
        roles: Roles,
        novelty: Evidence,
        trainer: Trainer | None,
        motifs: FloatArray | None,
        sample: IntArray | None = None,
    ) -> tuple[Observed, Evaluation | None]:
        """Add what network and motifs make of all graphs, or of a `sample`, to their novelty."""
        chosen = np.arange(len(roles.trains)) if sample is None else sample
        evaluation = trainer.evaluate(chosen, keep=sample is not None) if trainer else None
        errors = {}
        if evaluation and self.is_raw:
            novelty = {RAW: evaluation.score}
        elif evaluation:
            errors[RECONSTRUCTION] = evaluation.statistics
        if motifs is not None:
            inputs = motif_inputs({name: rows[chosen] for name, rows in self.views.items()})
            errors[MOTIFS] = motif_errors(motifs, inputs)[:, None]
        roles = Roles(roles.trains[chosen], roles.taught[chosen])
        return Observed(novelty, errors, roles, self.graphs.sizes[chosen]), evaluation


@dataclass
class AnomalyModel:
    """All that scoring needs. It holds sums and hashes of the site's graphs, but no graph."""

    schema: Schema
    network_settings: NetworkSettings
    detector_settings: DetectorSettings
    false_alarm_rate: float
    learned: Arrays  # what the run's learners keep
    profile: Profile
    device: torch.device
    detector: Detector = field(init=False)
    census: Census = field(init=False)
    roster: Roster = field(init=False)

    def score(self, data: GraphSet, warn: Callable[[str], None] = lambda _: None) -> pd.DataFrame:
        """Return the table of scores.csv. A graph that trained is left out, as in the run."""
        self.warn_if_rate_is_too_low(warn)
        described = Described(data, self.schema, self.network_settings, self.detector_settings)
        roles = self.roster.roles(described.identities)
        return self.judge(described, *self.observe(described, roles))[1]

    def observe(self, described: Described, roles: Roles) -> tuple[Observed, Evaluation | None]:
        graphs, trainer = described.graphs, None
        if self.detector_settings.uses_network:
            network = Network(
                graphs.architecture, graphs.feature_width, seed=0, common_schema=False
            )
            load_module_state(network, self.learned, "network.")
            trainer = Trainer(network, graphs, self.network_settings.schedule(), self.device)
        novelty = self.profile.novelty(described.views, roles.trains)
        return described.observe(roles, novelty, trainer, self.learned.get("motifs.weights"))

    def calibrate(self, described: Described, detector: Detector, roles: Roles) -> None:
        self.detector = detector
        self.census = Census.of(described.kinds, np.repeat(roles.trains, described.graphs.sizes))
        self.roster = Roster.of(roles, described.identities)

    def judge(
        self, described: Described, observed: Observed, evaluation: Evaluation | None
    ) -> tuple[Verdict, pd.DataFrame, FloatArray]:
        """Return the verdict, its table with the most anomalous graph first, and nodes' scores."""
        data, verdict = described.data, self.detector.judge(observed)
        rarity = self.census.rarity(described.kinds)
        by_node = node_scores(data.ptr, verdict.strengths, rarity, evaluation)
        named = top_nodes(data.ptr, by_node, NAMED_NODES).T
        strengths = pd.DataFrame(verdict.strengths)
        table = pd.DataFrame(
            {
                "graph": data.graph_ids,
                "score": verdict.scores.round(6),
                "p_value": verdict.p_values,
                "flagged": verdict.p_values <= self.false_alarm_rate,
                "reason": strengths.idxmax(axis="columns"),
            }
            | {
                f"node_{rank}": np.where(nodes < 0, "", data.node_ids[nodes])
                for rank, nodes in enumerate(named, start=1)
            }
        ).join(strengths.round(2).add_prefix("z_"))
        ranked = table.sort_values(["score", "graph"], ascending=[False, True], ignore_index=True)
        return verdict, ranked, by_node

    def warn_if_rate_is_too_low(self, warn: Callable[[str], None]) -> bool:
        """Say so if no new graph can be flagged, and return whether that is the case."""
        graphs, rate = len(self.detector.normal_scores), self.false_alarm_rate
        if too_low := smallest_rate(graphs) > rate:
            warn(
                f"{graphs} normal graphs are too few for false-alarm-rate={rate:g}, so graphs are "
                f"ranked but none is flagged. The smallest rate that they can keep is "
                f"{math.ceil(smallest_rate(graphs) * 1e6) / 1e6:g}. Train with that rate, or on at "
                f"least {math.ceil(1 / rate) - 1} normal graphs."
            )
        return too_low

    def save(self, model_dir: Path) -> None:
        groups: dict[str, Arrays] = {
            "profile": self.profile.grams,
            "baseline": self.detector.baseline._asdict(),
            "normal": {"scores": self.detector.normal_scores},
            "census": self.census.counts,
            "roster": self.roster._asdict(),
        }
        groups |= {f"held_out.{name}": b._asdict() for name, b in self.detector.held_out.items()}
        groups |= {f"taught.{name}": b._asdict() for name, b in self.detector.taught.items()}
        groups |= {f"trends.{name}": t._asdict() for name, t in self.detector.trends.items()}
        arrays = {f"{group}.{name}": a for group in groups for name, a in groups[group].items()}
        facts = {
            "task": "anomaly",
            "schema": self.schema.model_dump(mode="json"),
            "network": self.network_settings.model_dump(),
            "detector": self.detector_settings.model_dump(),
            "false_alarm_rate": self.false_alarm_rate,
            "weights": self.detector.weights,
            "held_out": list(self.detector.held_out),
            "trends": list(self.detector.trends),
        }
        storage.save(model_dir / FILE, FORMAT, self.learned | arrays, facts)

    @classmethod
    def load(cls, model_dir: Path, device: torch.device) -> Self:
        arrays, facts, _ = storage.load(model_dir / FILE, FORMAT)

        def group(name: str) -> Arrays:
            return under(f"{name}.", arrays)

        model = cls(
            Schema.model_validate(facts["schema"]),
            NetworkSettings.model_validate(facts["network"]),
            DetectorSettings.model_validate(facts["detector"]),
            facts["false_alarm_rate"],
            arrays,
            Profile(group("profile")),
            device,
        )
        model.detector = Detector(
            weights=facts["weights"],
            held_out={name: Baseline(**group(f"held_out.{name}")) for name in facts["held_out"]},
            taught={name: Baseline(**group(f"taught.{name}")) for name in facts["held_out"]},
            trends={name: Trend(**group(f"trends.{name}")) for name in facts["trends"]},
            baseline=Baseline(**group("baseline")),
            normal_scores=arrays["normal.scores"],
        )
        model.census, model.roster = Census(group("census")), Roster(**group("roster"))
        return model
