"""What the coordinator and the other sites get to see under a run's settings."""

from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from fedcore.consent import consents_needed
from fedcore.pages.templates import render
from fedcore.settings import Settings
from server_app.phases.nodes import is_blended
from server_app.report.record import Record

NOTHING = "nothing"
NEIGHBOR_SUMS = {
    "scores": "sums of predicted class probabilities. They often show an adjacent node's predicted "
    "class, and whether it has a training label",
    "labels": "sums of predicted class probabilities and of true training labels. They often show "
    "an adjacent node's label",
    "features-1hop": "sums of feature rows for its own nodes. Many rows can be solved for exactly",
    "features-2hop": "sums of feature rows for its own nodes and its far ends, with their degrees. "
    "Many rows can be solved for exactly",
}

_DISCLOSURE = """<section id="disclosure">
<h2>What was disclosed</h2>
<p>
{% if not began %}<b>Nothing was exchanged but greetings.</b> The table says what would have been.
{% elif consents %}
<b>These settings disclose more than the defaults:</b> {{ consents.values() | join(", ") }}. A site
with its own data takes part only with <code>allow: [{{ consents | join(", ") }}]</code>.
{% else %}
Nothing beyond the defaults.
{% endif %}
The table holds if all follow the protocol, and the coordinator colludes with no site.
In a simulation one machine holds everything. <code>docs/privacy.md</code> says what can be
inferred.
</p>
<div class="scroll"><table>
<thead><tr><th></th><th>The coordinator sees</th><th>Another site sees</th></tr></thead>
{% for row in rows %}
<tr{% if row.beyond_defaults %} class="marked warn"{% endif %}><th>{{ row.what }}</th>
{% for seen in (row.coordinator, row.site) %}
<td{% if seen == nothing %} class="soft"{% endif %}>{{ seen }}</td>
{% endfor %}
</tr>
{% endfor %}
</table></div>
{% if pairs %}
<div class="notice warn"><b>In {{ pairs | counted("round") }}, a sum had just two sites.</b>
<p>Each of the two can subtract its own update, and so see the other's.</p></div>
{% endif %}
{% if key %}
<p>The run's key has fingerprint <code>{{ key }}</code>. Each site's log must give the same.</p>
{% endif %}
</section>"""


class Row(NamedTuple):
    what: str
    coordinator: str
    site: str
    beyond_defaults: bool = False


def disclosure(record: Record) -> Markup:
    idle = {site for site, counts in record.summary["sites"].items() if counts.get("train") == 0}
    pairs = sum(
        any(len((row["by_site"].keys() - idle) & set(group)) == 2 for group in row["clusters"])
        for row in record.history
    )
    return render(
        _DISCLOSURE,
        rows=disclosed(record.settings),
        consents=consents_needed(record.settings),
        began=bool(record.sites),
        nothing=NOTHING,
        pairs=pairs,
        key=record.summary["key_fingerprint"],
    )


def disclosed(settings: Settings) -> Iterator[Row]:
    consents = consents_needed(settings)
    plain = "plaintext" in consents
    for what, word in (("Feature rows", "features"), ("True labels", "labels")):
        seen = "through the neighbor sums" if word in consents else NOTHING
        yield Row(what, seen if plain else NOTHING, seen, word in consents)
    yield Row("Ids, and edges within a site", NOTHING, NOTHING)
    if settings.strategy == "alone":
        yield Row("Schema, model weights and all else that is learned", NOTHING, NOTHING)
    else:
        yield from _shared(settings, plain)
    yield Row("Counts and metrics", "per site", "sizes summed over all sites")
    yield Row("Errors", "the kind, never a value of a site's own data", NOTHING)


def _shared(settings: Settings, plain: bool) -> Iterator[Row]:
    def summed(what: str, total: str, needs_consent: bool = False) -> Row:
        terms = "each site's, in the clear" if plain else "ciphertext"
        return Row(what, terms, total, plain or needs_consent)

    group = "its cluster" if settings.strategy == "cluster" else "all sites"
    names = "column names and kinds, and class names; category values are hashed, never listed"
    yield Row("Site names and settings", "both", "both")
    yield Row("Schema", "a keyed fingerprint, and widths", names)
    yield summed("Scale of numeric columns", "count, mean and deviation over all sites")
    yield summed("Model weights", f"the weighted average over {group}")
    if settings.task == "anomaly":
        clustered = settings.strategy == "cluster"
        vector = "the vector; a site with very few graphs sends the mean alone"
        yield Row("Client embedding", vector if clustered else NOTHING, NOTHING)
        if settings.profile == "shared":
            total = f"the sum over {group}, which lets it test whether others hold a given graph"
            yield summed("Profile", total, needs_consent=True)
        else:
            yield Row("Profile", NOTHING, NOTHING)
    elif settings.neighbors == "none":
        yield Row("Cross-site edges", "their number", NOTHING)
    else:
        routes = "keyed pseudonyms of boundary nodes, which site owns each, and which are adjacent"
        yield Row("Cross-site edges", routes, "which of its far ends share an owner")
        sums = NEIGHBOR_SUMS[settings.neighbors]
        yield summed("Neighbor sums", sums, needs_consent=settings.neighbors != "scores")
    if settings.task == "nodes" and is_blended(settings):
        yield summed("Feature counts", "how many nodes at all sites have each hashed feature")
        yield summed("Statistics that fit the blend", "sums over all sites")
