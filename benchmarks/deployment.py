"""Time a round of a real two-site federation: Trellis, a no-op app, and a stock Flower app.

    python -m benchmarks.deployment [--examples]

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
from trellis.federation import supernode
from trellis.federation.coordinator import start_superlink
from trellis.federation.kits import CoordinatorKit, SiteKit
from trellis.federation.provision import provision
from trellis.federation.proxy import start_proxy
from trellis.flower.runs import pass_on, run_app, write_app
from trellis.flower.superlink import SuperLink
from trellis.flower.supervisor import Supervisor, free_port, supervise

SITES = ["a", "b"]
APPS = Path(__file__).parent / "flower_apps"
TRELLIS = [sys.executable, "-m", "trellis"]
# The first round of each is left out, since it may meet a SuperNode anywhere in its sleep.
ROUNDS, STOCK_ROUNDS = 7, 4
MOST_OVER_NOOP, LEAST_SPEEDUP, EXAMPLE_SECONDS = 1, 4, 240


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        provision(f"127.0.0.1:{free_port()}", SITES, folder / "kits")
        self.kit = CoordinatorKit.open(folder / "kits" / "coordinator")
        self.link = SuperLink(self.kit.superlink_port, self.kit.authority)
        for task in ("anomaly", "nodes"):
            write_example(task, [folder / task / site for site in SITES])

    @contextmanager
    def plain_flower(self, environment: Mapping[str, str]) -> Iterator[None]:
        """Flower's own programs behind the proxy: no relay, and no worker."""
        with supervise() as supervisor:
            start_superlink(supervisor, self.kit)
            start_proxy(supervisor, self.kit, None, pass_on)
            for site in SITES:
                kit = SiteKit.open(self.folder / "kits" / site)
                config = {"data": str(self.folder / "anomaly" / site)}
                command = supernode.supernode_command(kit, config)
                home = {"FLWR_HOME": str(supervisor.folder / site)}
                supervisor.start(site, command, environment={**environment, **home})
            self._wait_for_sites(supervisor)
            yield

    @contextmanager
    def federation(self, task: str) -> Iterator[None]:
        with supervise() as supervisor:
            supervisor.start("coordinator", [*TRELLIS, "coordinator", self.kit.folder], grace=10)
            supervisor.wait_for_port(self.kit.address.port)
            for site in SITES:
                kit, data = self.folder / "kits" / site, self.folder / task / site
                arguments = ["site", kit, "--data", data, "--out", self.folder / "results"]
                supervisor.start(site, [*TRELLIS, *arguments], grace=10)
            self._wait_for_sites(supervisor)
            yield

    def time_app(self, name: str, rounds: int) -> list[float]:
        clock = self.folder / "clock.json"
        config = {"sites": len(SITES), "rounds": rounds, "clock": str(clock)}
        with supervise() as supervisor:
            app = write_app(supervisor.folder / "app", f"{name}:server", f"{name}:client", config)
            shutil.copy(APPS / f"{name}.py", app)
            run_app(supervisor, self.link, app)
        return [end - start for start, end in pairwise(json.loads(clock.read_text()))][1:]

    def run(self, name: str, **settings: object) -> trellis.Result:
        return trellis.run(federation=self.kit.folder, out=self.folder / name, settings=settings)

    def _wait_for_sites(self, supervisor: Supervisor) -> None:
        while len(self.link.online()) < len(SITES):
            supervisor.check()
            time.sleep(0.5)


def compare_rounds(bench: Bench) -> None:
    with bench.federation("anomaly"):
        history = bench.run("rounds", rounds=ROUNDS, pages=False).history
        ours = [row["seconds"] for row in history[1:]]
        relayed = bench.time_app("noop", ROUNDS)
    with bench.plain_flower(supernode.ENVIRONMENT):
        noop = bench.time_app("noop", ROUNDS)
    with bench.plain_flower({}):
        stock = bench.time_app("stock", STOCK_ROUNDS)

    print("| A round with two sites | Median | Range | Rounds |\n|---|---|---|---|")
    for name, seconds in {
        "Trellis, encrypted": ours,
        "No-op app on `trellis coordinator` and `trellis site`": relayed,
        "No-op app on plain Flower": noop,
        "Stock app on plain Flower": stock,
    }.items():
        spread = f"{min(seconds):.2f} to {max(seconds):.2f} s"
        print(f"| {name} | {statistics.median(seconds):.2f} s | {spread} | {len(seconds)} |")

    round_seconds = statistics.median(ours)
    print("\n| Trellis against | Measured | Target | Met |\n|---|---|---|---|")
    for name, seconds in {"No-op on plain Flower": noop, "No-op on Trellis": relayed}.items():
        over = round_seconds - statistics.median(seconds)
        _row(name, f"{over:+.2f} s", f"at most +{MOST_OVER_NOOP} s", met=over <= MOST_OVER_NOOP)
    speedup = statistics.median(stock) / round_seconds
    _row("Stock", f"{speedup:.1f}x", f"at least {LEAST_SPEEDUP}x", met=speedup >= LEAST_SPEEDUP)


def time_examples(bench: Bench) -> None:
    print("\n| Example, with defaults | Exchanges | Measured | Target | Met |")
    print("|---|---|---|---|---|")
    for task in ("anomaly", "nodes"):
        with bench.federation(task):
            start = time.monotonic()
            exchanges = bench.run(f"example-{task}", task=task).summary["exchanges"]
            seconds = time.monotonic() - start
        cells = (task, exchanges, f"{seconds:.0f} s", f"under {EXAMPLE_SECONDS} s")
        _row(*cells, met=seconds < EXAMPLE_SECONDS)


def _row(*cells: object, met: bool) -> None:
    print("|", " | ".join(map(str, cells)), "|", "yes" if met else "no", "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", action="store_true", help="also run both examples whole")
    examples = parser.parse_args().examples
    log_to_console()
    log.setLevel(logging.ERROR)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start\n")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        compare_rounds(bench)
        if examples:
            time_examples(bench)


if __name__ == "__main__":
    main()
