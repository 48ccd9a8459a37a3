"""`trellis run --federation`: start a run from the coordinator's machine, and follow it."""

from pathlib import Path

from fedcore.errors import RunError, SettingsError
from fedcore.settings import Settings
from trellis.federation.kits import CoordinatorKit
from trellis.flower.runs import run_trellis
from trellis.flower.superlink import SuperLink
from trellis.flower.supervisor import is_listening, supervise


def run_federation(settings: Settings, kit: Path) -> None:
    """Run on the sites in `site-names`, by default all of the kit's."""
    opened = CoordinatorKit.open(kit)
    members = list(opened.site_keys())
    if strangers := sorted(set(settings.site_names) - set(members)):
        raise SettingsError(
            f"{', '.join(strangers)}: not in this federation. Its sites are {', '.join(members)}."
        )
    settings = settings.model_copy(update={"site_names": settings.site_names or members})
    if not is_listening(opened.superlink_port):
        raise RunError(
            f"No coordinator runs on this machine. Start `trellis coordinator {kit}` first."
        )
    link = SuperLink(opened.superlink_port, opened.authority)
    with supervise() as supervisor:
        # A site holds one run in memory, and would load its data anew for every message of two.
        if any(status.status != "finished" for status in link.runs().values()):
            raise RunError(
                "This federation is busy with another run. Wait for it to end, or stop it by "
                "restarting the coordinator."
            )
        try:
            run_trellis(supervisor, link, settings)
        except RunError as error:
            if is_listening(link.port):
                raise
            raise RunError(
                "The coordinator stopped. Start it again, and continue the run by adding: "
                f"--out {settings.out} --resume"
            ) from error
