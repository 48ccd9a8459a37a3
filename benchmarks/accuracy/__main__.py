"""Make the accuracy tables. Finished runs are kept, so the command can be stopped and repeated.

They are kept by their settings: after a change to the code, empty the results folder.
"""

import argparse
import os
import sys
from pathlib import Path

from benchmarks.accuracy import anomaly, new_data, nodes, privacy
from benchmarks.accuracy.cases import Results
from fedcore.errors import TrellisError
from fedcore.settings.loading import parse_assignments

MODULES = anomaly, new_data, nodes, privacy
TABLES = {table.name: table for module in MODULES for table in module.TABLES}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE", help=f"by default all of: {', '.join(TABLES)}")
    add("--workers", type=int, default=os.cpu_count(), help="processes, of one thread each")
    add("--seeds", type=int, nargs="+", default=list(range(5)))
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for all runs")
    add("--results", type=Path, default=Path(__file__).parents[1] / "results")
    add("--print", action="store_true", help="run nothing, and print what is there")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.tables if name not in TABLES]:
        parser.error(f"no table {unknown[0]!r}; the tables are {', '.join(TABLES)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    tables = [TABLES[name] for name in arguments.tables or TABLES]
    results = Results(arguments.results, {"device": "cpu"} | parse_assignments(arguments.set))
    failures = 0
    if not arguments.print:
        ordered = sorted(tables, key=lambda table: not table.headline)
        cases = (keys for table in ordered for keys in table.runs(arguments.seeds))
        failures = results.complete(cases, arguments.workers)
    for table in tables:
        print(f"### {table.name}\n\n{table.markdown(arguments.seeds, results.find)}")
    if failures:
        sys.exit(f"{failures} runs failed.")


if __name__ == "__main__":
    try:
        main()
    except TrellisError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command continues from here.")
