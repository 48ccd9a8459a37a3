"""A site's delivered detector: its file, and the table of scores that it makes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch

from client_app.anomaly.evidence import chosen_views, observe
from fedcore import storage
from fedcore.anomaly.batches import Graphs
from fedcore.anomaly.calibration import Baseline, Trend, smallest_rate
from fedcore.anomaly.colors import identities
from fedcore.anomaly.detector import Detector, Roster, Verdict
from fedcore.anomaly.motifs import motif_errors, motif_inputs
from fedcore.anomaly.network import Network
from fedcore.anomaly.profile import Profile
from fedcore.anomaly.reasons import Census, Kinds, node_kinds, node_scores, top_nodes
from fedcore.anomaly.trainer import Evaluation, Trainer
from fedcore.arrays import Arrays, FloatArray, under
from fedcore.data.forms import GraphSet
from fedcore.data.schema import Schema
from fedcore.settings.detector import DetectorSettings
from fedcore.settings.network import NetworkSettings
from fedcore.weights import load_module_state, module_state

FORMAT = storage.Format("anomaly model", 2)
FILE = "model.safetensors"
NAMED_NODES = 3


@dataclass(frozen=True)
class AnomalyModel:
    """All that scoring needs. It holds sums and hashes of the site's graphs, but no graph."""

    schema: Schema
    network_settings: NetworkSettings
    detector_settings: DetectorSettings
    false_alarm_rate: float
    network: Network
    feature_width: int
    profile: Profile
    motifs: FloatArray | None
    detector: Detector
    census: Census
    roster: Roster
    device: torch.device

    def score(self, data: GraphSet, warn: Callable[[str], None] = lambda _: None) -> pd.DataFrame:
        """Return the table of scores.csv. A graph that trained is left out, as in the run."""
        self.warn_if_rate_is_too_low(warn)
        features = self.schema.encode(data.features)
        graphs = Graphs(data.ptr, data.edge_index, features, self.network.architecture)
        settings = self.detector_settings
        roles = self.roster.roles(identities(graphs, features, data.graph_ids))
        views = chosen_views(graphs, features, settings)
        evaluation, left_over = None, None
        if settings.uses_network:
            trainer = Trainer(self.network, graphs, self.network_settings.schedule(), self.device)
            evaluation = trainer.evaluate(np.arange(len(data.graph_ids)), keep=False)
        if self.motifs is not None:
            left_over = motif_errors(self.motifs, motif_inputs(views))
        novelty = self.profile.novelty(views, roles.trains)
        observed = observe(settings, roles, graphs.sizes, novelty, evaluation, left_over)
        verdict = self.detector.judge(observed)
        table, _ = self.explain(data, verdict, node_kinds(graphs, features), evaluation)
        return table

    def explain(
        self, data: GraphSet, verdict: Verdict, kinds: Kinds, evaluation: Evaluation | None
    ) -> tuple[pd.DataFrame, FloatArray]:
        """Return the table, most anomalous graph first, and a score for each of `data`'s nodes."""
        by_node = node_scores(data.ptr, verdict.strengths, self.census.rarity(kinds), evaluation)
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
            "profile": self.profile.grams,
            "motifs": {} if self.motifs is None else {"weights": self.motifs},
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
            "feature_width": self.feature_width,
        }
        storage.save(model_dir / FILE, FORMAT, arrays, facts)

    @classmethod
    def load(cls, model_dir: Path, device: torch.device) -> Self:
        arrays, facts, _ = storage.load(model_dir / FILE, FORMAT)

        def group(name: str) -> Arrays:
            return under(f"{name}.", arrays)

        sizes = NetworkSettings.model_validate(facts["network"])
        settings = DetectorSettings.model_validate(facts["detector"])
        network = Network(sizes.architecture(), facts["feature_width"], seed=0, common_schema=False)
        load_module_state(network, group("network"))
        detector = Detector(
            weights=facts["weights"],
            held_out={name: Baseline(**group(f"held_out.{name}")) for name in facts["held_out"]},
            taught={name: Baseline(**group(f"taught.{name}")) for name in facts["held_out"]},
            trends={name: Trend(**group(f"trends.{name}")) for name in facts["trends"]},
            baseline=Baseline(**group("baseline")),
            normal_scores=arrays["normal.scores"],
        )
        return cls(
            schema=Schema.model_validate(facts["schema"]),
            network_settings=sizes,
            detector_settings=settings,
            false_alarm_rate=facts["false_alarm_rate"],
            network=network,
            feature_width=facts["feature_width"],
            profile=Profile(group("profile")),
            motifs=arrays.get("motifs.weights"),
            detector=detector,
            census=Census(group("census")),
            roster=Roster(**group("roster")),
            device=device,
        )
