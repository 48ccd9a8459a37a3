"""What a site's page begins with, whatever the task."""

from collections.abc import Iterable

from markupsafe import Markup

from fedcore.pages.templates import Tile, render, tiles

_HEADING = """<header>
<p class="eyebrow"><span class="badge accent">Stays at this site</span>
This page shows the site's own data. Trellis sends it to no one.</p>
<h1>{{ subject }}{% if site %} at <bdi>{{ site }}</bdi>{% endif %}</h1>
{{ tiles }}
</header>"""


def heading(subject: str, site: str, figures: Iterable[Tile]) -> Markup:
    return render(_HEADING, subject=subject, site=site, tiles=tiles(figures))
