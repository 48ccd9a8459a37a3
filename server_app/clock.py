"""Every wait has a deadline, and says who it is waiting for."""

import math
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from fedcore.log import log
from fedcore.storage import write_atomically
from server_app.wording import list_names

SHORTEST_PAUSE, LONGEST_PAUSE = 0.01, 0.1
FIRST_NOTICE_SECONDS = 10
POST_SECONDS = 0.2


class Waiting(BaseModel):
    step: str
    since: datetime
    sites: list[str]


class Wait:
    def __init__(self, what: str, deadline: float = math.inf, board: Path | None = None) -> None:
        """Other programs can read in the file `board` what is being waited for."""
        self.what = what
        self.deadline = deadline
        self.start = time.monotonic()
        self.next_notice: float = FIRST_NOTICE_SECONDS
        self.board = board
        self.posted: Waiting | None = None
        self.next_post = 0.0
        self.since = datetime.now(UTC)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start

    @property
    def is_over(self) -> bool:
        return self.seconds >= self.deadline

    def pause(self) -> None:
        """Poll quickly at first, and less often once the wait has been long."""
        time.sleep(min(max(self.seconds / 20, SHORTEST_PAUSE), LONGEST_PAUSE))

    def show_progress(self, missing: Sequence[str]) -> None:
        if self.board and self.seconds >= self.next_post:
            self.next_post = self.seconds + POST_SECONDS
            waiting = Waiting(step=self.what, since=self.since, sites=sorted(missing))
            if waiting != self.posted:
                self.posted = waiting
                write_atomically(self.board, waiting.model_dump_json().encode(), durable=False)
        if self.seconds >= self.next_notice and (names := list_names(missing)):
            log.info("%s: waiting for %s (%.0f s)", self.what, names, self.seconds)
            self.next_notice = self.seconds + min(self.seconds, 60)
