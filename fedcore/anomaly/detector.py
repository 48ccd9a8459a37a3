"""From evidence to a score and a p-value, with nothing but normal graphs to go by."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fedcore.anomaly.calibration import Baseline, Trend, copy_groups, p_values
from fedcore.anomaly.norms import lookup
from fedcore.anomaly.sketches import Hashes
from fedcore.anomaly.weighting import CLASSIFIER, DEGREES, RAW, RECONSTRUCTION
from fedcore.arrays import BoolArray, FloatArray, IntArray

# Errors count only if this many held-out graphs show what they are usually like.
FEWEST_HELD_OUT = 4

# Arrays by the kind of evidence that they are about.
Evidence = dict[str, FloatArray]


class Roles(NamedTuple):
    """Which graphs were learned from. Network and motifs see only those that are `taught`."""

    copies: IntArray  # how many normal training graphs are left out with this one; 0 for others
    taught: BoolArray
    examples: BoolArray  # the anomalies that the classifier learned from

    @classmethod
    def dealt(cls, trains: BoolArray, examples: BoolArray, digests: Hashes) -> Self:
        """Hold every second training graph out with its copies, in the order of the digests."""
        groups = copy_groups(digests[trains])
        copies, taught = np.zeros(len(trains), np.int64), trains.copy()
        copies[trains], taught[trains] = np.bincount(groups)[groups], groups % 2 == 0
        return cls(copies, taught, examples)

    @property
    def trains(self) -> BoolArray:
        return self.copies > 0

    @property
    def held_out(self) -> BoolArray:
        return self.trains & ~self.taught

    def sampled(self, chosen: IntArray) -> "Roles":
        """Return the roles within a sample, which holds few of any graph's copies."""
        return Roles(self.copies[chosen].clip(0, 1), self.taught[chosen], self.examples[chosen])


class Roster(NamedTuple):
    """The identities of the graphs in each role, by which a saved model knows them again."""

    trains: Hashes  # sorted
    copies: IntArray  # of each of `trains`
    taught: Hashes
    examples: Hashes

    @classmethod
    def of(cls, roles: Roles, identities: Hashes) -> Self:
        trains = np.flatnonzero(roles.trains)
        trains = trains[np.argsort(identities[trains])]
        others = (np.sort(identities[chosen]) for chosen in (roles.taught, roles.examples))
        return cls(identities[trains], roles.copies[trains], *others)

    def roles(self, identities: Hashes) -> Roles:
        copies = np.append(self.copies, 0)[lookup(self.trains, identities)]
        return Roles(copies, np.isin(identities, self.taught), np.isin(identities, self.examples))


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
    parts: Evidence  # what each kind adds to the weighted sum


@dataclass(frozen=True)
class Detector:
    """What the errors, the evidence and the scores of a site's normal graphs look like."""

    weights: dict[str, float]  # of the kinds in use, in the order of `baseline`'s columns
    slacks: dict[str, float]  # deviations that do not count yet: such a kind is a tripwire
    held_out: dict[str, Baseline]
    taught: dict[str, Baseline]
    trends: dict[str, Trend]  # of the kinds that are judged among graphs of the same size
    baseline: Baseline
    normal_scores: FloatArray  # sorted
    mean_copies: float = 1

    @classmethod
    def fit(
        cls,
        observed: Observed,
        weights: Mapping[str, float],
        slacks: Mapping[str, float],
        idle_slack: float = 0,
    ) -> Self:
        """Calibrate on the training graphs among `observed`. A view in which they are all alike
        can tell only of a change, and gets `idle_slack`."""
        novelty, errors, roles, _ = observed
        used = {name: weight for name, weight in weights.items() if name in novelty | errors}
        held_out = {name: Baseline.of(values[roles.held_out]) for name, values in errors.items()}
        taught = {name: Baseline.of(values[roles.taught]) for name, values in errors.items()}
        sized = novelty.keys() & {DEGREES}
        trends = {name: Trend.of(_beside_size(observed, name)[roles.trains]) for name in sized}
        baseline = Baseline.of(_columns(observed, held_out, taught, trends, used)[roles.trains])
        idle = [name for name, varies in zip(used, baseline.varies(), strict=True) if not varies]
        slacks = {name: idle_slack for name in idle if name != CLASSIFIER} | dict(slacks)
        mean_copies = float(1 / np.mean(1 / roles.copies[roles.trains]))
        draft = cls(used, slacks, held_out, taught, trends, baseline, np.zeros(1), mean_copies)
        return replace(draft, normal_scores=np.sort(draft.judge(observed).scores[roles.trains]))

    @property
    def smallest_rate(self) -> float:
        """The lowest p-value that a new graph can get, and so the lowest rate that flags any."""
        return self.mean_copies / (len(self.normal_scores) + self.mean_copies)

    def judge(self, observed: Observed) -> Verdict:
        """Score graphs. `RAW` evidence, the paper's Eq. 6, is the score as it is."""
        roles = observed.roles
        columns = _columns(observed, self.held_out, self.taught, self.trends, self.weights)
        # Errors have left each training graph out already. Doing so twice would inflate its score.
        z = np.where(
            [name in self.held_out for name in self.weights],
            self.baseline.standardize(columns, np.zeros_like(roles.copies)),
            self.baseline.standardize(columns, roles.copies),
        )
        weights = np.array(list(self.weights.values()))
        # Softplus lets one strong sign count in full, however ordinary the graph is otherwise.
        parts = weights * np.logaddexp(0, z - [self.slacks.get(name, 0) for name in self.weights])
        scores = observed.novelty.get(RAW, parts.sum(axis=1) / weights.sum()).astype(np.float64)
        names = [RECONSTRUCTION if name == RAW else name for name in self.weights]
        return Verdict(
            scores,
            p_values(scores, self.normal_scores, roles.trains, self.mean_copies),
            dict(zip(names, z.T, strict=True)),
            dict(zip(names, parts.T, strict=True)),
        )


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
        evidence[name] = trend.level(_beside_size(observed, name), observed.roles.copies)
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
    among_taught = taught.standardize(errors, roles.copies * roles.taught)
    among_held_out = held_out.standardize(errors, roles.copies * roles.held_out)
    return np.where(roles.taught[:, None], among_taught, among_held_out)
