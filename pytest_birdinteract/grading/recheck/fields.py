"""The values that an altered copy may change: a column, or one value inside a JSON column."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, Literal

from pytest_birdinteract.engines.workspace import Column, NamedRow
from pytest_birdinteract.grading.comparer.numbers import decimal_places

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_TIME = re.compile(r"\A(.)\d\d:\d\d(:\d\d)?(\.\d+)?")
_SIZE = re.compile(r"\((\d+)(?:, ?(\d+))?\)")
_DECLARED_TEXT = re.compile(r"char|text|clob")
_FINEST = 4
_PLACES_IN_AN_ARRAY = 4

Path = tuple[str | int, ...]


@dataclass(eq=False)
class Field:
    """One column, or the value at `path` in it. A step of a path is a key, or a place in a JSON array.

    `values` are the different ones of the real data, and `planted` those that the SQL's constants suggest.
    `asked` are those of them that the gold suggests. `numbers` are the constants that the SQL sets beside it,
    and `asked_numbers` the gold's own. `parentless` are those that a reference may have no parent for.
    Every new value keeps the form of the real ones: whole numbers stay whole, and positive ones positive.
    """

    table: str
    column: Column
    path: Path
    values: list[Any]
    planted: list[Any] = field(default_factory=list)
    asked: list[Any] = field(default_factory=list)
    parentless: list[Any] = field(default_factory=list)
    asked_numbers: set[float] = field(default_factory=set)
    numbers: set[float] = field(default_factory=set)
    partners: list["Field"] = field(default_factory=list)
    weight: int = 1

    @property
    def word(self) -> str:
        return [self.column.name, *(step for step in self.path if isinstance(step, str))][-1].lower()

    @property
    def nullable(self) -> bool:
        return isinstance(self.path[-1], str) if self.path else self.column.nullable

    @cached_property
    def kind(self) -> Literal["number", "date", "text", "list", "other"]:
        if not self.values:
            return "other"
        if all(type(v) in (int, float) for v in self.values):
            return "number"
        if all(isinstance(v, str) for v in self.values):
            if all(map(_NUMBER.fullmatch, self.values)) and not self.column.labels:
                return "number"
            return "date" if all(map(_DAY.match, self.values)) else "text"
        return "list" if all(isinstance(v, list) for v in self.values) else "other"

    @cached_property
    def places(self) -> int:
        """The decimal places of the real values."""
        if self.kind != "number":
            return 0
        return min(max(decimal_places(float(v)) for v in self.values[:50]), self.finest)

    @cached_property
    def finest(self) -> int:
        """The decimal places that a new value may have."""
        declared = "" if self.path else self.column.type
        if self.kind != "number":
            return 0
        if (size := _SIZE.search(declared)) and declared.startswith(("numeric", "decimal")):
            return int(size[2] or 0)
        is_fractional = any(float(v) % 1 for v in self.values) or re.match("real|doub|floa", declared)
        return _FINEST if is_fractional else 0

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest of the real numbers or days."""
        numbers = [number for number in map(self.as_number, self.values) if number is not None]
        return min(numbers, default=0), max(numbers, default=0)

    @cached_property
    def round_numbers(self) -> list[Any]:
        """Those that lie among the real values, and divide a constant most evenly."""
        low, high = self.bounds
        numbers = (n * 10.0**power for power in range(-self.places, 9) for n in (1, 2, 5))
        return [self.from_number(n) for n in numbers if low <= n <= high][-6:]

    def get(self, record: NamedRow) -> Any:
        value = record[self.column.name]
        for key in self.path:
            value = _inside(value).get(key)
        return value

    def put(self, record: NamedRow, value: Any) -> NamedRow:
        name = self.column.name
        return {**record, name: _with_value(record[name], self.path, value) if self.path else value}

    def as_number(self, value: Any) -> float | None:
        """A date counts in days."""
        try:
            return date.fromisoformat(value[:10]).toordinal() if self.kind == "date" else float(value)
        except (TypeError, ValueError):
            return None

    def from_number(self, number: float, like: Any = None) -> Any:
        """The nearest value that the field can hold, or None. A date takes its time of day from `like`."""
        like = self.values[0] if like is None else like
        if self.kind == "date":
            is_near = date(1900, 1, 1).toordinal() < number < date(2200, 1, 1).toordinal()
            return date.fromordinal(round(number)).isoformat() + like[10:] if is_near else None
        if not self._lowest <= number < self._highest:
            return None
        value = round(float(number), self.finest) if self.finest else round(number)
        return str(value) if isinstance(like, str) else value

    def plant_number(self, number: float) -> None:
        if self.kind == "number":
            self.numbers.add(number)
            if number < 0:
                self._lowest = -self._highest
            step = 10.0 ** -min(max(self.places, decimal_places(number)), self.finest)
            self._plant([self.from_number(number + step * n) for n in (0, 0, -1, 1)])
        elif self.kind == "date" and 1900 < number < 2200:
            for day in (f"{number:.0f}-01-01", f"{number:.0f}-12-31"):
                self.plant_text(day)

    def plant_text(self, text: str, *, other_cases: bool = False) -> None:
        if self.kind == "date":
            self._plant_date(text)
        elif _NUMBER.fullmatch(text) and self.kind == "number":
            self.plant_number(float(text))
        elif self.kind == "list" and any(isinstance(item, str) for v in self.values for item in v):
            self._plant([[text], [*self.values[0], text]])
        elif self.kind == "text" and self.column.labels:
            self._plant([text] * (text in self.column.labels))
        elif self.kind == "text" and (text in self.values or any(map(str.isalnum, text))):
            fillings = ("", "x") if "%" in text else ("",)
            for wanted in (text.replace("%", filling) for filling in fillings):
                # The spelling of the real data, since SQL may rightly rely on it.
                known = (v for v in (*self.values, *self.planted) if v.casefold() == wanted.casefold())
                wanted = next(known, wanted)
                variants = [wanted.swapcase()] * other_cases
                self._plant([v for v in (wanted, wanted, *variants) if self.can_hold(v)])

    def can_hold(self, text: str) -> bool:
        declared = "text" if self.path else self.column.type or "text"
        size = _SIZE.search(declared)
        return bool(text and _DECLARED_TEXT.search(declared)) and (not size or len(text) <= int(size[1]))

    @cached_property
    def _highest(self) -> float:
        declared = "" if self.path else self.column.type
        if (size := _SIZE.search(declared)) and declared.startswith(("numeric", "decimal")):
            return 10.0 ** (int(size[1]) - int(size[2] or 0))
        return 30_000 if declared == "smallint" else max(1e9, 2 * max(float(v) for v in self.values))

    @cached_property
    def _lowest(self) -> float:
        return -self._highest if any(float(v) < 0 for v in self.values) else 0

    def _plant_date(self, text: str) -> None:
        if _NUMBER.fullmatch(text):
            self.plant_number(float(text))
        elif (day := self.as_number(f"{text}-01")) is not None:
            real = self.values[0]
            midnight = at_midnight(real)
            days = ((0, midnight), (0, real), (-1, real), (1, midnight))
            self._plant([self.from_number(day + shift, like) for shift, like in days])

    def _plant(self, values: Sequence[Any]) -> None:
        if any(value not in self.planted for value in values):
            self.planted += [value for value in values if value is not None]


