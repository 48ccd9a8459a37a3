"""Put an event log in order, so that each pair of consecutive events is an edge."""

from dataclasses import replace

import numpy as np

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.edge_tables import TIME_REMEDY, read_edges
from fedcore.data.features import mention_lookalikes, read_numeric
from fedcore.data.forms import Edges
from fedcore.data.problems import counted
from fedcore.data.source import OpenFolder


def spell_events_one_way(source: OpenFolder) -> None:
    """A kind of event is a category as well as a node, so it is spelled as categories are."""
    cells = source.edges["event"].respelled()
    mention_lookalikes(source, cells, cells.categories().values)
    source.tables["events"] = source.edges.with_column(cells.header, cells.text)


def read_steps(
    source: OpenFolder, node: IntArray, trace: IntArray
) -> tuple[IntArray, Edges | None]:
    """Return the ends of each step from one event to the next, and the steps as edges.

    Row `i` of the log is of the kind `node[i]`, in the trace `trace[i]`. A step has the time and
    the columns of its later event.
    """
    table = source.edges
    events = read_edges(source, table, np.stack([node, node]), trace)
    time = events.time if events else None
    if time is None and "time" in table:  # a model that knows no time still needs the order
        time = read_numeric(source, table, table["time"], TIME_REMEDY)
    order = np.argsort(trace, kind="stable")
    if time is not None:
        order = order[np.lexsort((_filled(source, time[order], trace[order]), trace[order]))]
    else:
        source.findings.notice(
            f"{table.file}: without a time, events are in the order of the rows."
        )
    follows = trace[order[1:]] == trace[order[:-1]]
    earlier, later = order[:-1][follows], order[1:][follows]
    ends = np.stack([node[earlier], node[later]])
    if time is not None and (ties := np.sum(time[earlier] == time[later])):
        source.findings.notice(
            f"{table.file}: {counted(int(ties), 'event')} at the same time as the one before, "
            "kept in the order of the rows."
        )
    return ends, events and replace(events.take(later), index=ends)


def _filled(source: OpenFolder, time: FloatArray, trace: IntArray) -> FloatArray:
    """An event without a time stays behind the row above it in its trace."""
    blank = np.isnan(time)
    if not blank.any():
        return time
    source.findings.notice(
        f"{source.edges.file}: {counted(int(blank.sum()), 'event')} without a time, each kept "
        "behind the row above it in its trace."
    )
    anchors = ~blank | np.r_[True, trace[1:] != trace[:-1]]
    last_anchor = np.maximum.accumulate(np.where(anchors, np.arange(len(time)), 0))
    return np.where(blank, -np.inf, time)[last_anchor]
