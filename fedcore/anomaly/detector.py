"""From evidence to a score and a p-value, with nothing but normal graphs to go by."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fedcore.anomaly.calibration import Baseline, p_values
from fedcore.anomaly.sketches import Hashes
from fedcore.anomaly.views import VIEWS
from fedcore.arrays import BoolArray, FloatArray

PROTOTYPE = "prototype"
RECONSTRUCTION = "reconstruction"
WEIGHTS = {name: view.weight for name, view in VIEWS.items()} | {PROTOTYPE: 2, RECONSTRUCTION: 1}

# For each kind of evidence, a value for each graph. Higher is more unusual.
Evidence = dict[str, FloatArray]


class Roles(NamedTuple):
    """Which graphs were learned from. The network sees only those that are `taught`."""

    trains: BoolArray
    taught: BoolArray

    @classmethod
    def new(cls, graphs: int) -> Self:
        """Return the roles of graphs that had no part in training."""
        return cls(np.zeros(graphs, bool), np.zeros(graphs, bool))

    @classmethod
    def halved(cls, trains: BoolArray, digests: Hashes) -> Self:
        """Hold half of the training graphs out, chosen by content so that order has no say."""
        candidates = np.flatnonzero(trains)
        ranked = candidates[np.argsort(digests[candidates], kind="stable")]
        taught = trains.copy()
        taught[ranked[: len(ranked) // 2]] = False
        return cls(trains, taught)

    @property
    def held_out(self) -> BoolArray:
        return self.trains & ~self.taught


def reconstruction_novelty(statistics: FloatArray, held_out: Baseline, roles: Roles) -> FloatArray:
    """Return how unusual the four error statistics [graphs, 4] are, whether high or low.

    A network rebuilds what it was taught a little better. So those graphs are compared with each
    other, and all the rest with the `held_out` ones.
    """
    z = held_out.standardize(statistics, roles.held_out)
    taught = statistics[roles.taught]
    z[roles.taught] = Baseline.of(taught).standardize(taught, np.ones(len(taught), bool))
    return np.sqrt(np.square(z).mean(axis=1))


class Verdict(NamedTuple):
    scores: FloatArray
    p_values: FloatArray
    strengths: Evidence  # in deviations above the normal graphs' mean


@dataclass(frozen=True)
class Detector:
    """What the evidence and the scores of a site's normal graphs look like.

    A `raw` detector takes its one kind of evidence as the score, as the paper does with Eq. 6.
    """

    baseline: Baseline
    normal_scores: FloatArray  # sorted
    raw: bool

    @classmethod
    def fit(cls, evidence: Evidence, trains: BoolArray, *, raw: bool) -> Self:
        """Calibrate on the graphs that `trains` marks."""
        baseline = Baseline.of(_columns(evidence)[trains])
        scores = cls(baseline, np.zeros(1), raw).judge(evidence, trains).scores
        return cls(baseline, np.sort(scores[trains]), raw)

    def judge(self, evidence: Evidence, trains: BoolArray) -> Verdict:
        """Score graphs, of which those that `trains` marks were calibrated on."""
        names, columns = sorted(evidence), _columns(evidence)
        z = self.baseline.standardize(columns, trains)
        # Softplus lets one strong sign count in full, however ordinary the graph is otherwise.
        combined = np.average(np.logaddexp(0, z), axis=1, weights=[WEIGHTS[n] for n in names])
        scores = columns[:, 0] if self.raw else combined
        strengths = dict(zip(names, z.T, strict=True))
        return Verdict(scores, p_values(scores, self.normal_scores, trains), strengths)


def _columns(evidence: Evidence) -> FloatArray:
    return np.column_stack([evidence[name] for name in sorted(evidence)]).astype(np.float64)