def at_midnight(moment: str) -> str:
    return moment[:10] + _TIME.sub(lambda time: re.sub(r"\d", "0", time[0]), moment[10:])


def fields_of(table: str, column: Column, records: Sequence[NamedRow]) -> list[Field]:
    """The column's own field, and one for each value that its JSON objects hold."""
    found: dict[Path, dict[str, Any]] = {(): {}}
    for cell in (record[column.name] for record in records):
        if isinstance(cell, list | dict):
            for path, value in _values_in(cell, ()):
                found.setdefault(path, {}).setdefault(repr(value), value)
        elif cell is not None:
            found[()].setdefault(repr(cell), cell)
    fields = [Field(table, column, path, list(values.values())) for path, values in found.items()]
    own = fields[0]
    own.values += [label for label in column.labels if label not in own.values]
    for each in fields:
        if each.values in ([True], [False]) and isinstance(each.values[0], bool):
            each.values = [True, False]
    if not own.values:
        own.values += _made_up(column.type)
    return fields


def _made_up(type_name: str) -> list[Any]:
    """Values for a column that has none."""
    if re.fullmatch(r"(\w*int(eger)?|numeric|decimal|real|double precision|float)(\(.*)?", type_name):
        return [1, 2, 3]
    if type_name.startswith(("date", "timestamp")):
        return [f"2024-0{month}-15" + " 10:00:00" * ("time" in type_name) for month in (1, 2, 3)]
    if type_name.startswith("bool"):
        return [True, False]
    return ["a", "b", "c"] if _DECLARED_TEXT.search(type_name) and "[" not in type_name else []


def _inside(value: Any) -> dict[Any, Any]:
    """An object's values by their keys, or the first of an array's by their places."""
    if isinstance(value, list):
        return dict(enumerate(value[:_PLACES_IN_AN_ARRAY]))
    return value if isinstance(value, dict) else {}


def _values_in(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if value is not None and not (path and isinstance(value, dict)):
        yield path, value
    if len(path) < 6:
        for key, inner in _inside(value).items():
            yield from _values_in(inner, (*path, key))


def _with_value(whole: Any, path: Path, value: Any) -> Any:
    """None takes the key out of a JSON object."""
    if not path:
        return value
    if isinstance(whole, list):
        return [_with_value(v, path[1:], value) if n == path[0] else v for n, v in enumerate(whole)]
    if not isinstance(whole, dict) or isinstance(path[0], int):
        return whole
    inner = _with_value(whole.get(path[0], {}), path[1:], value)
    return {key: v for key, v in {**whole, path[0]: inner}.items() if key != path[0] or v is not None}
