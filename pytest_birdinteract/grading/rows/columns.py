"""Finds the ways to choose a result's columns so that they hold the gold's rows."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from pytest_birdinteract.engines.interface import Row


def column_choices(
    rows: Sequence[Row], gold_rows: Sequence[Row], *, duplicates_count: bool
) -> Iterator[tuple[int, ...]]:
    """Each choice has a position for every column of the gold. The order of the rows is not looked at.

    A choice is given up at the first column that does not fit those before it, and of columns that are
    equal in every row only one is tried, so wide results take little time.
    """
    tally: Callable[[Any], Collection[Any]] = Counter if duplicates_count else set
    columns, gold_columns = list(zip(*rows, strict=True)), list(zip(*gold_rows, strict=True))
    tallies = list(map(tally, columns))
    candidates = [
        [position for position, found in enumerate(tallies) if found == wanted]
        for wanted in map(tally, gold_columns)
    ]
    waiting: list[tuple[int, ...]] = [()] if all(candidates) else []
    while waiting:
        chosen = waiting.pop()
        if len(chosen) == len(gold_columns):
            yield chosen
            continue
        wanted = tally(zip(*gold_columns[: len(chosen) + 1], strict=True))
        free = {columns[at]: at for at in reversed(candidates[len(chosen)]) if at not in chosen}
        for position in free.values():
            longer = (*chosen, position)
            if tally(zip(*(columns[at] for at in longer), strict=True)) == wanted:
                waiting.append(longer)
