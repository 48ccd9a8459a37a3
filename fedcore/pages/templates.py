"""Fill templates, in which every value stays text, and write a page that needs no other file.

Templates are strings in modules, because Flower's app bundle carries no HTML files.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup, escape

from fedcore.data.problems import counted
from fedcore.pages.style import STYLE
from fedcore.storage import write_atomically
from fedcore.version import RELEASE

PAGE_NAME = "report.html"

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ title }} · Trellis</title>
<style>{{ style }}</style>
</head>
<body>
<main>
{% for part in parts %}{{ part }}{% endfor %}
<footer>Written by Trellis {{ release }}. This file is complete, and loads nothing.</footer>
</main>
</body>
</html>
"""
_TILES = """<dl class="tiles">
{% for tile in tiles %}
<div><dt>{{ tile.label }}</dt><dd>{{ tile.value }}<small>{{ tile.note }}</small></dd></div>
{% endfor %}
</dl>"""
_LEGEND = """<ul class="legend">
{% for label, color in entries %}<li class="{{ color }}"><bdi>{{ label }}</bdi></li>{% endfor %}
</ul>"""


class Tile(NamedTuple):
    """A headline figure."""

    label: str
    value: str
    note: str = ""


def render(template: str, **values: Any) -> Markup:
    """Fill a Jinja template. All values are escaped, except those that are `Markup` already."""
    return Markup(_compiled(template).render(values))


def write_page(folder: Path, title: str, parts: Iterable[Markup], name: str = PAGE_NAME) -> Path:
    """Write `parts` as the folder's page, and return its path."""
    page = render(_PAGE, title=title, style=Markup(STYLE), parts=parts, release=RELEASE)
    # A folder's name, and so a site's, need not be valid Unicode.
    write_atomically(folder / name, page.encode(errors="replace"), durable=False)
    return folder / name


@contextmanager
def sparing_results(warn: Callable[[str], None]) -> Iterator[None]:
    """Turn a failure to draw into a warning: no page is worth a run's results, or its own error."""
    try:
        yield
    except Exception as error:
        warn(f"{PAGE_NAME} could not be written: {error!r}")


def tiles(figures: Iterable[Tile]) -> Markup:
    return render(_TILES, tiles=figures)


def legend(entries: Iterable[tuple[str, str]]) -> Markup:
    """Return a key to colors, from pairs of a label and a color's class in the style sheet."""
    return render(_LEGEND, entries=entries)


def meter(share: float) -> Markup:
    """Return a bar for a table's cell, filled to `share`."""
    return Markup('<span class="meter"><i style="width:{:.1%}"></i></span>').format(share)


def with_code(text: str) -> Markup:
    """Set as code what `text` has in backticks."""
    return Markup(re.sub("`(.+?)`", r"<code>\1</code>", str(escape(text))))


def shorten(value: object, length: int) -> str:
    """Cut a long text in the middle, since ids often differ only at one end."""
    text, half = str(value), (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


@cache
def _compiled(template: str) -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        shown=format, counted=counted, meter=meter, shorten=shorten, with_code=with_code
    )
    return environment.from_string(template)
