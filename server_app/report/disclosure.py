"""What the coordinator and the other sites get to see under a run's settings."""

from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from fedcore.consent import consents_needed
from fedcore.nodes.architecture import SCORE_SUMS
from fedcore.pages.templates import render
from fedcore.settings import Settings
from server_app.report.record import Record

NOTHING = "nothing"
NEIGHBOR_SUMS = {
    "scores": "sums of predicted class probabilities, from which it can often tell the predicted "
    "class of a node adjacent to its own, and whether that node has a training label",
    "labels": "sums of predicted class probabilities and of true training labels, from which it "
    "can often tell the label of a node adjacent to its own",
    "features-1hop": "sums of feature rows; a sum with one term is that node's row",
    "features-2hop": "sums of feature rows, also around the far ends of its edges; a sum with one "
    "term is that node's row",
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
In a simulation one machine holds everything.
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
    pairs = sum(
        any(len(row["by_site"].keys() & group) == 2 for group in row["clusters"])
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
    yield Row("Counts and metrics", "per site", "counts summed over all sites")
    yield Row("Errors", "the kind, never a value of a site's own data", NOTHING)


def _shared(settings: Settings, plain: bool) -> Iterator[Row]:
    def summed(what: str, total: str, needs_consent: bool = False) -> Row:
        terms = "each site's, in the clear" if plain else "ciphertext"
        return Row(what, terms, total, plain or needs_consent)

    group = "its cluster" if settings.strategy == "cluster" else "all sites"
    names = "site, column and class names; category values are hashed, not listed"
    yield Row("Schema", "a fingerprint, widths", names)
    yield summed("Scales of numeric columns", "the sum over all sites")
    yield summed("Model weights", f"the sum over {group}")
    if settings.task == "anomaly":
        clustered = settings.strategy == "cluster"
        vector = "the vector; a site with very few graphs sends the mean alone"
        yield Row("Client embedding", vector if clustered else NOTHING, NOTHING)
        if settings.profile == "shared":
            yield summed("Profile", f"the sum over {group}", needs_consent=True)
        else:
            yield Row("Profile", NOTHING, NOTHING)
    elif settings.neighbors == "none":
        yield Row("Cross-site edges", "their number", NOTHING)
    else:
        routes = "keyed pseudonyms of boundary nodes, and which sites contribute to each"
        yield Row("Cross-site edges", routes, "nothing new")
        sums = NEIGHBOR_SUMS[settings.neighbors]
        yield summed("Neighbor sums", sums, needs_consent=settings.neighbors != "scores")
        if settings.neighbors in SCORE_SUMS:
            yield summed("Class affinities, and gradients of the blend", "the sum over all sites")
