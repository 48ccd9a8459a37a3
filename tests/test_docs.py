"""The manual's commands and examples run, and its tables and links are current."""

import dataclasses
import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer
import yaml
from typer.testing import CliRunner

import trellis
from docs import job_listings, releases_table, settings_table
from fedcore.data.site_file import SiteFile
from fedcore.settings import resolve
from fedcore.settings.loading import parse_assignments
from trellis.cli import app

ROOT = Path(__file__).parents[1]
AMLSIM_FILES = ("nodes.csv", "transactions.csv")
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("maker", [job_listings, releases_table, settings_table])
def test_what_is_made_from_the_source_is_current(maker):
    current = maker.PAGE.read_text() == maker.render()
    assert current, f"run: python {maker.__file__}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_source_files_exist(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!http|#)([^)#]+)", text)]
    folders = "fedcore|server_app|client_app|trellis|tests|benchmarks|deploy|docs"
    named = [ROOT / path for path in re.findall(rf"`((?:{folders})/[\w/.-]*)`", text)]
    assert [path for path in links + named if not path.exists()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_headings_find_them(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text())
    assert [link for link in links if link[1] not in anchors(page.parent / (link[0] or page))] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_trellis_command_has_options_and_settings_that_exist(page):
    """Also those that are too slow to run here, or need other machines."""
    in_tables = re.findall(r"^\| `(trellis [^`]*kits[^`]*)` \|", page.read_text(), re.MULTILINE)
    script = "\n".join([*blocks(page, "sh"), *in_tables]).replace("\\\n", "")
    for line in re.findall(r"^trellis ([^|>&\n]*)", script, re.MULTILINE):
        name, *arguments = shlex.split(line, comments=True)
        given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
        if "$" not in line:
            resolve(
                {"preset": given.get("preset")} | parse_assignments(given.get("assignments", []))
            )


def test_every_key_of_site_yaml_has_a_valid_example():
    table = (ROOT / "docs/own-data.md").read_text().partition("## site.yaml")[2].split("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`.*?`) \|", table, re.MULTILINE))
    examples = "\n".join(re.findall("`(.*?)`", cells)).replace("...", "A" * 43)
    keys = yaml.load(examples, yaml.BaseLoader)
    assert SiteFile.model_validate(keys).model_fields_set == set(SiteFile.model_fields)


def test_the_python_reference_has_every_public_name_with_its_arguments():
    text = (ROOT / "docs/python.md").read_text()
    public = {f"trellis.{name}": getattr(trellis, name) for name in trellis.__all__}
    for kind in filter(dataclasses.is_dataclass, list(public.values())):
        members = vars(kind) | dict.fromkeys(field.name for field in dataclasses.fields(kind))
        public |= {f"{kind.__name__}.{k}": v for k, v in members.items() if not k.startswith("_")}
    for name, thing in public.items():
        if inspect.isfunction(thing):
            arguments = [each for each in inspect.signature(thing).parameters if each != "self"]
            name += f"({', '.join(arguments)})"
        assert f"`{name}`" in text.replace("*, ", "")


def test_the_benchmarks_are_listed_without_importing_them():
    command = [sys.executable, "-X", "importtime", "-m", "benchmarks"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "torch" not in done.stderr
    listed = set(re.findall(r"^  python -m (\S+)\n +\S", done.stdout, re.MULTILINE))
    manual = "".join(page.read_text() for page in PAGES)
    assert listed >= set(re.findall(r"python -m (benchmarks\.[\w.]*\w)", manual)) != set()


def run_block(program, block, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [*program, block],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{block}\n{done.stdout}\n{done.stderr}"


def test_the_readmes_commands_run(tmp_path):
    """`make test` is this suite, and tests/trellis runs the engine behind `make demo`."""
    (tmp_path / "benchmarks").symlink_to(ROOT / "benchmarks")
    commands = "".join(blocks(ROOT / "README.md", "sh")).splitlines()
    for command in commands:
        if command.startswith("make "):
            subprocess.run(["make", "--dry-run", command.split()[1]], cwd=ROOT, check=True)
        elif not command.startswith(("flwr ", "source ")):
            run_block(["bash", "-ec"], command, tmp_path)
    assert list(tmp_path.glob("**/summary.json"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
@pytest.mark.data("molecules/tox21.csv")
def test_python_examples_run(page, data_root, tmp_path, monkeypatch):
    """They follow the molecules walk-through, here on the first 300 compounds."""
    rows = (data_root / "molecules/tox21.csv").read_text().splitlines(keepends=True)
    (tmp_path / "tox21.csv").write_text("".join(rows[:301]))
    (walk_through,) = [b for b in blocks(ROOT / "docs/own-data.md", "sh") if "mkdir tox21" in b]
    run_block(["bash", "-ec"], walk_through, tmp_path)
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks(page, "python")), {})
    assert len(list(tmp_path.glob("runs/*/sites/site-0/scores.csv"))) > 1


@pytest.mark.data("TUDataset/MUTAG/raw")
def test_the_example_of_a_preset_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TRELLIS_DATA", str(Path(os.environ["TRELLIS_DATA"]).expanduser().resolve()))
    monkeypatch.chdir(tmp_path)
    command = shlex.split(blocks(ROOT / "docs/settings.md", "sh")[0])
    assert CliRunner().invoke(app, command[1:], catch_exceptions=False).exit_code == 0
    assert list(tmp_path.glob("runs/*/summary.json"))


def test_the_deployment_commands_that_need_no_server_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("trellis.federation.provision.is_listening", lambda _: False)
    text = (ROOT / "docs/deployment.md").read_text()
    for command in re.findall(
        r"^(?:\| `)?trellis ((?:provision|runs) [^`\n]*)", text, re.MULTILINE
    ):
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    assert sorted(path.stem for path in tmp_path.glob("kits/*/sites/*.pub")) == ["a", "b", "d"]


@pytest.mark.data("AMLSim")
def test_the_transactions_walk_through_runs(data_root, tmp_path):
    """Here on the first 1,000 accounts."""
    nodes, transfers = (pd.read_csv(data_root / "AMLSim" / name) for name in AMLSIM_FILES)
    nodes[:1000].to_csv(tmp_path / "nodes.csv", index=False)
    transfers.iloc[:, :2] %= 1000
    transfers[::20].to_csv(tmp_path / "transactions.csv", index=False)
    script = "".join(blocks(ROOT / "docs/transactions.md", "sh"))
    run_block(["bash", "-ec"], script.replace("run --site", "run --set rounds=1 --site"), tmp_path)
    for table in ("runs/later/sites/site-0/predictions.csv", "offline.csv"):
        assert pd.read_csv(tmp_path / table).flagged.any()


def test_the_event_log_walk_through_runs_and_its_verdicts_help(tmp_path):
    run_block(["bash", "-ec"], "".join(blocks(ROOT / "docs/event-logs.md", "sh")), tmp_path)
    first = trellis.load_model(tmp_path / "runs/first/sites/week1/model").score(tmp_path / "week2")
    tables = first, pd.read_csv(tmp_path / "week2.csv")
    before, after = (t.flagged[t.graph.str[6:].astype(int) % 40 == 0].sum() for t in tables)
    assert before < after == 15
    assert (tmp_path / "week2.html").exists()
