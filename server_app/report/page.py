"""Write a run's report.html."""

from pathlib import Path

from fedcore.errors import RunError
from fedcore.pages.templates import write_page
from server_app.report.attendance import attendance
from server_app.report.clusters import clusters
from server_app.report.costs import costs
from server_app.report.disclosure import disclosure
from server_app.report.learning import learning
from server_app.report.outcome import outcome
from server_app.report.record import Record
from server_app.report.results import by_class, by_site
from server_app.report.settings import settings

# A section is empty when the run has nothing for it to show.
SECTIONS = (outcome, learning, clusters, by_site, by_class, costs, attendance, disclosure, settings)


def write_report(run_dir: Path) -> Path:
    """Write the page of a run that is completed, failed or in progress, and return its path."""
    record = Record.read(run_dir)
    parts = [section(record) for section in SECTIONS]
    try:
        return write_page(run_dir, f"Run {record.summary['run']}", parts)
    except OSError as error:
        raise RunError(f"Cannot write the report in {run_dir}: {error.strerror}.") from None
