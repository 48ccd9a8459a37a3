import pytest
import typer
from typer.testing import CliRunner

from trellis.cli import app


@pytest.mark.parametrize("command", typer.main.get_command(app).commands)
def test_help_is_clean(command):
    shown = CliRunner().invoke(app, [command, "--help"])
    assert shown.exit_code == 0
    assert "\\[" not in shown.output


@pytest.mark.parametrize("options", [[], ["--host=a:1"], ["--renew", "--add=a"]])
def test_provision_does_one_thing(options, tmp_path):
    assert CliRunner().invoke(app, ["provision", f"--out={tmp_path}", *options]).exit_code == 2
    assert not list(tmp_path.iterdir())
