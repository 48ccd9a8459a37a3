"""One exchange in a task's list of phases."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """An exchange in which every site calls its job's method `name`."""

    name: str
    # Training rounds count from 1, and each gets a log line. Other steps have round 0.
    round: int = 0
    # A quorum is enough for most steps. A neighbor sum needs all its senders.
    needs_everyone: bool = False
    # Remember the average that this step's sites evaluate, if it scores highest in this metric.
    select_by: str | None = None
    # Hand out the remembered average instead of the last one, and forget it.
    deliver_best: bool = False
