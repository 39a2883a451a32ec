"""Compares two lists of rows as written. Duplicates and rounding count, and float noise does not."""

import json
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice, pairwise, product
from typing import Any

from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.grading.rows.cells import OFFICIAL_PLACES, corrected_cell

FLOAT_NOISE = 1e-9
SHORT_FLOAT_NOISE = 2e-6
# Two numbers that are the same to the task's places may be this far apart, as 3.14159 and pi() are.
_APPROXIMATION = 1e-4
_CANDIDATES = 50

_Split = tuple[tuple[Hashable, ...], tuple[float, ...]]


@dataclass(frozen=True)
class Tolerance:
    """When two values count as the same.

    A number may be another one rounded to `places` or more, or be off by `noise` times its size, or by
    `slack`. With `any_list_order`, an array's items and a text's characters may come in any order.
    With `any_padding`, spaces at the end of a text do not count.
    """

    places: int = OFFICIAL_PLACES
    noise: float = FLOAT_NOISE
    slack: float = 0.0
    any_list_order: bool = False
    any_padding: bool = False

    def same(self, gold: Sequence[Row], submitted: Sequence[Row]) -> bool:
        return len(gold) == len(submitted) and not any(self.unmatched(gold, submitted))

    def same_order(self, gold: Sequence[Row], submitted: Sequence[Row]) -> bool:
        return all(self.same([one], [other]) for one, other in zip(gold, submitted, strict=True))

    def unmatched(self, gold: Sequence[Row], submitted: Sequence[Row]) -> tuple[list[Row], list[Row]]:
        """The rows of each side that have no partner on the other."""
        if gold == submitted:
            return [], []
        with suppress(TypeError):  # JSON cannot be hashed.
            counts, others = Counter(gold), Counter(submitted)
            gold, submitted = list((counts - others).elements()), list((others - counts).elements())
        waiting: dict[Hashable, list[tuple[tuple[float, ...], Row]]] = {}
        for (shape, numbers), row in self._by_numbers(gold):
            waiting.setdefault(shape, []).append((numbers, row))
        extra = []
        for (shape, numbers), row in self._by_numbers(submitted):
            candidates = waiting.get(shape, [])
            for position, (theirs, _) in enumerate(islice(candidates, _CANDIDATES)):
                if all(map(self._same_number, theirs, numbers)):
                    del candidates[position]
                    break
            else:
                extra.append(row)
        return [row for candidates in waiting.values() for _, row in candidates], extra

    def without_duplicates(self, rows: Sequence[Row]) -> list[Row]:
        return list({self._key(row): row for row in rows}.values())

    def same_within_ties(self, one_way: Sequence[Row], other_way: Sequence[Row], rows: Sequence[Row]) -> bool:
        """Whether `rows` are in the order of a result whose ties were broken in two opposite ways."""
        start, unsettled = 0, Counter[_Split]()
        for end, (first, second) in enumerate(zip(one_way, other_way, strict=True), start=1):
            for row, change in ((first, 1), (second, -1)):
                key = self._key(row)
                unsettled[key] += change
                if not unsettled[key]:
                    del unsettled[key]
            if not unsettled:
                if not self.same(one_way[start:end], rows[start:end]):
                    return False
                start = end
        return True

    def column_choices(self, gold: Sequence[Row], rows: Sequence[Row]) -> Iterator[list[Row]]:
        """`rows` with some of their columns, in each order in which every one matches the gold's."""
        columns = [[(value,) for value in column] for column in zip(*rows, strict=True)]
        fitting = [
            [n for n, column in enumerate(columns) if self.same([(value,) for value in wanted], column)]
            for wanted in zip(*gold, strict=True)
        ]
        choices = (choice for choice in islice(product(*fitting), 5000) if len(set(choice)) == len(choice))
        return ([tuple(row[n] for n in choice) for row in rows] for choice in choices)

    def _key(self, row: Row) -> _Split:
        shape, numbers = self._split(row)
        return shape, tuple(n if isinstance(n, int) else float(f"{n:.10g}") for n in numbers)

    def _by_numbers(self, rows: Sequence[Row]) -> list[tuple[_Split, Row]]:
        return sorted(((self._split(row), row) for row in rows), key=lambda pair: pair[0][1])

    def _split(self, row: Row) -> _Split:
        """All that must be equal, and the numbers, which need only be close."""
        shape: list[Hashable] = []
        numbers: list[float] = []
        waiting: list[Any] = list(row)
        while waiting:
            value = _parsed(waiting.pop())
            if isinstance(value, int) or (isinstance(value, float | Decimal) and math.isfinite(value)):
                shape.append(float)
                numbers.append(value if isinstance(value, int) else float(value))
            elif isinstance(value, dict):
                shape.append(tuple(sorted(value)))
                waiting += [value[key] for key in sorted(value)]
            elif isinstance(value, list):
                shape.append((list, len(value)))
                waiting += sorted(value, key=repr) if self.any_list_order else value
            else:
                cell = corrected_cell(value, self.places)
                shape.append(self._text(cell) if isinstance(cell, str) else cell)
        return tuple(shape), tuple(numbers)

    def _text(self, text: str) -> str:
        text = "".join(sorted(text, reverse=True)) if self.any_list_order else text
        return text.rstrip(" ") if self.any_padding else text

    def _same_number(self, first: float, second: float) -> bool:
        if first == second or (isinstance(first, int) and isinstance(second, int) and not self.slack):
            return first == second
        gap, size = abs(first - second), max(abs(first), abs(second))
        gap -= self.noise * max(size, 1) + self.slack
        places = max(self.places, min(decimal_places(first), decimal_places(second)))
        return gap <= max(0.5 * 10.0**-places, min(0.5 * 10.0**-self.places, _APPROXIMATION * size))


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


def _parsed(value: Any) -> Any:
    """SQLite returns JSON as text."""
    if isinstance(value, str) and value[:1] + value[-1:] in ("{}", "[]"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
