"""Attack each release of a default run, at 2 and at 10 sites, and print the table of AUCs."""

import argparse
from collections.abc import Callable, Iterable
from functools import partial
from statistics import mean

from benchmarks.audit import anomaly, epsilon, nodes

Rows = dict[str, float]
SITES = (2, 10)


def averaged(runs: Iterable[Rows], title: str) -> Rows:
    runs = list(runs)
    return {title.format(name): mean(run[name] for run in runs) for name in runs[0]}


def records(sites: int) -> Rows:
    planted = [nodes.planted_values(nodes.load("example", sites, seed=0), {})]
    lone = (nodes.lone_example(sites, seed, {}) for seed in range(5))
    adjacent = (nodes.adjacent_nodes(sites, seed, {}) for seed in range(5))
    return (
        averaged(planted, "any total: {} that two nodes hold")
        | averaged(lone, "{}: the words of a class's only example")
        | averaged(adjacent, "class scores: of an adjacent node, {}")
    )


def membership(datasets: list[str], sites: int) -> Rows:
    found: Rows = {}
    for name in datasets:
        found |= averaged([nodes.membership(nodes.load(name, sites, 0), {})], f"{{}}: {name}")
    return found


def by_heart(sites: int) -> Rows:
    return averaged([nodes.membership(nodes.without_signal(800, sites), {})], "{}: random labels")


AUDITS: dict[str, Callable[[int], Rows]] = {
    "anomaly": anomaly.rows,
    "anomaly-consent": anomaly.rows_with_consent,
    "nodes": records,
    "fraud": partial(membership, ["AMLSim", "Tolokers", "Minesweeper"]),
    "citations": partial(membership, ["Cora", "CiteSeer", "Cora_ML"]),
    "by-heart": by_heart,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audit", description=__doc__)
    names = [*AUDITS, "epsilon"]
    parser.add_argument("audits", nargs="*", help=f"by default all of: {', '.join(names)}")
    chosen = parser.parse_args().audits or names
    if unknown := [name for name in chosen if name not in names]:
        parser.error(f"there is no audit {unknown[0]!r}")
    for name in filter(AUDITS.__contains__, chosen):
        print(f"\n| {name} | {SITES[0]} sites | {SITES[1]} sites |\n|---|---|---|")
        columns = [AUDITS[name](sites) for sites in SITES]
        for attack in columns[-1]:
            cells = (f"{column[attack]:.1f}" if attack in column else "" for column in columns)
            print(f"| {attack} | {' | '.join(cells)} |", flush=True)
    if "epsilon" in chosen:
        epsilon.print_table()


if __name__ == "__main__":
    main()
