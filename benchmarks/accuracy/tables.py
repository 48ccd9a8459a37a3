"""Tables whose cells are read off runs, and how they are printed."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# A run's settings but for the seed, as dotted keys. `preset` is one of them.
Keys = Mapping[str, Any]
# What is kept of a run: its `summary` (summary.json) and `history` (the rows of metrics.jsonl).
Outcome = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    """A figure that `read` takes, for each seed, from the outcomes of `runs`, in their order."""

    runs: Sequence[Keys]
    read: Callable[..., float]
    digits: int = 1


def percent(keys: Keys, metric: str) -> Cell:
    """Return the cell for one metric of a run's delivered models."""
    return Cell([keys], lambda outcome: 100 * outcome["summary"]["metrics"][metric])


@dataclass(frozen=True)
class Table:
    """Rows of cells under `columns`. A cell that is text is printed as it is."""

    name: str
    title: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[Cell | str]]
    # Only this many of the seeds asked for are used.
    most_seeds: int | None = None
    # Run before the others, in case time runs out.
    headline: bool = False

    def runs(self, seeds: Sequence[int]) -> Iterator[Keys]:
        """Yield the settings of every run that the table needs, seed by seed."""
        cells = [cell for row in self.rows.values() for cell in row if isinstance(cell, Cell)]
        for seed in seeds[: self.most_seeds]:
            yield from ({**keys, "seed": seed} for cell in cells for keys in cell.runs)

    def markdown(self, seeds: Sequence[int], find: Callable[[Keys], Outcome | None]) -> str:
        """Lay out the mean and the standard deviation over the seeds that have been run."""
        seeds = seeds[: self.most_seeds]
        lines = [["", *self.columns], ["---"] * (1 + len(self.columns))]
        for name, row in self.rows.items():
            lines.append([name, *(_text(cell, seeds, find) for cell in row)])
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"{self.title} Seeds {', '.join(map(str, seeds))}.\n\n{body}\n"


def _text(cell: Cell | str, seeds: Sequence[int], find: Callable[[Keys], Outcome | None]) -> str:
    if isinstance(cell, str):
        return cell
    by_seed = ([find({**keys, "seed": seed}) for keys in cell.runs] for seed in seeds)
    values = [cell.read(*outcomes) for outcomes in by_seed if None not in outcomes]
    if not values:
        return "not run"
    text = f"{statistics.mean(values):.{cell.digits}f}"
    if len(values) > 1:
        text += f" ± {statistics.stdev(values):.{cell.digits}f}"
    return text if len(values) == len(seeds) else f"{text} ({len(values)} of {len(seeds)} seeds)"
