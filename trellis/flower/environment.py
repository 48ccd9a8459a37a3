"""The environment in which Flower and Ray contact nobody on their own account."""

import os
import site
import sys
from pathlib import Path

LOOPBACK = "127.0.0.1"
NO_REPORTING = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this makes Ray use 127.0.0.1 and not look for a route to the internet.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def keep_loopback_direct() -> None:
    """Flower's HTTP client obeys `https_proxy` even for 127.0.0.1, unless `no_proxy` lists it."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if listed != "*" and LOOPBACK not in listed.split(","):
        os.environ["no_proxy"] = f"{listed},{LOOPBACK}".lstrip(",")


def flower_environment(scratch: Path) -> dict[str, str]:
    """Return the caller's environment, with reporting off and Flower's files in `scratch`."""
    # Flower starts its own programs by name, and they must come from this installation.
    path = [str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]
    return {
        **os.environ,
        **NO_REPORTING,
        "FLWR_HOME": str(scratch / "flower"),
        "PATH": os.pathsep.join(path),
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8",
    }


def ray_environment(scratch: Path) -> dict[str, str]:
    """Return what a simulation adds to that environment."""
    # Ray asks the cloud's metadata service who hosts it, even with usage statistics off,
    # unless it finds this file at home. Only Ray is meant to notice the other home.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(scratch),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_TMPDIR": str(scratch),
        "RAY_ADDRESS": "local",
        "RAY_DEDUP_LOGS": "0",
        # Ray then hides no GPU, and sites share them out as they do in the local engine.
        "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
        # Left unset, Ray would make it 1.
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(os.cpu_count()),
    }
