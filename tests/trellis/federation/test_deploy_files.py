"""What an operator copies from deploy/ stays in step with the package."""

import shlex
import subprocess
from pathlib import Path

import pytest
import typer
import yaml

from fedcore.errors import RunError
from trellis.cli import app
from trellis.federation.kits import Address, CoordinatorKit
from trellis.federation.provision import SUPERLINK_PORT, provision
from trellis.federation.proxy import find_nginx, proxy_configuration
from trellis.flower.supervisor import free_port

DEPLOY = Path(__file__).parents[3] / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]


def test_the_proxy_file_is_the_templates_output():
    written = proxy_configuration(Address("hub.example.org", 8443), SUPERLINK_PORT, None)
    assert (DEPLOY / "nginx.conf").read_text() == written


def test_nginx_accepts_the_proxy_file_in_a_kit(tmp_path):
    try:
        nginx = find_nginx()
    except RunError:
        pytest.skip("needs nginx")
    kit = CoordinatorKit.open(provision("127.0.0.1:8443", ["a"], tmp_path)[0])
    text = (DEPLOY / "nginx.conf").read_text().replace("*:8443", f"127.0.0.1:{free_port()}")
    (kit.folder / "nginx.conf").write_text(text)
    subprocess.run([nginx, "-t", "-p", kit.folder, "-c", "nginx.conf"], check=True)


def test_no_kit_can_be_committed_wherever_it_is_put(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    provision("127.0.0.1:8443", ["a"], tmp_path / "any name")
    (tmp_path / "notes").touch()
    status = ["git", "status", "--porcelain", "--untracked-files=all"]
    assert subprocess.check_output(status, cwd=tmp_path, text=True) == "?? notes\n"


def test_the_image_takes_nothing_from_the_checkout_but_the_wheel_and_its_constraints():
    last_stage = (DEPLOY / "Dockerfile").read_text().split("\nFROM ")[-1].splitlines()
    taken = [line.split()[1:-1] for line in last_stage if line.startswith(("COPY", "ADD"))]
    assert taken == [["constraints.txt"], ["--from=build", "/wheel"]]


def test_units_and_containers_use_commands_that_exist():
    lines = [line for unit in DEPLOY.glob("*.service") for line in unit.read_text().splitlines()]
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("ExecStart=")]
    commands += [service["command"] for service in SERVICES.values()]
    assert len(commands) == 5
    for name, *arguments in commands:
        parsed = typer.main.get_command(app).commands[name].make_context(name, arguments)
        assert str(parsed.params["kit"]).endswith("/kit")


def test_each_site_container_has_its_own_gpu_and_only_its_own_folders():
    gpus = set()
    for site in "ab":
        service = SERVICES[f"site-{site}"]
        (device,) = service["deploy"]["resources"]["reservations"]["devices"]
        gpus.update(device["device_ids"])
        assert all(volume.split(":")[0].endswith(f"/{site}") for volume in service["volumes"])
    assert len(gpus) == 2
