"""When two numbers that are not equal still count as the same."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice, pairwise, zip_longest
from operator import attrgetter
from typing import Any, NamedTuple

from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.grading.comparer.cells import Nested

FLOAT_NOISE = 1e-9
SHORT_FLOAT_NOISE = 2e-6
ALL_PLACES = 400
"""More decimal places than any float has, so no rounding is allowed."""
# A cent counts in all but the very largest amounts.
_MOST_NOISE, _LEAST_SHARE = 1e-3, 1e-12
# A row's partner is first looked for among this many rows around its place in sorted order.
_NEIGHBOURS = 16
# Float noise is further out than this.
_SORTED_PLACES = 4
_KEY = attrgetter("key")
_MOST_SWAPS = 100
# After so many rows without a partner, the rest only fill out the explanation.
_THOROUGH_MISSES = 5

_Numbers = tuple[float, ...]


class _Entry(NamedTuple):
    """A row and its numbers. `key` sorts it near the rows that it may match."""

    key: _Numbers
    numbers: _Numbers
    row: Row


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


_NO_LEEWAY = Leeway()
_NUMBER = (int, float)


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
        leeway = gold.leeway if isinstance(gold, _Marked) else _NO_LEEWAY
        size = max(abs(gold), abs(number))
        is_short = leeway.short_float or (isinstance(number, _Marked) and number.leeway.short_float)
        gap = abs(gold - number) - self.slack - self._noise(size if gold and number else 1, is_short)
        if gap <= 0:
            return True
        share = 1 if self.halves_go_either_way else 0.5
        if leeway.places and any(
            gap <= share * 10.0**-n and decimal_places(gold) <= max(n, 0) for n in leeway.places
        ):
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

    def pairs_off(self, gold: Counter[Row], rows: Counter[Row]) -> bool:
        """Whether every row has a partner within the tolerance. It stops at the first that has none."""
        return all(
            len(golds) == len(ours) and all(map(_Pairing(self, golds).add, ours))
            for golds, ours in _grouped(gold, rows, self.places)
        )

    def unpaired(self, gold: Counter[Row], rows: Counter[Row]) -> tuple[Counter[Row], Counter[Row]]:
        """What is left of each side once the rows that differ only within the tolerance are paired off."""
        missing, extra = Counter[Row](), Counter[Row]()
        for golds, ours in _grouped(gold, rows, self.places):
            pairing, misses = _Pairing(self, golds), 0
            for entry in ours:
                if not pairing.add(entry, thoroughly=misses < _THOROUGH_MISSES):
                    extra[entry.row] += 1
                    misses += 1
            missing.update(entry.row for entry in pairing.waiting)
        return missing, extra


class _Pairing:
    """Gives each row that it is handed a partner among the gold's, which are `waiting` in sorted order."""

    def __init__(self, tolerance: Tolerance, waiting: list[_Entry]) -> None:
        self.waiting = waiting
        self._allows = tolerance.allows
        self._golds: list[_Numbers] = []
        self._partners: list[_Entry] = []

    def add(self, entry: _Entry, *, thoroughly: bool = True) -> bool:
        """Unless `thoroughly`, only its neighbours are looked at."""
        if self._take(entry, islice(self._outwards(entry), _NEIGHBOURS)):
            return True
        return thoroughly and self._make_room(entry, set())

    def _outwards(self, entry: _Entry) -> Iterator[int]:
        place = bisect_left(self.waiting, entry.key, key=_KEY)
        both_ways = zip_longest(range(place, len(self.waiting)), reversed(range(place)))
        return (at for at in chain.from_iterable(both_ways) if at is not None)

    def _take(self, entry: _Entry, places: Iterable[int]) -> bool:
        for at in places:
            if all(map(self._allows, self.waiting[at].numbers, entry.numbers)):
                self._golds.append(self.waiting.pop(at).numbers)
                self._partners.append(entry)
                return True
        return False

    def _make_room(self, entry: _Entry, tried: set[int]) -> bool:
        """Take any waiting row, or else the partner of a row that can have another."""
        if self._take(entry, self._outwards(entry)):
            return True
        for at in reversed(range(len(self._golds))):
            if len(tried) >= _MOST_SWAPS:
                break
            partner = self._partners[at]
            if at in tried or partner.numbers == entry.numbers:
                continue
            if all(map(self._allows, self._golds[at], entry.numbers)):
                tried.add(at)
                if self._make_room(partner, tried):
                    self._partners[at] = entry
                    return True
        return False


def _grouped(gold: Counter[Row], rows: Counter[Row], places: int) -> Iterator[list[list[_Entry]]]:
    """Both sides' rows, in groups that are equal in all but their numbers."""
    groups: dict[Hashable, tuple[list[_Entry], ...]] = defaultdict(lambda: ([], []))
    for side, tally in enumerate((gold, rows)):
        for row in tally.elements():
            shape, numbers = _split(row)
            groups[shape][side].append(_Entry((), numbers, row))
    return (_sorted_alike(golds, ours, places) for golds, ours in groups.values())


def without_noise(row: Row) -> Hashable:
    """A key that is equal for rows whose numbers agree to ten digits."""
    shape, numbers = _split(row)
    return shape, tuple([n if isinstance(n, int) else float(f"{n:.10g}") for n in numbers])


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
    if Nested in map(type, row):
        row = tuple(part for cell in row for part in (cell.parts if isinstance(cell, Nested) else (cell,)))
    shape = tuple([float if isinstance(cell, _NUMBER) else cell for cell in row])
    return shape, tuple([cell for cell in row if isinstance(cell, _NUMBER)])


def _sorted_alike(gold: list[_Entry], ours: list[_Entry], places: int) -> list[list[_Entry]]:
    """Both sides sorted by their numbers once rounded, and first by those that they share most."""
    if len(gold) <= 1 and len(ours) <= 1:
        return [gold, ours]
    golds, own = (list(map(set, zip(*(each.numbers for each in side), strict=True))) for side in (gold, ours))
    order = sorted(range(min(len(golds), len(own))), key=lambda at: -len(golds[at] & own[at]))

    def keyed(entry: _Entry) -> _Entry:
        numbers = [entry.numbers[at] for at in order]
        return entry._replace(key=(*(_coarse(number, places) for number in numbers), *numbers))

    return [sorted(map(keyed, side), key=_KEY) for side in (gold, ours)]


def _coarse(number: float, places: int) -> float:
    kept = number.leeway.places if isinstance(number, _Marked) else ()
    return round(number, min(places, _SORTED_PLACES, *kept))
