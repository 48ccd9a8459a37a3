"""`trellis run --federation`: start a run from the coordinator's machine, and follow it."""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from fedcore.errors import RunError, SettingsError, StorageError
from fedcore.settings import Settings
from fedcore.storage import write_atomically
from server_app.standing import Standing
from server_app.wording import resume_advice
from trellis.federation.kits import CoordinatorKit
from trellis.flower.runs import run_trellis
from trellis.flower.superlink import SuperLink
from trellis.flower.supervisor import is_listening, supervise


def run_federation(settings: Settings, kit: Path) -> None:
    """Run on the sites in `site-names`, by default all of the kit's."""
    opened = CoordinatorKit.open(kit)
    members = list(opened.site_keys())
    # A run that is resumed may name a site that has been revoked since.
    if not settings.resume and (strangers := sorted(set(settings.site_names) - set(members))):
        raise SettingsError(
            f"{', '.join(strangers)}: not in this federation. Its sites are {', '.join(members)}."
        )
    if not members:
        raise SettingsError("This federation has no sites. Use `trellis provision --add`.")
    settings = settings.model_copy(update={"site_names": settings.site_names or members})
    link = opened.running_superlink()
    with _turn(link), supervise() as supervisor:
        with contextlib.suppress(OSError, StorageError):  # a kit may be mounted read-only
            write_atomically(opened.latest_run, os.fsencode(str(settings.out)), durable=False)
        try:
            run_trellis(supervisor, link, settings)
        except RunError as error:
            standing = Standing.read(out := Path(str(settings.out)))
            # A run that failed by itself has given its own advice.
            advice = resume_advice(out) if standing.id and standing.status != "failed" else ""
            cause = error if is_listening(link.port) else "The coordinator stopped. Start it again."
            raise RunError(f"{cause} {advice}".rstrip()) from error


@contextlib.contextmanager
def _turn(link: SuperLink) -> Iterator[None]:
    """A site holds one run in memory, and would load its data anew for every message of two."""
    busy = RunError(
        "This federation is busy with another run. `trellis status` shows it, and `trellis stop` "
        "stops it."
    )
    # A name that one process holds at a time. Like the port, it needs no folder to write in.
    with socket.socket(socket.AF_UNIX) as claim:
        try:
            claim.bind(f"\0trellis-{link.port}")
        except OSError:
            raise busy from None
        if link.unfinished_runs():  # it may have outlived the command that started it
            raise busy
        yield
