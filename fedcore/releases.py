"""The catalogue of all that can leave a site. A site sends nothing that is not listed here."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from fedcore import extensions

if TYPE_CHECKING:  # learners name their releases, and need no settings model
    from fedcore.settings import Settings


class Route(Enum):
    """How a release travels, and who reads it."""

    CLEAR = "the coordinator"
    BOUNDARY = "the coordinator, which plans each site's routes from it"
    NOTE = "all sites"
    SUM = "the group's sites, as a sum"
    MEAN = "the group's sites, as a weighted mean"
    SCALE = "the sites with the same columns, as a sum"
    EDGES = "the owner of each adjacent node, as a sum"
    RELAY = "the sites adjacent to each node"


ENCRYPTED = (Route.SUM, Route.MEAN, Route.SCALE, Route.EDGES, Route.RELAY)
# What sites need to find each other's nodes and add to them, with no training.
UNTRAINED = (Route.CLEAR, Route.NOTE, Route.BOUNDARY, Route.EDGES, Route.RELAY)


@dataclass(frozen=True, eq=False)
class Release:
    """One kind of thing that leaves a site."""

    name: str
    route: Route
    shows: str  # what its reader learns
    used: "Callable[[Settings], bool]"
    consent: str | None = None  # the word that `site.yaml` must list under `allow:`
    # No value is larger in magnitude than `limit`, and each is rounded to a multiple of `step`.
    # A mean has the bounds of weights. In a neighbor sum, `limit` is for one node's part of a term;
    # without one, the sites first agree on bounds for the values at hand.
    limit: float | None = None
    step: float = 1
    signed: bool = True
    noised: bool = False  # each site adds a share of noise, sized for `fewest_terms`
    # Under `epsilon`, a release is sent only if it has a `sensitivity`, the most that one unit can
    # change a term by in length, or is `structural`. Each sending spends this share of the budget.
    sensitivity: float = 0
    budget: float = 0
    structural: bool = False
    missable: bool = False  # a site that misses this sum can make do with the others' total
    superseding: bool = False  # a site that was away needs only the latest total

    @property
    def has_private_form(self) -> bool:
        return self.structural or bool(self.sensitivity)

    def fewest_terms(self, group_size: int) -> int:
        """Return how many sites must have added to a total for it to be handed out."""
        return min(max(3, -(-group_size // 2)), group_size) if self.noised else 1

    def reader(self, settings: "Settings") -> str:
        in_the_clear = self.route in ENCRYPTED and not settings.encrypt
        return self.route.value + ("; the coordinator reads each term" if in_the_clear else "")


_DECLARED: dict[str, Release] = {}


def declare(release: Release) -> Release:
    """Enter a release in the catalogue."""
    if _DECLARED.setdefault(release.name, release) is not release:
        raise ValueError(f"Two releases are called {release.name!r}.")
    return release


def catalogue(settings: "Settings | None" = None) -> dict[str, Release]:
    """Return by name the releases that a run with these settings may send, or else all."""
    _import_extensions()
    if settings is None:
        return dict(_DECLARED)
    used = (each for each in _DECLARED.values() if each.used(settings))
    if settings.rescore_id:
        used = (each for each in used if each.route in UNTRAINED or each is BOUNDS)
    return {each.name: each for each in used if not settings.epsilon or each.has_private_form}


def left_out(settings: "Settings") -> list[str]:
    """Return the releases that `epsilon` keeps at the sites."""
    sent = catalogue(settings)
    return [name for name, each in catalogue().items() if each.used(settings) and name not in sent]


@cache
def _import_extensions() -> None:
    for module in pkgutil.iter_modules(extensions.__path__, f"{extensions.__name__}."):
        import_module(module.name)


def always(settings: "Settings") -> bool:
    return True


def federated(settings: "Settings") -> bool:
    return settings.strategy != "alone"


def for_anomaly(settings: "Settings") -> bool:
    return federated(settings) and settings.task == "anomaly"


def for_nodes(settings: "Settings") -> bool:
    return federated(settings) and settings.task == "nodes"


def private(settings: "Settings") -> bool:
    return for_nodes(settings) and bool(settings.epsilon)


def agreeing(settings: "Settings") -> bool:
    """Whether sites have anything to add up, and so need one key and one schema."""
    return private(settings) if settings.epsilon else federated(settings)


def blended(settings: "Settings") -> bool:
    return for_nodes(settings) and settings.is_blended


def with_trees(settings: "Settings") -> bool:
    return for_nodes(settings) and settings.grows_trees


def with_network(settings: "Settings") -> bool:
    return for_nodes(settings) and settings.classifier.network != "none"


def summing(*kinds: str) -> "Callable[[Settings], bool]":
    return lambda settings: for_nodes(settings) and settings.neighbors in kinds


# fmt: off
HELLO = declare(Release(
    "hello", Route.CLEAR,
    "The site's name and signed public key, whether it allows `scores`, and its numbers of "
    "graphs, nodes, edges and training examples. Other sites get the name, the key, and the "
    "numbers summed over all sites.", always, structural=True))
STEP = declare(Release(
    "step", Route.CLEAR, "Which step of the job the site has reached.", always, structural=True))
METRICS = declare(Release(
    "metrics", Route.CLEAR,
    "The site's loss and test figures, by class number too, and how many examples each is over. "
    "One over fewer than 10, or that compares fewer than 3 of a class, is withheld. Under "
    "`epsilon`, only benchmarks send any.", always,
    structural=True))
COUNTS = declare(Release(
    "counts", Route.CLEAR, "How many graphs were flagged, or edges not confirmed.", always))
FAILURE = declare(Release(
    "failure", Route.CLEAR, "The kind of an error, never a value of the site's own data.", always,
    structural=True))

RUN_KEY = declare(Release(
    "run key", Route.NOTE, "The key that one site makes for all, wrapped for each.", agreeing,
    structural=True))
OUTLINE = declare(Release(
    "outline", Route.NOTE,
    "The names and kinds of columns, the names of classes, and the number of categories to a "
    "power of two. Category values are hashed, never listed.", agreeing, structural=True))
SCHEMA = declare(Release(
    "schema id", Route.CLEAR, "A keyed fingerprint of the agreed columns.", agreeing,
    structural=True))
MAGNITUDES = declare(Release(
    "magnitudes", Route.SCALE, "Each numeric column's typical size.", federated, limit=2.0**24))
MOMENTS = declare(Release(
    "moments", Route.SCALE, "Each numeric column's count, mean and deviation.", federated,
    limit=2.0**24))

PROFILE = declare(Release(
    "profile", Route.SUM, "Second moments of the normal graphs' descriptions.",
    lambda settings: for_anomaly(settings) and settings.profile == "shared"
    and settings.detector.uses_profile, consent="profile"))
EMBEDDING = declare(Release(
    "embedding", Route.CLEAR,
    "The mean of the site's graph embeddings, with noise, and their spread, by which sites are "
    "clustered. With `clusters.embedding=trained`, their exact mean, maximum and minimum.",
    lambda settings: settings.strategy == "cluster" and (
        settings.detector.uses_network or PROFILE.used(settings) or CLASS_SIZES.used(settings)
        or SCORE_HISTOGRAM.used(settings))))
AUTOENCODER = declare(Release(
    "autoencoder", Route.MEAN, "FedCIGAR's shared weights, with noise.",
    lambda settings: for_anomaly(settings) and settings.detector.uses_network, superseding=True))
MOTIFS = declare(Release(
    "motifs", Route.MEAN, "The main directions in which normal graphs vary, with noise.",
    lambda settings: for_anomaly(settings) and settings.strategy != "fedstar"
    and settings.detector.uses_motifs, consent="profile", noised=True, superseding=True))
CLASS_SIZES: Release = declare(Release(
    "class sizes", Route.SUM,
    "How many normal graphs and labelled anomalies teach the classifier, and how widely they vary.",
    lambda settings: for_anomaly(settings) and settings.anomalies == "shared"
    and settings.learns_from_anomalies, consent="anomalies", limit=2.0**30, step=2.0**-4))
CLASSIFIER_GRADIENT = declare(Release(
    "classifier gradient", Route.SUM,
    "The gradients of a logistic regression of labelled anomalies against normal graphs. They show "
    "what those anomalies are like, and can show that a given graph is among either.",
    CLASS_SIZES.used, consent="anomalies", limit=8, step=2.0**-18))
CLASSIFIER_GAIN = declare(Release(
    "classifier gain", Route.SUM,
    "How much higher the labelled anomalies rank with the classifier, under cross-validation.",
    CLASS_SIZES.used, consent="anomalies", limit=2.0**22, step=2.0**-12))
SCORE_HISTOGRAM: Release = declare(Release(
    "score histogram", Route.SUM, "How many normal training graphs have each score.",
    lambda settings: for_anomaly(settings) and settings.calibration == "pooled", limit=2.0**31))

BOUNDARY = declare(Release(
    "boundary", Route.BOUNDARY,
    "Keyed pseudonyms of the nodes on edges between sites, with their owners and adjacent sites. "
    "A site learns which of its halo nodes share an owner, but not who that is.",
    lambda settings: for_nodes(settings) and settings.neighbors != "none"))
BOUNDS = declare(Release(
    "bounds", Route.SUM,
    "The largest term of a neighbor sum, and whether any is fractional or negative. The "
    "coordinator sees the bound on the total.", BOUNDARY.used, limit=2.0**31))
CLASS_SCORES = declare(Release(
    "class scores", Route.EDGES,
    "Predicted class probabilities, and how many were added. They often show an adjacent node's "
    "predicted class.",
    summing("scores"), consent="scores", limit=1, step=2.0**-10, signed=False))
LABEL_SUMS = declare(Release(
    "label sums", Route.EDGES,
    "Training labels, and the other nodes' class probabilities. They often show an adjacent "
    "node's label.", summing("labels"), consent="labels", limit=1, step=2.0**-10, signed=False))
RISK_LEVELS = declare(Release(
    "risk levels", Route.EDGES,
    "With a positive class, how likely a node is to have it and how likely its neighbors are, each "
    "as one of 8 levels. They often show an adjacent node's levels, and so may narrow down a "
    "column that decides them.",
    lambda settings: CLASS_SCORES.used(settings) and settings.grows_trees,
    consent="scores", limit=1, step=2.0**-10, signed=False))
FEATURE_SUMS = declare(Release(
    "feature sums", Route.EDGES,
    "Feature rows, with the edge summaries. Many can be solved for exactly.",
    summing("features-1hop", "features-2hop"), consent="features", step=2.0**-10))
RELAYED_SUMS = declare(Release(
    "relayed sums", Route.RELAY, "Each boundary node's whole feature sum, and its degree.",
    summing("features-2hop"), consent="features"))
CLASS_AFFINITY = declare(Release(
    "class affinity", Route.SUM, "Which classes tend to be adjacent.",
    summing("scores", "labels"), limit=2.0**24, step=2.0**-10))
FEATURE_COUNTS = declare(Release(
    "feature counts", Route.SUM,
    "How many nodes have each 0/1 column, hashed category or sparse feature, in which a guessed "
    "value can be looked up. A site adds only counts of 3 or more.", blended, limit=2.0**31))
LINEAR_WEIGHTS = declare(Release(
    "linear weights", Route.MEAN, "The weights of logistic regressions on a node's row.", blended))
CLASS_COUNTS = declare(Release(
    "class counts", Route.SUM,
    "Where there are two classes, how many train and val nodes have each.", for_nodes,
    limit=2.0**31))
SUMMARY_SCALES = declare(Release(
    "summary scales", Route.SUM,
    "The typical size, count, mean and deviation of each summary of a node's edges.", with_trees,
    limit=2.0**24))
TREE_SHAPES = declare(Release(
    "tree shapes", Route.SUM,
    "The splits of small trees, on a fixed grid, and not whose they are. Each leaf holds at least "
    "20 of the proposer's nodes.", with_trees, limit=2.0**24))
LEAF_SUMS = declare(Release(
    "leaf sums", Route.SUM,
    "The gradients and Hessians in each leaf of those trees, which tell its mix of classes, and "
    "their validation loss. A site adds nothing to a leaf where it has under 5 nodes.", with_trees,
    limit=2.0**24, step=2.0**-8))
SCORE_COUNTS = declare(Release(
    "score counts", Route.SUM,
    "With a positive class, a histogram of the negative validation nodes' scores.", for_nodes,
    limit=2.0**31, missable=True))
BLEND_STATISTICS = declare(Release(
    "blend statistics", Route.SUM, "The blend's validation loss, gradient and Hessian.", blended,
    limit=2.0**22, step=2.0**-10))
NETWORK_WEIGHTS = declare(Release(
    "network weights", Route.MEAN, "The weights of the graph network.", with_network))
VALIDATION_GAIN = declare(Release(
    "validation gain", Route.SUM,
    "How much better a round's network does on validation nodes than the best so far.",
    with_network, limit=2.0**26, step=2.0**-6))

GRADIENT_STEPS = 15
NOISY_HISTOGRAMS = declare(Release(
    "noisy histograms", Route.SUM, "Each numeric column's histogram, and the classes' sizes.",
    private, limit=2.0**28, step=2.0**-16, noised=True, sensitivity=2**0.5, budget=0.1))
NOISY_GRADIENT = declare(Release(
    "noisy gradient", Route.SUM, "The clipped gradients of a logistic regression on a node's row.",
    private, limit=2.0**22, step=2.0**-16, noised=True, sensitivity=2, budget=0.9 / GRADIENT_STEPS))
# fmt: on
