"""Collect what is wrong with a site's data, so that its owner hears of everything at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fedcore.errors import DataError

MOST_CHARACTERS = 60
MOST_PROBLEMS = 50


@dataclass
class Findings:
    """Problems stop a run. Notices say what was merged, ignored or decided."""

    origin: str
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    advice: str = ""  # lines to show below the problems

    def problem(self, text: str) -> None:
        """Record a fault, with its remedy."""
        self.problems.append(printable(text))

    def notice(self, text: str) -> None:
        """Record something that the owner should know."""
        self.notices.append(printable(text))

    def error(self) -> DataError:
        """Return one error that lists the problems so far."""
        lines = [f"{printable(self.origin)} has {counted(len(self.problems), 'problem')}:"]
        lines += [f"- {problem}" for problem in self.problems[:MOST_PROBLEMS]]
        if len(self.problems) > MOST_PROBLEMS:
            lines.append(f"- and {len(self.problems) - MOST_PROBLEMS:,} more")
        if self.advice:
            lines += ["", *map(printable, self.advice.split("\n"))]
        return DataError("\n".join(lines))

    def raise_problems(self) -> None:
        """Stop if there is any problem."""
        if self.problems:
            raise self.error()


def printable(text: str) -> str:
    """Escape whatever would move a terminal's cursor or start a new line in a log."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shown(value: object) -> str:
    """Quote a user's text, with control characters escaped and a long text cut."""
    text = str(value)
    return repr(text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}...")


def listed(values: Sequence[object], most: int | None = 8) -> str:
    """Quote the first few of `values`, or all."""
    most = len(values) if most is None else most
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + rest


def counted(count: int, noun: str) -> str:
    """Return "1 edge" or "2,000 edges"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
