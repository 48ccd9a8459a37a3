"""The `flower` engine: `flwr run` against a simulating SuperLink that lives for one run."""

from fedcore.settings import Settings
from trellis.flower.environment import ray_environment
from trellis.flower.runs import run_trellis
from trellis.flower.superlink import SuperLink
from trellis.flower.supervisor import free_port, supervise

# One Ray actor serves all sites. Flower gives a message to any idle actor, so with more of them
# each would import PyTorch, load every site's data, and rebuild a site's model for most messages.
RAY_OPTIONS = 'init-args-num-cpus=1 client-resources-num-cpus=1 init-args-logging-level="ERROR"'


def run_simulation(settings: Settings, sites: int) -> None:
    """Simulate `sites` SuperNodes. Every path in `settings` must be absolute."""
    with supervise() as supervisor:
        supervisor.environment |= ray_environment(supervisor.folder)
        link = SuperLink(free_port())
        link.start(supervisor, ["--insecure", "--simulation"])
        federation = f"num-supernodes={sites} {RAY_OPTIONS}"
        run_trellis(supervisor, link, settings, ["--federation-config", federation])
