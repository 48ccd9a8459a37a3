"""What the coordinator and the other sites get to see under a run's settings."""

from markupsafe import Markup

from fedcore.consent import consents_needed
from fedcore.pages.templates import render
from fedcore.releases import ENCRYPTED, catalogue
from server_app.report.record import Record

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
Nothing left a site but these releases. The table holds if all follow the protocol, and the
coordinator colludes with no site. In a simulation one machine holds everything.
<code>docs/privacy.md</code> says what can be inferred.
</p>
<div class="scroll"><table>
<thead><tr><th>Release</th><th>Who reads it</th><th>What it shows</th></tr></thead>
{% for release in releases %}
<tr{% if release.consent or (release.route in exposed) %} class="marked warn"{% endif %}>
<th>{{ release.name }}</th><td>{{ release.reader(settings) }}</td>
<td>{{ release.shows | with_code }}</td></tr>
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


def disclosure(record: Record) -> Markup:
    idle = {site for site, counts in record.summary["sites"].items() if counts.get("train") == 0}
    pairs = sum(
        any(len((row["by_site"].keys() - idle) & set(group)) == 2 for group in row["clusters"])
        for row in record.history
    )
    return render(
        _DISCLOSURE,
        releases=catalogue(record.settings).values(),
        exposed=() if record.settings.encrypt else ENCRYPTED,
        settings=record.settings,
        consents=consents_needed(record.settings),
        began=bool(record.sites),
        pairs=pairs,
        key=record.summary["key_fingerprint"],
    )
