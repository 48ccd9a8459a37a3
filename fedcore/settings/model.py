"""Every setting of a run, with its default and its allowed range."""

import os
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from fedcore.settings.classifier import NODES_ROUNDS, ClassifierSettings
from fedcore.settings.clusters import ClusterSettings
from fedcore.settings.detector import DetectorSettings
from fedcore.settings.network import ANOMALY_ROUNDS, NetworkSettings
from fedcore.settings.section import Section

MAX_SITES = 256
DEVICE_PATTERN = r"^(auto|cpu|cuda|cuda:\d+)$"


def default_runs_folder() -> Path:
    """Where results go when no folder is named and the working directory is not the user's."""
    return Path.home() / "trellis-runs"


class Settings(Section):
    """A run's settings. `resolve` builds them from a preset and single keys."""

    task: Literal["anomaly", "nodes"] = "anomaly"
    """Find anomalous graphs, or classify the nodes of one graph."""
    preset: str | None = None
    """A built-in preset, or a YAML file of settings."""
    out: str | None = None
    """The run's folder."""
    resume: bool = False
    """Continue the run in `out` from its last checkpoint."""
    rescore: str | None = None
    """A finished run's folder. Its models score the sites' current data, and nothing is trained."""
    rescore_id: str | None = Field(None, pattern=r"^\w[\w-]*$")
    """That run's id, which is filled in. A real site finds its model by it."""
    dataset: str = "example"
    """The embedded example or a benchmark. A site with its own folder ignores it."""
    data_dir: str | None = None
    """PyG's root for benchmarks: by default `$TRELLIS_DATA`, else the user's cache folder."""
    site_dirs: list[str] = Field(default_factory=list)
    """One folder for each simulated site, as `--site` gives them."""
    site_names: list[str] = Field(default_factory=list)
    """The sites that a real federation waits for; `--federation` takes them from the kit."""
    sites: int | None = Field(None, ge=1, le=MAX_SITES)
    """How many sites to simulate or to wait for. By default the data set decides."""
    rounds: int = Field(
        default_factory=lambda keys: (
            NODES_ROUNDS if keys.get("task") == "nodes" else ANOMALY_ROUNDS
        ),
        ge=1,
    )
    """Training rounds. For `nodes`, the most."""
    seed: int = Field(0, ge=0)
    """The seed of partition, split and training. Keys never come from it."""
    strategy: Literal["cluster", "fedavg", "fedprox", "fedstar", "alone"] = Field(
        default_factory=lambda keys: "fedavg" if keys.get("task") == "nodes" else "cluster"
    )
    """Who averages what with whom."""
    proximal_mu: float = Field(0.01, ge=0)
    """How strongly `fedprox` pulls a site towards the last average."""
    normal_class: int = Field(0, ge=0)
    """The class of a benchmark that counts as normal."""
    labelled_anomalies: int = Field(0, ge=0, le=10_000)
    """How many anomalies each site of a benchmark may train on."""
    partition: Literal["dirichlet", "community"] = "dirichlet"
    """How a benchmark graph is split among sites: class by class, or with few edges between."""
    dirichlet_beta: float = Field(10000, gt=0)
    """How evenly a benchmark's classes are split among sites; 1 is skewed."""
    false_alarm_rate: float = Field(0.05, gt=0, lt=1)
    """The share of normal graphs, or of negative nodes, that get flagged."""
    profile: Literal["local", "shared"] = "local"
    """Whether the profile's statistics are summed within each cluster."""
    anomalies: Literal["local", "shared", "ignored"] = "local"
    """Whose labelled anomalies a site learns from: its own, its whole cluster's, or nobody's."""
    calibration: Literal["local", "pooled"] = Field(
        default_factory=lambda keys: "pooled" if keys.get("profile") == "shared" else "local"
    )
    """Whose normal graphs set the threshold. By default it is `pooled` if the profile is shared."""
    neighbors: Literal["scores", "none", "labels", "features-1hop", "features-2hop"] = Field(
        default_factory=lambda keys: "none" if keys.get("strategy") == "alone" else "scores"
    )
    """What is summed over edges between sites. Unset, it is `none` unless all allow `scores`."""
    epsilon: float | None = Field(None, ge=0.01, le=100)
    """Differential privacy for the whole run. What has no noised form then stays at the sites."""
    delta: float = Field(1e-6, gt=0, lt=0.1)
    """The chance that the bound of `epsilon` fails."""
    quorum: float = Field(0.5, gt=0, le=1)
    """The share of sites that a round needs."""
    deadline: float = Field(600, gt=0)
    """The seconds that an exchange waits for replies, and a run for its sites."""
    encrypt: bool = True
    """Whether sums travel under CKKS."""
    device: str = Field("auto", pattern=DEVICE_PATTERN)
    """`auto`, `cpu`, `cuda` or `cuda:N`. A site's own setting wins."""
    part_megabytes: float = Field(64, gt=0)
    """The most that a site sends of a neighbor sum in one exchange."""
    threads: int | None = Field(None, ge=1)
    """CPU threads for each site: by default its cores, or one below 250,000 nodes and edges."""
    pages: bool = True
    """Whether to write `report.html` and each site's page."""

    network: NetworkSettings = NetworkSettings()
    clusters: ClusterSettings = ClusterSettings()
    detector: DetectorSettings = DetectorSettings()
    classifier: ClassifierSettings = ClassifierSettings()

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.task == "nodes" and self.strategy in ("cluster", "fedstar"):
            raise ValueError(f"strategy={self.strategy} is for task=anomaly. Use fedavg.")
        if self.strategy == "alone" and (self.profile, self.neighbors) != ("local", "none"):
            raise ValueError("strategy=alone shares nothing. Leave profile and neighbors unset.")
        if self.strategy == "alone" and (self.anomalies == "shared" or self.calibration != "local"):
            raise ValueError(
                "strategy=alone shares nothing. Leave anomalies and calibration unset."
            )
        if self.site_dirs and self.sites not in (None, len(self.site_dirs)):
            raise ValueError(f"sites={self.sites}, but {len(self.site_dirs)} folders were given.")
        if self.rescore_id and self.epsilon:
            raise ValueError("Neighbor sums have no private form, so rescore takes no epsilon.")
        if self.resume and not self.out:
            raise ValueError("resume needs out, the folder of the run to continue.")
        return self

    def without_unasked_scores(self) -> Self:
        """Return the settings for sites of which some do not allow score sums."""
        unasked = self.task == "nodes" and "neighbors" not in self.model_fields_set
        return self.model_copy(update={"neighbors": "none"}) if unasked else self

    def to_store(self) -> str:
        """Return JSON with every key but an unset `neighbors`, which the sites' hellos settle."""
        unsettled = self.without_unasked_scores() != self
        return self.model_dump_json(exclude={"neighbors"} if unsettled else None)

    def at_home(self) -> Self:
        """Return the settings of the part of a private run that each site does alone."""
        alone = {"strategy": "alone", "neighbors": "none", "profile": "local"}
        anomalies = "ignored" if self.anomalies == "ignored" else "local"
        return self.model_copy(update=alone | {"anomalies": anomalies, "calibration": "local"})

    @property
    def is_blended(self) -> bool:
        """Only score sums blend a GCN, which is otherwise the baseline that it is in the papers."""
        network, blend = self.classifier.network, self.classifier.blend
        return self.neighbors in ("scores", "labels") or (blend and network != "gcn")

    @property
    def grows_trees(self) -> bool:
        return self.is_blended and self.classifier.trees

    @property
    def learns_from_anomalies(self) -> bool:
        """Whether labelled anomalies teach a classifier, which reads the profile's views."""
        return self.anomalies != "ignored" and self.detector.evidence in ("all", "profile")

    @property
    def data_root(self) -> Path:
        """The folder in which benchmarks are kept."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trellis"
        return Path(self.data_dir or os.environ.get("TRELLIS_DATA") or cache).expanduser()
