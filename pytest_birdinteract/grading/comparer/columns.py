"""Finds the ways to choose a result's columns so that they hold the gold's rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from pytest_birdinteract.engines.interface import Row


def column_choices(
    gold_rows: Sequence[Row],
    rows: Sequence[Row],
    tally: Callable[[Iterable[Row]], Counter[Row]],
    match: Callable[[Counter[Row], Counter[Row]], bool],
) -> Iterator[tuple[int, ...]]:
    """Each choice has a position for every column of the gold. The order of the rows is not looked at.

    A choice is given up at the first column that does not fit those before it, and of columns that are
    equal in every row only one is tried, so wide results take little time.
    """
    columns, gold_columns = list(zip(*rows, strict=True)), list(zip(*gold_rows, strict=True))
    tallies = [tally(zip(column)) for column in columns]
    candidates = [
        [position for position, found in enumerate(tallies) if match(wanted, found)]
        for wanted in map(tally, map(zip, gold_columns))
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
            if match(wanted, tally(zip(*(columns[at] for at in longer), strict=True))):
                waiting.append(longer)


def choice_by_name(gold_names: Sequence[str], names: Sequence[str]) -> tuple[int, ...] | None:
    """The position of each of the gold's names, in any case. None unless both have the same names."""
    gold, ours = (sorted((name.lower(), at) for at, name in enumerate(each)) for each in (gold_names, names))
    if [name for name, _ in gold] != [name for name, _ in ours]:
        return None
    return tuple(at for _, at in sorted((g[1], o[1]) for g, o in zip(gold, ours, strict=True)))
