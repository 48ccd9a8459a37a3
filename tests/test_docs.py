"""The manual's commands and examples run, and its tables and links are current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import trellis
from docs import job_listings, releases_table, settings_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_the_event_log_walk_through_runs_and_its_verdicts_help(tmp_path):
    run_block(["bash", "-ec"], "".join(blocks(ROOT / "docs/event-logs.md", "sh")), tmp_path)
    first = trellis.load_model(tmp_path / "runs/first/sites/week1/model").score(tmp_path / "week2")
    tables = first, pd.read_csv(tmp_path / "week2.csv")
    before, after = (t.flagged[t.graph.str[6:].astype(int) % 40 == 0].sum() for t in tables)
    assert before < after == 15
    assert (tmp_path / "week2.html").exists()
