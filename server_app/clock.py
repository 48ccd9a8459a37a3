"""Every wait has a deadline, and says who it is waiting for."""

import math
import time
from collections.abc import Iterable

from fedcore.log import log
from server_app.wording import list_names

SHORTEST_PAUSE, LONGEST_PAUSE = 0.01, 0.1
FIRST_NOTICE_SECONDS = 10


class Wait:
    def __init__(self, what: str, deadline: float = math.inf) -> None:
        self.what = what
        self.deadline = deadline
        self.start = time.monotonic()
        self.next_notice: float = FIRST_NOTICE_SECONDS

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start

    @property
    def is_over(self) -> bool:
        return self.seconds >= self.deadline

    def pause(self) -> None:
        """Poll quickly at first, and less often once the wait has been long."""
        time.sleep(min(max(self.seconds / 20, SHORTEST_PAUSE), LONGEST_PAUSE))

    def show_progress(self, missing: Iterable[str]) -> None:
        if self.seconds >= self.next_notice and (names := list_names(missing)):
            log.info("%s: waiting for %s (%.0f s)", self.what, names, self.seconds)
            self.next_notice = self.seconds + min(self.seconds, 60)
