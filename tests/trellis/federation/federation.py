"""A real coordinator and its sites, each on a machine of its own."""

import contextlib
import json

import trellis
from benchmarks.example_folders import write_example
from tests.trellis.federation.machines import HUB, Machine
from tests.trellis.federation.programs import figures
from trellis.federation.provision import provision

PORT = 8443
TABLES = {"anomaly": "scores.csv", "nodes": "predictions.csv"}


class Federation:
    def __init__(self, folder, machines, names):
        self.folder = folder
        self.machines = machines
        self.hub = machines["coordinator"]
        self.names = names
        self.coordinator = None
        self.sites = {}
        self.task = None

    def start_coordinator(self):
        self.coordinator = self.hub.trellis("coordinator", "kit")
        self.coordinator.wait_for_text("Serving at")

    def start_site(self, name):
        arguments = ["site", "kit", "--data", self.task, "--out", "results"]
        self.sites[name] = self.machines[name].trellis(*arguments)

    def serve(self, task):
        """Have every site offer its folder for `task`."""
        if task != self.task:
            self.task = task
            for site in self.sites.values():
                site.process.terminate()
            assert not any(site.wait() for site in self.sites.values())
            for name in self.names:
                self.start_site(name)
        for site in self.sites.values():
            site.wait_for_text("Connected to")

    def run(self, out, *arguments):
        return self.hub.trellis("run", "--federation", "kit", "--out", out, *arguments)

    def command(self, *arguments):
        program = self.hub.trellis(*arguments)
        assert program.wait() == 0, program.output
        return program.output

    def status(self):
        return json.loads(self.command("status", "kit", "--json"))

    def run_locally(self, settings, out):
        folders = {name: self.machines[name].disk / settings["task"] for name in self.names}
        return trellis.run(sites=folders, settings=settings, out=self.folder / out).folder

    def check_equal(self, run, local):
        """The coordinator's figures and every site's table are those of the local engine."""
        assert figures(run) == figures(local)
        summary = json.loads((run / "summary.json").read_text())
        for name in self.names:
            own = self.machines[name].view / "results" / summary["run"] / "sites" / name
            table = TABLES[summary["settings"]["task"]]
            assert (own / table).read_text() == (local / "sites" / name / table).read_text()
            assert (own / "model" / "model.safetensors").is_file()


@contextlib.contextmanager
def federation_of(names, folder):
    """Yield it with its coordinator running."""
    disks = folder / "disks"
    for task in TABLES:
        write_example(task, [disks / name / task for name in names], seed=100)
    for kit in provision(f"{HUB}:{PORT}", names, folder / "kits"):
        (disks / kit.name).mkdir(exist_ok=True)
        kit.rename(disks / kit.name / "kit")
    machines = {}
    try:
        for name in ["coordinator", *names]:
            machines[name] = Machine(name, disks, folder)
        hub, *others = machines.values()
        hub.become_hub()
        for number, machine in enumerate(others, start=2):
            hub.connect(machine, number)
        federation = Federation(folder, machines, names)
        federation.start_coordinator()
        yield federation
    finally:
        for machine in machines.values():
            machine.switch_off()
