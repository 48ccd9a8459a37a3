"""Run cases through `trellis.run`, and keep each one's outcome in a file of its own."""

import hashlib
import json
import logging
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import trellis
from benchmarks.accuracy.tables import Keys, Outcome
from fedcore.log import log, log_to_console
from fedcore.settings import resolve
from fedcore.storage import write_atomically

# A case with this key is no run. The key names the module here whose `measure` gives the outcome.
MEASURE = "measure"


@dataclass(frozen=True)
class Results:
    """A folder of outcomes. `overrides` apply to every case that does not set the key itself."""

    folder: Path
    overrides: Keys

    def path(self, keys: Keys) -> Path:
        """Name a case by all its settings, so that tables share it however they spell it."""
        keys = {**self.overrides, **keys}
        measure, settings = keys.pop(MEASURE, ""), resolve(keys)
        described = measure + settings.model_dump_json(exclude={"data_dir", "device"})
        digest = hashlib.sha256(described.encode()).hexdigest()[:12]
        return self.folder / f"{settings.dataset}-{settings.seed}-{digest}.json"

    def find(self, keys: Keys) -> Outcome | None:
        path = self.path(keys)
        return json.loads(path.read_text()) if path.exists() else None

    def complete(self, cases: Iterable[Keys], workers: int) -> int:
        """Run the cases that have no outcome yet, in order, and return how many failed."""
        by_path = {self.path(keys): keys for keys in cases}
        missing = {path: keys for path, keys in by_path.items() if not path.exists()}
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
        failures = 0
        try:
            started = {
                pool.submit(_run, {**self.overrides, **keys}, path): keys
                for path, keys in missing.items()
            }
            for done, future in enumerate(as_completed(started), start=1):
                error = future.exception()
                failures += error is not None
                ending = f"failed: {error!r}" if error else f"{future.result():.1f} CPU s"
                print(f"{done}/{len(started)} {started[future]} {ending}", file=sys.stderr)
        except KeyboardInterrupt:
            # The workers would go on to queued runs, and a second Ctrl-C would hang the pool.
            for worker in multiprocessing.active_children():
                worker.terminate()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        return failures


def _run(keys: Keys, path: Path) -> float:
    log_to_console()
    log.setLevel(logging.ERROR)
    start = time.process_time()
    outcome = _outcome(dict(keys))
    outcome["cpu_seconds"] = seconds = time.process_time() - start
    write_atomically(path, json.dumps(outcome).encode(), durable=False)
    return seconds


def _outcome(keys: dict[str, Any]) -> Outcome:
    if module := keys.pop(MEASURE, None):
        return import_module(f"benchmarks.accuracy.{module}").measure(resolve(keys))
    with tempfile.TemporaryDirectory() as folder:
        result = trellis.run(settings={**keys, "pages": False}, out=Path(folder) / "run")
    return {"summary": result.summary, "history": result.history}
