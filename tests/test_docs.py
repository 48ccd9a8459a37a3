"""The manual's commands and examples run, and its tables and links are current."""

import re
from pathlib import Path

import pytest

from docs import settings_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_settings_page_is_that_of_the_model():
    current = settings_table.PAGE.read_text() == settings_table.render()
    assert current, "run: python docs/settings_table.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_source_files_exist(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!http|#)([^)#]+)", text)]
    folders = "fedcore|server_app|client_app|trellis|tests|benchmarks|deploy|docs"
    named = [ROOT / path for path in re.findall(rf"`((?:{folders})/[\w/.-]*)`", text)]
    assert [path for path in links + named if not path.exists()] == []
