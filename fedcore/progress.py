"""One line that shows long work on a terminal, below the log. A file or a pipe never sees it."""

import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

Item = TypeVar("Item")
QUIET_SECONDS = 1
SPINNER = "|/-\\"

_activities: list[Callable[[], str]] = []  # outermost first
_drawing = threading.Lock()


@contextmanager
def showing(activity: str | Callable[[], str]) -> Iterator[None]:
    """Say what the block is doing, and for how long. A function is asked a few times a second."""
    with ExitStack() as stack:
        stack.enter_context(_listed(activity if callable(activity) else lambda: activity))
        if sys.stdout.isatty() and _drawing.acquire(blocking=False):
            stack.callback(_drawing.release)
            stack.enter_context(_line())
        yield


def counted(items: Collection[Item], what: str) -> Iterator[Item]:
    """Yield the items. Within `showing`, the line says how many of them are done."""
    done = 0
    with _listed(lambda: f"{done:,} of {len(items):,} {what}"):
        for item in items:
            yield item
            done += 1


@contextmanager
def _listed(describe: Callable[[], str]) -> Iterator[None]:
    _activities.append(describe)
    try:
        yield
    finally:
        _activities.remove(describe)


@contextmanager
def _line() -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    start = time.monotonic()

    def draw() -> Text:
        if (seconds := time.monotonic() - start) < QUIET_SECONDS:
            return Text()
        doing = ": ".join(filter(None, [describe() for describe in list(_activities)])) or "Working"
        shown = "".join(filter(str.isprintable, doing))
        line = f"{SPINNER[int(4 * seconds) % 4]} {shown} ({seconds:.0f} s)"
        return Text(line, no_wrap=True, overflow="ellipsis")

    console = Console(file=sys.stdout, soft_wrap=True)
    with Live(console=console, get_renderable=draw, transient=True, redirect_stderr=False):
        yield
