"""What the wheel and Flower's app bundle hold."""

import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from fedcore.version import RELEASE
from trellis.flower.environment import flower_environment

ROOT = Path(__file__).parents[1]
MANIFEST = tomllib.loads((ROOT / "pyproject.toml").read_text())
BUNDLED = ("fedcore", "server_app", "client_app")


@pytest.fixture
def checkout(tmp_path):
    """A copy of the project with a run's results and a site's data lying in it."""
    folder = tmp_path / "trellis"
    for package in (*BUNDLED, "trellis"):
        shutil.copytree(
            ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for stray in ("out/summary.json", "out/metrics.jsonl", "lab/site.yaml", "lab/notes.py"):
        (folder / stray).parent.mkdir(exist_ok=True)
        (folder / stray).write_text("{}")
    return folder


def files_of(folder, packages):
    paths = (path for package in packages for path in (folder / package).rglob("*.*"))
    return {path.relative_to(folder).as_posix() for path in paths}


def test_the_bundle_holds_code_and_presets_only(checkout, tmp_path):
    expected = files_of(checkout, BUNDLED)
    subprocess.run(["flwr", "build"], cwd=checkout, env=flower_environment(tmp_path), check=True)
    bundled = set(zipfile.ZipFile(next(checkout.glob("*.fab"))).namelist())
    assert bundled - {"pyproject.toml", "LICENSE", ".info/CONTENT"} == expected


def test_the_wheel_holds_every_file_of_the_packages(checkout):
    expected = files_of(checkout, (*BUNDLED, "trellis"))
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=checkout, check=True, capture_output=True)
    packed = zipfile.ZipFile(next(checkout.glob("dist/*.whl"))).namelist()
    assert {name for name in packed if ".dist-info" not in name} == expected


def test_flower_installs_no_dependency_at_run_time():
    project = MANIFEST["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    names = {re.match(r"[\w-]+", needed)[0] for group in groups for needed in group}
    assert names == set(MANIFEST["tool"]["uv"]["exclude-dependencies"])


def test_the_release_is_that_of_the_manifest():
    assert MANIFEST["project"]["version"] == RELEASE


def test_the_changelog_begins_with_this_release_and_names_its_formats():
    from client_app import accountant, checkpoints
    from client_app.anomaly import model_file
    from client_app.nodes import model
    from server_app.run_folder import CHECKPOINT
    from trellis.federation.kits import COORDINATOR_KIT, SITE_KIT

    latest = (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]
    assert latest.startswith(f"{RELEASE}\n")
    formats = [module.FORMAT for module in (accountant, checkpoints, model, model_file)]
    for kind, version, _ in [*formats, CHECKPOINT, COORDINATOR_KIT, SITE_KIT]:
        assert re.search(rf"^\|[^|]*{kind}[^|]*\| {version}\b", latest, re.MULTILINE), kind
