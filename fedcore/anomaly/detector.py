"""From evidence to a score and a p-value, with nothing but normal graphs to go by."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fedcore.anomaly.calibration import Baseline, Trend, p_values
from fedcore.anomaly.sketches import Hashes
from fedcore.anomaly.views import DEGREES, VIEWS
from fedcore.arrays import BoolArray, FloatArray, IntArray

MOTIFS, RECONSTRUCTION, RAW = "motifs", "reconstruction", "raw"
RECONSTRUCTION_WEIGHT = 0.5
MOTIFS_WEIGHT = 12
# Where nodes have no features, their degrees are all that tells them apart.
BARE_DEGREES_WEIGHT = 3
# Errors count only if this many held-out graphs show what they are usually like.
FEWEST_HELD_OUT = 4

# Arrays by the kind of evidence that they are about.
Evidence = dict[str, FloatArray]


def evidence_weights(group_gain: float, *, featureless: bool = False) -> dict[str, float]:
    """Return each kind's weight in the score, at a site whose group has `group_gain`
    times its graphs. The motifs train on half of them, so they count once that half outnumbers
    the site's own graphs, which the profile knows better.
    """
    return {name: view.weight for name, view in VIEWS.items()} | {
        DEGREES: BARE_DEGREES_WEIGHT if featureless else VIEWS[DEGREES].weight,
        MOTIFS: MOTIFS_WEIGHT * math.log10(min(max(group_gain / 2, 1), 10)),
        RECONSTRUCTION: RECONSTRUCTION_WEIGHT,
        RAW: 1,
    }


class Roles(NamedTuple):
    """Which graphs were learned from. Network and motifs see only those that are `taught`."""

    trains: BoolArray
    taught: BoolArray

    @classmethod
    def halved(cls, trains: BoolArray, digests: Hashes) -> Self:
        """Hold every second training graph out, in an order that their content decides."""
        candidates = np.flatnonzero(trains)
        taught = trains.copy()
        taught[candidates[np.argsort(digests[candidates], kind="stable")[1::2]]] = False
        return cls(trains, taught)

    @property
    def held_out(self) -> BoolArray:
        return self.trains & ~self.taught


class Roster(NamedTuple):
    """The identities of the graphs in each role, by which a saved model knows them again."""

    trains: Hashes
    taught: Hashes

    @classmethod
    def of(cls, roles: Roles, identities: Hashes) -> Self:
        return cls(*(np.sort(identities[chosen]) for chosen in roles))

    def roles(self, identities: Hashes) -> Roles:
        return Roles(*(np.isin(identities, known) for known in self))


class Observed(NamedTuple):
    """What is known about some graphs."""

    # [graphs] for each kind that is ready to use: higher is more unusual.
    novelty: Evidence
    # [graphs, k] for each trained model. These are lower for the graphs that it was taught.
    errors: Evidence
    roles: Roles
    nodes: IntArray  # [graphs]


class Verdict(NamedTuple):
    scores: FloatArray
    p_values: FloatArray
    strengths: Evidence  # in deviations above the normal graphs' mean


@dataclass(frozen=True)
class Detector:
    """What the errors, the evidence and the scores of a site's normal graphs look like."""

    weights: dict[str, float]  # of the kinds in use, in the order of `baseline`'s columns
    held_out: dict[str, Baseline]
    taught: dict[str, Baseline]
    trends: dict[str, Trend]  # of the kinds that are judged among graphs of the same size
    baseline: Baseline
    normal_scores: FloatArray  # sorted

    @classmethod
    def fit(cls, observed: Observed, weights: dict[str, float]) -> Self:
        """Calibrate on the training graphs among `observed`."""
        novelty, errors, roles, _ = observed
        used = {name: weight for name, weight in weights.items() if name in novelty | errors}
        held_out = {name: Baseline.of(values[roles.held_out]) for name, values in errors.items()}
        taught = {name: Baseline.of(values[roles.taught]) for name, values in errors.items()}
        sized = novelty.keys() & {DEGREES}
        trends = {name: Trend.of(_beside_size(observed, name)[roles.trains]) for name in sized}
        baseline = Baseline.of(_columns(observed, held_out, taught, trends, used)[roles.trains])
        unfinished = cls(used, held_out, taught, trends, baseline, np.zeros(1))
        scores = unfinished.judge(observed).scores
        return replace(unfinished, normal_scores=np.sort(scores[roles.trains]))

    def judge(self, observed: Observed) -> Verdict:
        """Score graphs. `RAW` evidence, the paper's Eq. 6, is the score as it is."""
        trains = observed.roles.trains
        columns = _columns(observed, self.held_out, self.taught, self.trends, self.weights)
        # Errors have left each training graph out already. Doing so twice would inflate its score.
        z = np.where(
            [name in self.held_out for name in self.weights],
            self.baseline.standardize(columns, np.zeros_like(trains)),
            self.baseline.standardize(columns, trains),
        )
        slack = [VIEWS[name].slack if name in VIEWS else 0 for name in self.weights]
        # Softplus lets one strong sign count in full, however ordinary the graph is otherwise.
        combined = np.average(
            np.logaddexp(0, z - slack), axis=1, weights=list(self.weights.values())
        )
        scores = observed.novelty.get(RAW, combined).astype(np.float64)
        names = [RECONSTRUCTION if name == RAW else name for name in self.weights]
        strengths = dict(zip(names, z.T, strict=True))
        return Verdict(scores, p_values(scores, self.normal_scores, trains), strengths)


def _columns(
    observed: Observed,
    held_out: dict[str, Baseline],
    taught: dict[str, Baseline],
    trends: dict[str, Trend],
    names: Iterable[str],
) -> FloatArray:
    """Return [graphs, kinds], in which a training graph fares like a new one."""
    evidence = dict(observed.novelty)
    for name, trend in trends.items():
        evidence[name] = trend.level(_beside_size(observed, name), observed.roles.trains)
    for name, errors in observed.errors.items():
        z = _among_equals(errors, held_out[name], taught[name], observed.roles)
        # An unusual graph can be easier to reconstruct than normal ones, so both directions count.
        evidence[name] = np.sqrt(np.square(z).mean(axis=1)) if name == RECONSTRUCTION else z[:, 0]
    return np.column_stack([evidence[name] for name in names])


def _beside_size(observed: Observed, name: str) -> FloatArray:
    return np.column_stack([np.log(observed.nodes), observed.novelty[name]])


def _among_equals(
    errors: FloatArray, held_out: Baseline, taught: Baseline, roles: Roles
) -> FloatArray:
    """Standardise taught graphs' errors among themselves, and all others among the held-out."""
    if held_out.size < FEWEST_HELD_OUT:
        return np.zeros(errors.shape)
    among_taught = taught.standardize(errors, roles.taught)
    among_held_out = held_out.standardize(errors, roles.held_out)
    return np.where(roles.taught[:, None], among_taught, among_held_out)
