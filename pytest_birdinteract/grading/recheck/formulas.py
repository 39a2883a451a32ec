"""Reads an operand, such as `price * kg`, as a function of the fields in it, through any aliases.

It serves only to guess values. The database still decides what the SQL makes of them.
"""

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from pytest_birdinteract.grading.recheck.fields import Field
from pytest_birdinteract.grading.recheck.sample import Sample
from pytest_birdinteract.sql.text import SqlText
from pytest_birdinteract.sql.tokens import closing_of, outermost

Values = Mapping[Field, float]
_Function = Callable[[Values], float]

_LONGEST = 400
_DAY = re.compile(r"(?:date |timestamp )?'(\d{4}-\d\d-\d\d)[ 0:]*'")
_OPERATORS: Sequence[Mapping[str, Callable[[float, float], float]]] = (
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.truediv},
    {"^": lambda base, exponent: abs(base) ** exponent},
)
# Each gives its first argument, if that is no edge case and all rows hold the same.
_TRANSPARENT = frozenset({"coalesce", "ifnull", "nullif", "cast", "round", "avg", "min", "max", "julianday"})
_FUNCTIONS: Mapping[str, Callable[..., float]] = {
    "abs": abs,
    "exp": math.exp,
    "greatest": max,
    "least": min,
    "ln": lambda number: math.log(abs(number)),
    "log": lambda *numbers: math.log(abs(numbers[-1]), numbers[0] if len(numbers) > 1 else 10),
    "power": lambda base, exponent: abs(base) ** exponent,
    "sqrt": lambda number: abs(number) ** 0.5,
}


class Formula(NamedTuple):
    """A number that follows from some fields. `of` may raise `ArithmeticError` or `ValueError`."""

    fields: tuple[Field, ...]
    of: _Function

    def less(self, number: float) -> "Formula":
        return self._replace(of=lambda values: self.of(values) - number)


def formula_of(text: SqlText, left: range, right: range, sample: Sample, rows: int = 0) -> Formula | None:
    """The difference of two operands, if both are arithmetic. So is a sum over so many equal `rows`."""
    reader = _Reader(sample, rows)
    try:
        one, other = reader.read(text, left), reader.read(text, right)
    except _NotArithmetic:
        return None
    return Formula(tuple(reader.used), lambda values: one(values) - other(values)) if reader.used else None


class _NotArithmetic(Exception):
    pass


class _Reader:
    def __init__(self, sample: Sample, rows: int) -> None:
        self.used: dict[Field, None] = {}
        self._views = sample.definitions
        self._fields = [field for field in sample.fields if field.kind in ("number", "date")]
        self._rows = rows
        self._steps = 0

    def read(self, text: SqlText, span: range) -> _Function:
        self._steps += 1
        if not span or self._steps > _LONGEST:
            raise _NotArithmetic
        if (number := text.number(span)) is not None:
            return lambda _: number
        if day := _DAY.fullmatch(" ".join(text.of(span))):
            with suppress(ValueError):
                ordinal = date.fromisoformat(day[1]).toordinal()
                return lambda _: ordinal
        level = [index for index in outermost(text.tokens, span.start) if index < span.stop]
        for operators in _OPERATORS:
            for at in reversed(level[1:]):
                if text.keys[at] in operators and text.keys[at - 1] not in ("+", "-", "*", "/"):
                    sides = self.read(text, range(span.start, at)), self.read(text, range(at + 1, span.stop))
                    return _applied(operators[text.keys[at]], sides)
        if text.keys[span.start] == "-":
            return _applied(operator.neg, [self.read(text, span[1:])])
        if casts := [at for at in level if text.keys[at] in ("::", "as")]:
            return self.read(text, range(span.start, casts[0]))
        if closing_of(text.tokens, span.start) == span[-1]:
            return self.read(text, span[1:-1])
        if closing_of(text.tokens, span.start + 1) == span[-1]:
            return self._call(text, text.keys[span.start], span[2:-1])
        if any(text.keys[at] in ("(", "case", "select") for at in span):
            raise _NotArithmetic
        return self._name(text, span)

    def _call(self, text: SqlText, name: str, inside: range) -> _Function:
        commas = [at for at in outermost(text.tokens, inside.start) if text.keys[at] == ","]
        starts, stops = [inside.start, *(at + 1 for at in commas)], [*commas, inside.stop]
        arguments = list(map(range, starts, stops))
        if name in _TRANSPARENT:
            return self.read(text, arguments[0])
        if name == "json_extract" and inside:
            return self._name(text, inside)
        if name == "count" and self._rows:
            return lambda _: self._rows
        if name == "sum" and self._rows:
            return _applied(lambda each: each * self._rows, [self.read(text, inside)])
        if name not in _FUNCTIONS:
            raise _NotArithmetic
        return _applied(_FUNCTIONS[name], [self.read(text, each) for each in arguments])

    def _name(self, text: SqlText, span: range) -> _Function:
        word = text.words[span[-1]]
        if fields := [field for field in self._fields if field.word == word]:
            # Two JSON paths can end in the same key.
            steps = set(re.findall(r"\w+", text.text(span).lower()))
            field = max(fields, key=lambda f: sum(str(s).lower() in steps for s in (f.column.name, *f.path)))
            self.used[field] = None
            return operator.itemgetter(field)
        for each in (text, *self._views):
            for definition in each.definitions_of(word):
                return self.read(each, definition)
        raise _NotArithmetic


def _applied(function: Callable[..., float], arguments: Sequence[_Function]) -> _Function:
    return lambda values: function(*(argument(values) for argument in arguments))
