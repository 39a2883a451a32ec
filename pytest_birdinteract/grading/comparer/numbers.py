"""When two numbers that are not equal still count as the same."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any

from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.grading.comparer.cells import Nested

FLOAT_NOISE = 1e-9
SHORT_FLOAT_NOISE = 2e-6
# Two numbers that are the same to the task's places may be this far apart, as 3.14159 and pi() are.
_APPROXIMATION = 1e-4
# A row's partner is looked for among this many rows on either side of its place in sorted order.
_NEIGHBOURS = 50

_Numbers = tuple[float, ...]


@dataclass(frozen=True)
class Tolerance:
    """How far a number may be from the gold's. It works on the cells that `exact_cell` makes.

    Either may be the other rounded to `places` or more, or be off by `noise` times its size, or by `slack`.
    """

    places: int
    noise: float = FLOAT_NOISE
    slack: float = 0.0

    def allows(self, gold: float, number: float) -> bool:
        if gold == number or (isinstance(gold, int) and isinstance(number, int) and not self.slack):
            return gold == number
        gap, size = abs(gold - number), max(abs(gold), abs(number))
        gap -= self.noise * max(size, 1) + self.slack
        places = max(self.places, min(decimal_places(gold), decimal_places(number)))
        return gap <= max(0.5 * 10.0**-places, min(0.5 * 10.0**-self.places, _APPROXIMATION * size))

    def unpaired(self, gold: Counter[Row], rows: Counter[Row]) -> tuple[Counter[Row], Counter[Row]]:
        """What is left of each side once the rows that differ only within the tolerance are paired off."""
        groups: dict[Hashable, tuple[list[tuple[_Numbers, Row]], ...]] = defaultdict(lambda: ([], []))
        for side, tally in enumerate((gold, rows)):
            for row in tally.elements():
                shape, numbers = _split(row)
                groups[shape][side].append((numbers, row))
        missing, extra = Counter[Row](), Counter[Row]()
        for waiting, arriving in (_sorted_alike(*group) for group in groups.values()):
            for numbers, row in arriving:
                place = bisect_left(waiting, numbers, key=_numbers_of)
                for at in range(max(place - _NEIGHBOURS, 0), min(place + _NEIGHBOURS, len(waiting))):
                    if all(map(self.allows, waiting[at][0], numbers)):
                        del waiting[at]
                        break
                else:
                    extra[row] += 1
            missing.update(row for _, row in waiting)
        return missing, extra


def without_noise(row: Row) -> Hashable:
    """A key that is equal for rows whose numbers agree to ten digits."""
    shape, numbers = _split(row)
    return shape, tuple(n if isinstance(n, int) else float(f"{n:.10g}") for n in numbers)


def decimal_places(number: float) -> int:
    exponent = Decimal(f"{number:.12g}").normalize().as_tuple().exponent
    return max(-exponent, 0) if isinstance(exponent, int) else 0


def has_near_tie(values: Iterable[Any], noise: float, against: Iterable[Any] | None = None) -> bool:
    """Whether two of the numbers differ by noise alone, so that comparing them could go either way.

    With `against`, one of the two must be from there.
    """
    own = _finite(values)
    others = own if against is None else _finite(against)
    return any(
        high - low <= Decimal(noise) * max(high.copy_abs(), Decimal(1))
        and (low != int(low) or high != int(high))
        and ((low in own and high in others) or (high in own and low in others))
        for low, high in pairwise(sorted(own | others))
    )


def _finite(values: Iterable[Any]) -> set[Decimal]:
    return {Decimal(str(v)) for v in values if type(v) in (int, float, Decimal) and math.isfinite(v)}


def _split(row: Row) -> tuple[Row, _Numbers]:
    """All that must be equal in a row, and its numbers, which need only be close."""
    cells = [part for cell in row for part in (cell.parts if isinstance(cell, Nested) else (cell,))]
    shape = tuple(float if isinstance(cell, int | float) else cell for cell in cells)
    return shape, tuple(cell for cell in cells if isinstance(cell, int | float))


def _sorted_alike(*sides: list[tuple[_Numbers, Row]]) -> list[list[tuple[_Numbers, Row]]]:
    """Both sides sorted first by the numbers that they share most, since rounding reorders the others."""
    gold, ours = (list(map(set, zip(*map(_numbers_of, side), strict=True))) for side in sides)
    order = sorted(range(min(len(gold), len(ours))), key=lambda at: -len(gold[at] & ours[at]))
    return [
        sorted(((tuple(numbers[at] for at in order), row) for numbers, row in side), key=_numbers_of)
        for side in sides
    ]


def _numbers_of(pair: tuple[_Numbers, Row]) -> _Numbers:
    return pair[0]
