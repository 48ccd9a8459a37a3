"""A site's own log, which may quote its data and so never leaves it."""

import logging
from contextlib import suppress
from pathlib import Path

from fedcore.log import FILE_FORMAT, log


class _SiteLog(logging.Handler):
    """Appends to the site's file, and passes the lines that matter on to the console."""

    def __init__(self, path: Path, console_level: int) -> None:
        super().__init__()
        self.path = path
        self.console_level = console_level
        self.setFormatter(FILE_FORMAT)

    def emit(self, record: logging.LogRecord) -> None:
        # On a full disk, the line that says so must still reach the console.
        with suppress(OSError), self.path.open("a", encoding="utf-8") as file:
            file.write(f"{self.format(record)}\n")
        if record.levelno >= self.console_level:
            text = record.getMessage()
            log.log(record.levelno, "%s: %s", record.name, text, exc_info=record.exc_info)


def site_logger(name: str, path: Path, console_level: int) -> logging.Logger:
    """Return a logger outside the global tree, so that sites in one process never share one."""
    logger = logging.Logger(name, logging.INFO)
    logger.addHandler(_SiteLog(path, console_level))
    return logger
