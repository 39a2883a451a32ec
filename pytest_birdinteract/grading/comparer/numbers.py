"""When two numbers that are not equal still count as the same."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, pairwise
from typing import Any, NamedTuple

from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.grading.comparer.cells import Nested

FLOAT_NOISE = 1e-9
SHORT_FLOAT_NOISE = 2e-6
ALL_PLACES = 400
"""More decimal places than any float has, so no rounding is allowed."""
# A cent counts in all but the very largest amounts.
_MOST_NOISE, _LEAST_SHARE = 1e-3, 1e-12
# A row's partner is looked for among this many rows on either side of its place in sorted order.
_NEIGHBOURS = 50

_Numbers = tuple[float, ...]


class Leeway(NamedTuple):
    """What the gold's SQL leaves open in one column.

    `places` are those that it rounds to. `separators` is None unless the column is a list in no fixed order.
    """

    places: frozenset[int] = frozenset()
    short_float: bool = False
    separators: frozenset[str] | None = None

    def marked(self, cell: Hashable) -> Hashable:
        """The cell with this leeway on each of its numbers, which keeps it once rows are taken apart."""
        if isinstance(cell, Nested):
            return Nested(tuple(map(self.marked, cell.parts)))
        if not isinstance(cell, int | float) or abs(cell) > 1e15:
            return cell
        number = _Marked(cell)
        number.leeway = self if isinstance(cell, float) else self._replace(short_float=False)
        return number


class _Marked(float):
    """A number in a column with leeway."""

    __slots__ = ("leeway",)
    leeway: Leeway


@dataclass(frozen=True)
class Tolerance:
    """How far a number may be from the gold's. It works on the cells that `exact_cell` makes.

    It may be the gold's, rounded to `places` or more with `digits` significant digits left. It may round to
    the gold's, where `leeway` says that the gold's column is rounded. On top of that it may be off by
    `slack`, and by `noise` times its size up to `most_noise`.
    """

    places: int
    noise: float = FLOAT_NOISE
    slack: float = 0.0
    digits: int = 0
    leeway: Callable[[int], Leeway] | None = None
    most_noise: float | None = _MOST_NOISE
    halves_go_either_way: bool = False
    """Whether a column that the gold rounds may be off by one in its last place."""

    def allows(self, gold: float, number: float) -> bool:
        if gold == number or (isinstance(gold, int) and isinstance(number, int) and not self.slack):
            return gold == number
        leeway = gold.leeway if isinstance(gold, _Marked) else Leeway()
        size = max(abs(gold), abs(number))
        is_short = leeway.short_float or (isinstance(number, _Marked) and number.leeway.short_float)
        gap = abs(gold - number) - self.slack - self._noise(size if gold and number else 1, is_short)
        if gap <= 0:
            return True
        share = 1 if self.halves_go_either_way else 0.5
        if any(gap <= share * 10.0**-n and decimal_places(gold) <= max(n, 0) for n in leeway.places):
            return True
        if gap > 0.5 * 10.0**-self.places:
            return False
        for_digits = self.digits - 1 - math.floor(math.log10(size)) if self.digits else 0
        return gap <= 0.5 * 10.0 ** -max(self.places, for_digits, decimal_places(number))

    def _noise(self, size: float, is_short: bool) -> float:
        noise = self.noise * size
        if self.most_noise is not None:
            noise = min(noise, self.most_noise)
        return max(noise, _LEAST_SHARE * max(size, 1), SHORT_FLOAT_NOISE * size * is_short)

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
                near = range(max(place - _NEIGHBOURS, 0), min(place + _NEIGHBOURS, len(waiting)))
                # Until one row has no partner, the verdict is open, and so every row is looked at.
                for at in near if extra else chain(near, range(len(waiting))):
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
