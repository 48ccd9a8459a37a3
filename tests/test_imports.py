"""The rules on what may import what."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("fedcore", "server_app", "client_app", "trellis")


def imports_of(path):
    found = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            found |= {f"{node.module}.{alias.name}" for alias in node.names}
    return found


def importers(folder, *modules):
    paths = list((ROOT / folder).rglob("*.py"))
    assert paths
    return {
        path.relative_to(ROOT).as_posix()
        for path in paths
        for name in imports_of(path)
        if any(f"{name}.".startswith(f"{module}.") for module in modules)
    }


def loaded_by(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT)
    return set(output.split())


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("fedcore", ["server_app", "client_app", "trellis"]),
        ("server_app", ["client_app", "trellis", "torch"]),
        ("client_app", ["server_app", "trellis"]),
    ],
)
def test_imports_point_one_way(package, forbidden):
    assert importers(package, *forbidden, "benchmarks", "tests") == set()


def test_one_module_of_fedcore_imports_flower():
    assert importers("fedcore", "flwr") == {"fedcore/records.py"}


def test_only_secure_imports_tenseal():
    found = set().union(*(importers(package, "tenseal") for package in PACKAGES))
    assert found
    assert all(path.startswith("fedcore/secure/") for path in found)


@pytest.mark.parametrize("folder", ["fedcore/anomaly", "fedcore/nodes"])
def test_models_import_no_settings_or_table_library(folder):
    libraries = ["fedcore.settings", "fedcore.data.schema", "pydantic", "yaml", "pandas", "pyarrow"]
    assert importers(folder, *libraries) == set()


@pytest.mark.parametrize("package", PACKAGES)
def test_nothing_is_unpickled(package):
    assert importers(package, "pickle", "cloudpickle", "marshal", "joblib") == set()
    for path in (ROOT / package).rglob("*.py"):
        assert "torch.load(" not in path.read_text()
        assert "allow_pickle" not in path.read_text()


@pytest.mark.parametrize(
    "module",
    ["trellis.cli", "trellis.checking", "trellis.running", "client_app.app", "server_app.app"],
)
def test_what_must_start_quickly_leaves_torch_out(module):
    assert "torch" not in loaded_by(f"import {module}")
