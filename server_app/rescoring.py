"""The settings of a run that scores with an earlier run's models."""

import json
from pathlib import Path

from fedcore.errors import RunError, SettingsError
from fedcore.migration import SETTINGS_OF_VERSION_1
from fedcore.settings import Settings, resolve
from fedcore.settings.loading import flatten
from server_app.run_folder import ADJUSTABLE, RunFolder

# Where the data comes from. These are the earlier run's, unless any is given.
SITES = {"site-dirs", "site-names", "sites"}
# These decide a benchmark's data, or what the models send.
KEPT = {"task", "dataset", "seed", "partition", "dirichlet-beta", "normal-class"}
KEPT |= {"labelled-anomalies", "false-alarm-rate", "encrypt"}
FREE = ADJUSTABLE | SITES | {"rescore", "rescore-id", "encrypt", "part-megabytes"}


def rescoring_settings(asked: Settings) -> Settings:
    """Fill in what the run in `asked.rescore` decides, and refuse what contradicts it."""
    folder = RunFolder(Path(str(asked.rescore)).expanduser())
    try:
        summary = json.loads(folder.summary.read_text())
        run, stored = summary["run"], SETTINGS_OF_VERSION_1 | flatten(summary["settings"])
    except (OSError, ValueError, KeyError, TypeError):
        raise RunError(f"{folder.path} holds no finished run to rescore with.") from None
    if stored.get("epsilon"):
        raise SettingsError(
            f"The run in {folder.path} had epsilon, so its models use no neighbor sums. Let each "
            "site use `trellis score`."
        )
    given = flatten(asked.model_dump(exclude_unset=True, exclude={"preset"}))
    for key, value in given.items():
        if key not in FREE and value != stored.get(key):
            raise SettingsError(
                f"The models in {folder.path} are frozen, with {key}={stored.get(key)}. Leave "
                f"{key} out, or train again."
            )
    kept = KEPT | (set() if SITES & given.keys() else SITES)
    keys = {key: value for key, value in stored.items() if key in kept or "classifier." in key}
    # Without neighbor sums, the sites have nothing to tell one another.
    sums = stored["task"] == "nodes" and stored["neighbors"] != "none"
    keys |= {"neighbors": stored["neighbors"]} if sums else {"strategy": "alone"}
    return resolve(keys | {key: given[key] for key in FREE & given.keys()} | {"rescore-id": run})
