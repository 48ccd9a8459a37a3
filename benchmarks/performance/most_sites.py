"""Check that an encrypted run at the most sites that a sum holds equals the plain one.

python -m benchmarks.performance.most_sites
"""

import logging
import sys
import tempfile
from pathlib import Path

import trellis
from fedcore.log import log, log_to_console
from fedcore.settings.model import MAX_SITES

DATA_SETS = {"anomaly": "AIDS", "nodes": "Cora"}


def results(task: str, encrypt: bool) -> tuple[object, dict[str, str]]:
    """Return the metrics, and each site's table."""
    keys = {"task": task, "dataset": DATA_SETS[task], "sites": MAX_SITES, "encrypt": encrypt}
    with tempfile.TemporaryDirectory() as out:
        result = trellis.run(settings=keys | {"rounds": 2, "pages": False}, out=out)
        tables = {path.parent.name: path.read_text() for path in Path(out).glob("sites/*/*.csv")}
    return result.metrics, tables


def main() -> None:
    log_to_console()
    log.setLevel(logging.ERROR)
    for task in DATA_SETS:
        encrypted, plain = results(task, True), results(task, False)
        if encrypted != plain or len(plain[1]) != MAX_SITES:
            sys.exit(f"{task}: the runs differ, or some site has no table")
        print(f"{task}: the metrics and all {MAX_SITES} tables are equal", flush=True)


if __name__ == "__main__":
    main()
