"""The speed table. Each module here is a topic, whose `rows(bench)` yields its lines."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

_SLOW_SECONDS = 8


@dataclass(frozen=True)
class Row:
    """One measure, beside its floor or its peer, in the same unit."""

    measure: str
    against: str
    ours: float
    theirs: float
    unit: str = "s"
    goal: float | None = None

    def __str__(self) -> str:
        goal = "" if self.goal is None else f"{self.goal:g}"
        ours, theirs = (f"{float(f'{each:.3g}'):,g} {self.unit}" for each in (self.ours, self.theirs))
        ratio = f"{self.ours / self.theirs:.2f}"
        return f"| {self.measure} | {ours} | {self.against} | {theirs} | {ratio} | {goal} |"


@dataclass(frozen=True)
class Bench:
    """What a topic works with: an empty folder of its own, and the data that the command was given."""

    folder: Path
    rounds: int
    spider: Path | None
    postgres_set: Path | None

    def compare(
        self,
        measure: str,
        ours: Callable[[], float],
        against: str,
        theirs: Callable[[], float],
        *,
        unit: str = "s",
        goal: float | None = None,
    ) -> Row:
        """Each function does its work once and returns what it cost. They take turns.

        A pair that is slow, and has no goal, is measured only once.
        """
        started = time.monotonic()
        costs = [(ours(), theirs())]
        if goal is not None or time.monotonic() - started < _SLOW_SECONDS:
            costs += [(ours(), theirs()) for _ in range(self.rounds - 1)]
        our_cost, their_cost = map(median, zip(*costs, strict=True))
        return Row(measure, against, our_cost, their_cost, unit, goal)


class LeftOut(Exception):
    """A topic lacks the data or the package that its remaining rows need."""
