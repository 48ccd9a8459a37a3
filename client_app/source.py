"""Where a site's data comes from, and where its results go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from client_app.accountant import Ledger, ledger_entry
from client_app.checkpoints import Checkpoints
from fedcore.consent import Policy
from fedcore.data import benchmarks
from fedcore.data.forms import SiteData
from fedcore.errors import PolicyError, SettingsError
from fedcore.migration import KEPT
from fedcore.nodes.architecture import BUILT_IN
from fedcore.settings import Settings
from fedcore.settings.model import default_runs_folder

if TYPE_CHECKING:
    from fedcore.data.schema import Schema

# Set by the two simulating engines alone. A real SuperNode may have a `partition-id` too.
SIMULATED = "simulated"


@dataclass(frozen=True)
class Source:
    """A site's data, and its policy."""

    name: str
    data: SiteData
    device: str | None = None
    notices: Sequence[str] = ()
    policy: Policy | None = None  # benchmarks, and objects that the caller holds, need none
    network: str | None = None  # the one network of its own that the site lets a run load

    def require_consent(self, settings: Settings, results: Path) -> None:
        """Refuse what the policy does not allow. `results` is the site's folder in this run."""
        if not (policy := self.policy):
            return
        # A site that joined this run under 0.1.0 has agreed to its score sums or its motifs.
        if _is_unfinished_run_of_version_1(results):
            policy = replace(policy, allow=policy.allow | {"scores"})
            detector = settings.detector.model_copy(update={"motifs": False})
            classifier = settings.classifier.model_copy(update={"fold_all": True})
            settings = settings.model_copy(update={"detector": detector, "classifier": classifier})
        policy.require_consent(self.name, policy.settle(settings))
        if self.ledger and "closed" not in (checkpoints := Checkpoints(results)):
            self.ledger.require_room(settings, ledger_entry(checkpoints))

    def require_own_network(self, settings: Settings) -> None:
        """A real site imports no code that only the coordinator names."""
        network = settings.classifier.network
        if settings.task == "nodes" and network not in (*BUILT_IN, self.network):
            raise PolicyError(
                f"{self.name} refuses classifier.network={network}, which is code that it would "
                f"import. If you trust it, write `network: {network}` in its site.yaml."
            )

    @property
    def ledger(self) -> Ledger | None:
        policy = self.policy
        return Ledger(policy.ledger, policy.epsilon) if policy and policy.epsilon else None


def _is_unfinished_run_of_version_1(results: Path) -> bool:
    current = Checkpoints(results)
    earlier = current if current.are_outdated() else Checkpoints(results / KEPT)
    return earlier.are_outdated() and "closed" not in earlier and "closed" not in current


def has_own_data(settings: Settings, node_config: Mapping[str, Any]) -> bool:
    named = is_simulated(node_config) and bool(settings.site_dirs)
    return "data" in node_config or "source" in node_config or named


def is_simulated(node_config: Mapping[str, Any]) -> bool:
    """Whether the site runs on the coordinator's machine, and so may follow its paths."""
    return node_config.get(SIMULATED) is True


def without_foreign_paths(settings: Settings, node_config: Mapping[str, Any]) -> Settings:
    """Return the settings as a site may use them. A real one reads and writes where it chooses."""
    if is_simulated(node_config):
        return settings
    if settings.site_dirs and "data" not in node_config:
        raise SettingsError(
            "A real SuperNode reads no folder that the coordinator names. Start it with "
            "--node-config 'data=\"/path/to/folder\"'."
        )
    return settings.model_copy(
        update={"out": None, "data_dir": None, "rescore": None, "site_dirs": []}
    )


def open_source(settings: Settings, node_config: Mapping[str, Any]) -> Source:
    if "source" in node_config:  # the local engine hands over what it has already read
        source: Source = node_config["source"]
        return source
    if "data" in node_config:
        return read_source(
            Path(node_config["data"]), settings, node_config.get("name"), node_config
        )
    if not {"partition-id", "num-partitions"} <= node_config.keys():
        raise SettingsError(
            "This SuperNode has no data. Start it with --node-config 'data=\"/path/to/folder\"'."
        )
    index, sites = int(node_config["partition-id"]), int(node_config["num-partitions"])
    if not settings.site_dirs:
        return Source(*benchmarks.load_site(settings, index, sites))
    if (folders := len(settings.site_dirs)) != sites:
        raise SettingsError(
            f"There are {folders} site folders and {sites} SuperNodes. "
            f"Use --federation-config num-supernodes={folders}."
        )
    return read_source(Path(settings.site_dirs[index]), settings)


def read_source(
    path: Path,
    settings: Settings,
    name: str | None = None,
    node_config: Mapping[str, Any] | None = None,
) -> Source:
    """Read a site's own folder, as `trellis check` does, or as its frozen model needs it."""
    from fedcore.data.folder import read_folder, read_for_scoring, site_name

    if settings.rescore_id:
        schema = frozen_schema(name or site_name(path), settings, node_config)
        folder = read_for_scoring(path, schema, settings.task)
    else:
        folder = read_folder(path, settings.task)
    return Source(
        name or folder.name,
        folder.data,
        folder.device,
        folder.notices,
        folder.policy,
        folder.network,
    )


def frozen_model(name: str, settings: Settings, node_config: Mapping[str, Any] | None) -> Path:
    """Return the folder of the model to rescore with. A real site looks among its own results."""
    earlier = settings.model_copy(update={"out": settings.rescore})
    run = str(settings.rescore_id)
    return results_folder(run, name, earlier, node_config or {SIMULATED: True}) / "model"


def frozen_schema(
    name: str, settings: Settings, node_config: Mapping[str, Any] | None = None
) -> "Schema":
    from client_app.rescoring import load_schema

    return load_schema(frozen_model(name, settings, node_config))


def results_folder(run: str, name: str, settings: Settings, node_config: Mapping[str, Any]) -> Path:
    if is_simulated(node_config):
        return Path(str(settings.out)) / "sites" / name
    return Path(node_config.get("out") or default_runs_folder()) / run / "sites" / name
