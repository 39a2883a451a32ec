"""The ways to read a value as a cell. Two values are the same when their cells are equal.

Official and corrected cells are rounded. Exact cells are not, and a `Tolerance` says which are close enough.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, ROUND_HALF_UP, Context, Decimal, InvalidOperation
from types import NoneType
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE

OFFICIAL_PLACES = 2
CELL_ERRORS = (ArithmeticError, RecursionError, TypeError, ValueError)

# The contexts are spelled out, because an agent or a test may have changed the thread's own.
_PYTHONS_DEFAULT = Context(28, ROUND_HALF_UP, traps=[InvalidOperation])
_UNLIMITED = Context(MAX_PREC, ROUND_HALF_UP, MIN_EMIN, MAX_EMAX, traps=[])
_HUNDREDTH = Decimal("0.01")
_NAN = object()
# Official grading cannot round a number with 27 digits before the point.
_SAFE_DIGITS = 24
_NEVER_ROUNDED = frozenset({str, int, bool, date})


def official_cell(value: Any) -> Any:
    """Raises one of `CELL_ERRORS` for some values, such as a numeric array or a 28-digit number."""
    if isinstance(value, date):
        return iso_day(value)
    rounded = _officially_rounded(value)
    return json.dumps(rounded, sort_keys=True) if isinstance(rounded, list | dict) else rounded


def officially_comparable(value: Any) -> bool:
    """Whether official grading lets the value equal itself."""
    try:
        return official_cell(value) in {official_cell(value)}
    except CELL_ERRORS:
        return False


def corrected_cell(value: Any, places: int, zone: str = OFFICIAL_TIME_ZONE) -> Hashable:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        number = _rounded(value, places)
        return _NAN if number.is_nan() else number
    if isinstance(value, date):
        return _moment(value, zone)
    if isinstance(value, list | dict):
        return "".join(_json_pieces(value, places, zone))
    if isinstance(value, memoryview):
        return value.tobytes()
    # A range with a NaN bound does not equal itself.
    return value if isinstance(value, Hashable) and value == value else (repr(value),)


@dataclass(frozen=True)
class Nested:
    """An array or a JSON value as an exact cell: its brackets, keys and values in one flat tuple."""

    parts: tuple[Hashable, ...]


def exact_cell(value: Any, zone: str = OFFICIAL_TIME_ZONE, *, any_padding: bool = False) -> Hashable:
    """A number keeps its digits, and text that is JSON, as SQLite returns it, is read as JSON.

    With `any_padding`, spaces at the end of a text do not count.
    """
    if value is None or isinstance(value, int):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    if type(value) is str and not value.endswith(("}", "]")):
        return value.rstrip(" ") if any_padding else value
    parts: list[Hashable] = []
    waiting, nested = [value], False
    while waiting:
        item = _parsed(waiting.pop())
        nested = nested or isinstance(item, list | dict)
        if isinstance(item, dict):
            parts.append(tuple(sorted(item)))
            waiting += [item[key] for key in sorted(item)]
        elif isinstance(item, list):
            parts.append((list, len(item)))
            waiting += item
        elif isinstance(item, float | Decimal) and math.isfinite(item):
            parts.append(int(item) if isinstance(item, Decimal) and item == int(item) else float(item))
        elif isinstance(cell := corrected_cell(item, OFFICIAL_PLACES, zone), str):
            parts.append(cell.rstrip(" ") if any_padding else cell)
        else:
            # The two moments that share a time of day when summer time ends are equal as datetimes.
            parts.append((cell, "again") if isinstance(cell, datetime) and cell.fold else cell)
    return Nested(tuple(parts)) if nested else parts[0]


def in_one_order(value: Any, separators: Collection[str]) -> Any:
    """A list with its items sorted: an array, the arrays of a JSON object, or text split at `separators`."""
    value = _parsed(value)
    if isinstance(value, list):
        return sorted(value, key=lambda item: repr(exact_cell(item)))
    if isinstance(value, dict):
        return {key: in_one_order(item, separators) for key, item in value.items()}
    if isinstance(value, str) and separators:
        pattern = "|".join(map(re.escape, sorted(separators, key=len, reverse=True)))
        return min(separators).join(sorted(re.split(pattern, value)))
    return value


def surely_the_same(gold: Sequence[Sequence[Any]], rows: Sequence[Sequence[Any]], *, ordered: bool) -> bool:
    """A quick test that two lists of rows have equal cells of every kind. If it says no, they still may."""
    if len(gold) != len(rows) or not (rows and rows[0]) or len(gold[0]) != len(rows[0]):
        return False
    if not all(map(_are_plain, zip(*gold, strict=True), zip(*rows, strict=True))):
        return False
    # A Counter's own `==` loops in Python.
    return gold == rows or (not ordered and dict.__eq__(Counter(gold), Counter(rows)) is True)


def _are_plain(column: Sequence[Any], other: Sequence[Any]) -> bool:
    """Whether values of these two columns that are equal have equal cells.

    Equal values of two types may be rounded differently, and some values fail even against themselves.
    """
    kinds = {*map(type, column), *map(type, other)} - {NoneType}
    values = [] if kinds <= _NEVER_ROUNDED else list(filter(None, (*column, *other)))
    if kinds == {Decimal}:
        plain = (
            all(map(Decimal.is_finite, values))
            and max(map(Decimal.adjusted, values), default=0) < _SAFE_DIGITS
        )
    elif kinds == {float}:
        plain = all(map(math.isfinite, values))
    elif kinds == {datetime}:
        plain = all(value.tzinfo is None for value in values)
    else:
        plain = kinds <= _NEVER_ROUNDED
    return plain


def without_padding(value: Any) -> Any:
    """A value of a char(n) column, or an array of them, without the spaces that fill it up."""
    if isinstance(value, list):
        return [without_padding(inner) for inner in value]
    return value.rstrip(" ") if isinstance(value, str) else value


def iso_day(value: date) -> str:
    return date.isoformat(value)


def as_decimal(number: float | Decimal | str) -> Decimal:
    return Decimal(repr(number) if isinstance(number, float) else number)


def _parsed(value: Any) -> Any:
    if isinstance(value, str) and value[:1] + value[-1:] in ("{}", "[]"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _officially_rounded(value: Any) -> Any:
    if isinstance(value, Decimal):
        return value.quantize(_HUNDREDTH, context=_PYTHONS_DEFAULT)
    if isinstance(value, float):
        return round(value, OFFICIAL_PLACES)
    if isinstance(value, list):
        return [_officially_rounded(inner) for inner in value]
    if isinstance(value, dict):
        return {key: _officially_rounded(inner) for key, inner in value.items()}
    return value


def _rounded(value: float | Decimal, places: int) -> Decimal:
    number = as_decimal(value)
    exponent = number.as_tuple().exponent
    if isinstance(exponent, int) and exponent < -places:
        return number.quantize(Decimal((0, (1,), -places)), context=_UNLIMITED)
    return number


def _moment(value: date, zone: str) -> str | datetime:
    if not isinstance(value, datetime):
        return iso_day(value)
    if value.tzinfo:
        # The value is in that zone already unless the SQL chose another. Infinity cannot be moved.
        with suppress(OverflowError, ValueError, ZoneInfoNotFoundError):
            value = value.astimezone(ZoneInfo(zone))
    return iso_day(value) if value.time() == time.min else value.replace(tzinfo=None)


class _Written(str):
    """JSON text that is ready, as opposed to a string that has yet to be quoted."""


def _json_pieces(value: Any, places: int, zone: str) -> Iterator[str]:
    """The official JSON text, with one spelling for each number. JSON nests deeper than Python recurses."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list | dict):
            waiting.extend(reversed(_opened(item)))
        else:
            yield item if isinstance(item, _Written) else _json_scalar(item, places, zone)


def _opened(container: list[Any] | dict[str, Any]) -> list[Any]:
    if isinstance(container, list):
        brackets, members = "[]", [("", member) for member in container]
    else:
        brackets, members = "{}", [(f"{json.dumps(key)}: ", container[key]) for key in sorted(container)]
    pieces: list[Any] = [_Written(brackets[0])]
    for position, (label, member) in enumerate(members):
        pieces += [_Written(f", {label}" if position else label), member]
    return [*pieces, _Written(brackets[1])]


def _json_scalar(value: Any, places: int, zone: str) -> str:
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return f"{_rounded(value, places).normalize(_UNLIMITED) or Decimal(0):f}"
    cell = corrected_cell(value, places, zone)
    return json.dumps(cell) if cell is None or isinstance(cell, str | bool) else f"<{cell}>"
