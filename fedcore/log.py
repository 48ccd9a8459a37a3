"""The `trellis` logger: plain lines on standard output, and in a file where one is attached."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

log = logging.getLogger("trellis")
FILE_FORMAT = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s")


class _Console(logging.Handler):
    """Looks standard output up for every line, because Flower swaps it to stream the log."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        sys.stdout.write(f"{level}{self.format(record)}\n")
        sys.stdout.flush()


class _File(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """A full disk is reported by the first write that matters."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


def log_to_console() -> None:
    """Show the log, unless the program has already given it a handler."""
    if not log.handlers:
        log.addHandler(_Console())
        log.propagate = False
    if log.level == logging.NOTSET:
        log.setLevel(logging.INFO)


@contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    handler = _File(path, encoding="utf-8", delay=True)
    handler.setFormatter(FILE_FORMAT)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        with suppress(OSError):
            handler.close()
