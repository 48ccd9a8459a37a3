"""A site's delivered detector: its file, and the table of scores that it makes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch

from client_app.anomaly.evidence import Errors, chosen_views, learned_evidence
from fedcore import storage
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.calibration import Baseline, smallest_rate
from fedcore.anomaly.detector import WEIGHTS, Detector, Roles, Verdict
from fedcore.anomaly.network import Network
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.prototype import Prototype
from fedcore.anomaly.reasons import Census, Kinds, node_kinds, node_scores, top_nodes
from fedcore.anomaly.trainer import Trainer
from fedcore.anomaly.views import digests
from fedcore.arrays import Arrays, FloatArray, under
from fedcore.data.forms import GraphSet
from fedcore.data.schema import Schema
from fedcore.settings.detector import DetectorSettings
from fedcore.settings.network import NetworkSettings
from fedcore.weights import load_module_state, module_state

FORMAT = storage.Format("anomaly model", 1)
FILE = "model.safetensors"
NAMED_NODES = 3


@dataclass(frozen=True)
class AnomalyModel:
    """All that scoring needs. It holds sums over the site's graphs, and no graph or id."""

    schema: Schema
    network_settings: NetworkSettings
    detector_settings: DetectorSettings
    false_alarm_rate: float
    network: Network
    feature_width: int
    held_out: Baseline | None  # of the network's errors, if they count
    profile: Profile
    prototype: Prototype | None
    detector: Detector
    census: Census
    device: torch.device

    def score(self, data: GraphSet, warn: Callable[[str], None] = lambda _: None) -> pd.DataFrame:
        """Return the table of scores.csv. Every graph is taken as new, whatever its split."""
        self.warn_if_rate_is_too_low(warn)
        features = self.schema.encode(data.features)
        graphs = Graphs(data.ptr, data.edge_index, features, self.network.architecture)
        roles, errors = Roles.new(len(data.graph_ids)), None
        if self.held_out is not None:
            trainer = Trainer(self.network, graphs, self.network_settings.schedule(), self.device)
            evaluation = trainer.evaluate(np.arange(len(data.graph_ids)), keep=False)
            errors = Errors(evaluation, self.held_out)
        views = chosen_views(graphs, features, self.detector_settings)
        evidence = self.profile.novelty(views, roles.trains) | learned_evidence(
            self.detector_settings, roles, errors, self.prototype, views, digests(graphs, features)
        )
        verdict = self.detector.judge(evidence, roles.trains)
        table, _ = self.explain(data, verdict, node_kinds(graphs, features), errors)
        return table

    def explain(
        self, data: GraphSet, verdict: Verdict, kinds: Kinds, errors: Errors | None
    ) -> tuple[pd.DataFrame, FloatArray]:
        """Return the table, most anomalous graph first, and a score for each of `data`'s nodes."""
        evaluation = errors.evaluation if errors else None
        by_node = node_scores(data.ptr, verdict.strengths, self.census.rarity(kinds), evaluation)
        named = top_nodes(data.ptr, by_node, NAMED_NODES).T
        strengths = pd.DataFrame(verdict.strengths).filter(items=list(WEIGHTS))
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
        return ranked, by_node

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
            "network": module_state(self.network),
            "held_out": self.held_out._asdict() if self.held_out else {},
            "profile": self.profile.grams,
            "prototype": vars(self.prototype) if self.prototype else {},
            "baseline": self.detector.baseline._asdict(),
            "normal": {"scores": self.detector.normal_scores},
            "census": self.census.counts,
        }
        arrays = {f"{group}.{name}": a for group in groups for name, a in groups[group].items()}
        facts = {
            "task": "anomaly",
            "schema": self.schema.model_dump(mode="json"),
            "network": self.network_settings.model_dump(),
            "detector": self.detector_settings.model_dump(),
            "false_alarm_rate": self.false_alarm_rate,
            "feature_width": self.feature_width,
        }
        storage.save(model_dir / FILE, FORMAT, arrays, facts)

    @classmethod
    def load(cls, model_dir: Path, device: torch.device) -> Self:
        arrays, facts = storage.load(model_dir / FILE, FORMAT)

        def group(name: str) -> Arrays:
            return under(f"{name}.", arrays)

        sizes = NetworkSettings.model_validate(facts["network"])
        settings = DetectorSettings.model_validate(facts["detector"])
        network = Network(sizes.architecture(), facts["feature_width"], seed=0, common_schema=False)
        load_module_state(network, group("network"))
        raw = settings.evidence == "raw"
        return cls(
            schema=Schema.model_validate(facts["schema"]),
            network_settings=sizes,
            detector_settings=settings,
            false_alarm_rate=facts["false_alarm_rate"],
            network=network,
            feature_width=facts["feature_width"],
            held_out=Baseline(**group("held_out")) if group("held_out") else None,
            profile=Profile(group("profile")),
            prototype=Prototype(**group("prototype")) if group("prototype") else None,
            detector=Detector(Baseline(**group("baseline")), arrays["normal.scores"], raw),
            census=Census(group("census")),
            device=device,
        )
