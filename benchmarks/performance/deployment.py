"""Time a round of a real federation: Trellis, a no-op app, and a stock Flower app.

    python -m benchmarks.performance.deployment [--examples] [--stock] [--sites N]

Everything runs on this machine's loopback address, over TLS, with authentication, through nginx.
"""

import argparse
import json
import logging
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import trellis
from benchmarks.example_folders import write_example
from fedcore.log import log, log_to_console
from trellis.federation.coordinator import start_superlink
from trellis.federation.kits import CoordinatorKit, SiteKit
from trellis.federation.provision import provision
from trellis.federation.proxy import start_proxy
from trellis.federation.supernode import connection_options
from trellis.flower.runs import pass_on, run_app, write_app
from trellis.flower.supervisor import Supervisor, free_port, supervise

APPS = Path(__file__).parent / "flower_apps"
TRELLIS = [sys.executable, "-m", "trellis"]
# The first round of each is left out, since it may meet a SuperNode anywhere in its sleep.
ROUNDS, NOOP_ROUNDS, STOCK_ROUNDS = 21, 7, 4
QUICKEST_FLOWER = {"FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.1"}


class Bench:
    def __init__(self, folder: Path, sites: int) -> None:
        self.folder = folder
        self.sites = [f"site-{number}" for number in range(sites)]
        provision(f"127.0.0.1:{free_port()}", self.sites, folder / "kits")
        self.kit = CoordinatorKit.open(folder / "kits" / "coordinator")
        self.link = self.kit.superlink
        for task in ("anomaly", "nodes"):
            write_example(task, [folder / task / site for site in self.sites])

    @contextmanager
    def plain_flower(self, environment: Mapping[str, str]) -> Iterator[None]:
        """Flower's own programs behind the proxy: no relay, and no resident executor."""
        with supervise() as supervisor:
            start_superlink(supervisor, self.kit)
            start_proxy(supervisor, self.kit, None, pass_on)
            for site in self.sites:
                kit = SiteKit.open(self.folder / "kits" / site)
                data = json.dumps(str(self.folder / "anomaly" / site))
                options = ["--port", free_port(), "--node-config", f"data={data}"]
                command = ["flower-supernode", *connection_options(kit), *options]
                home = {"FLWR_HOME": str(supervisor.folder / site)}
                supervisor.start(site, command, environment={**environment, **home})
            self._wait_for_sites(supervisor)
            yield

    @contextmanager
    def federation(self, task: str) -> Iterator[None]:
        with supervise() as supervisor:
            supervisor.start("coordinator", [*TRELLIS, "coordinator", self.kit.folder], grace=10)
            supervisor.wait_for_port(self.kit.address.port)
            for site in self.sites:
                kit, data = self.folder / "kits" / site, self.folder / task / site
                arguments = ["site", kit, "--data", data, "--out", self.folder / "results"]
                supervisor.start(site, [*TRELLIS, *arguments], grace=10)
            self._wait_for_sites(supervisor)
            yield

    def time_app(self, name: str, rounds: int) -> list[float]:
        clock = self.folder / "clock.json"
        config = {"sites": len(self.sites), "rounds": rounds, "clock": str(clock)}
        with supervise() as supervisor:
            app = write_app(supervisor.folder / "app", f"{name}:server", f"{name}:client", config)
            shutil.copy(APPS / f"{name}.py", app)
            run_app(supervisor, self.link, app)
        return [end - start for start, end in pairwise(json.loads(clock.read_text()))][1:]

    def run(self, name: str, **settings: object) -> trellis.Result:
        return trellis.run(federation=self.kit.folder, out=self.folder / name, settings=settings)

    def _wait_for_sites(self, supervisor: Supervisor) -> None:
        while len(self.link.online()) < len(self.sites):
            supervisor.check()
            time.sleep(0.5)


def compare_rounds(bench: Bench, stock: bool) -> None:
    with bench.federation("anomaly"):
        history = bench.run("rounds", rounds=ROUNDS, pages=False).history
    ours = [row["seconds"] for row in history[1:]]
    print(f"| A round at {len(bench.sites)} sites | Median | Range | Rounds | Times Trellis |")
    print("|---|---|---|---|---|")

    def show(name: str, seconds: list[float]) -> None:
        median, spread = statistics.median(seconds), f"{min(seconds):.2f} to {max(seconds):.2f} s"
        _row(
            name, f"{median:.2f} s", spread, len(seconds), f"{median / statistics.median(ours):.1f}"
        )

    show("Trellis, encrypted", ours)
    with bench.plain_flower(QUICKEST_FLOWER):
        show("No-op app on plain Flower", bench.time_app("noop", NOOP_ROUNDS))
    if stock:
        with bench.plain_flower({}):
            show("Stock app on plain Flower", bench.time_app("stock", STOCK_ROUNDS))


def time_examples(bench: Bench) -> None:
    print("\n| Example, with defaults | Exchanges | Time |\n|---|---|---|")
    for task in ("anomaly", "nodes"):
        with bench.federation(task):
            start = time.monotonic()
            exchanges = bench.run(f"example-{task}", task=task).summary["exchanges"]
            _row(task, exchanges, f"{time.monotonic() - start:.0f} s")


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", action="store_true", help="also run both examples whole")
    parser.add_argument("--stock", action="store_true", help="also time the stock app")
    parser.add_argument("--sites", type=int, default=2)
    arguments = parser.parse_args()
    log_to_console()
    log.setLevel(logging.ERROR)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start\n")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.sites)
        compare_rounds(bench, arguments.stock)
        if arguments.examples:
            time_examples(bench)


if __name__ == "__main__":
    main()
