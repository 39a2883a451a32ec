"""Reads an operand, such as `price * kg`, as a function of the fields in it, through any aliases.

It serves only to guess values. The database still decides what the SQL makes of them.
"""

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
)
# Each gives its first argument, if that is no edge case and all rows hold the same.
_TRANSPARENT = frozenset({"coalesce", "ifnull", "nullif", "cast", "round", "avg", "min", "max", "julianday"})
_FUNCTIONS: Mapping[str, Callable[..., float]] = {
    "abs": abs,
    "greatest": max,
    "least": min,
    "power": lambda base, exponent: abs(base) ** exponent,
    "sqrt": lambda number: abs(number) ** 0.5,
}


class Formula(NamedTuple):
    """A number that follows from some fields. `of` may raise `ArithmeticError`."""

    fields: tuple[Field, ...]
    of: _Function


def formula_of(text: SqlText, left: range, right: range, sample: Sample) -> Formula | None:
    """The difference of two operands, if both are arithmetic."""
    reader = _Reader(sample)
    try:
        one, other = reader.read(text, left), reader.read(text, right)
    except _NotArithmetic:
        return None
    return Formula(tuple(reader.used), lambda values: one(values) - other(values)) if reader.used else None


class _NotArithmetic(Exception):
    pass


class _Reader:
    def __init__(self, sample: Sample) -> None:
        self.used: dict[Field, None] = {}
        self._views = sample.definitions
        self._fields = {f.word: f for f in reversed(sample.fields) if f.kind in ("number", "date")}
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
        return self._name(text, text.words[span[-1]])

    def _call(self, text: SqlText, name: str, inside: range) -> _Function:
        commas = [at for at in outermost(text.tokens, inside.start) if text.keys[at] == ","]
        starts, stops = [inside.start, *(at + 1 for at in commas)], [*commas, inside.stop]
        arguments = list(map(range, starts, stops))
        if name in _TRANSPARENT:
            return self.read(text, arguments[0])
        if name == "json_extract" and inside:
            return self._name(text, text.words[inside[-1]])
        if name not in _FUNCTIONS:
            raise _NotArithmetic
        return _applied(_FUNCTIONS[name], [self.read(text, each) for each in arguments])

    def _name(self, text: SqlText, word: str) -> _Function:
        if field := self._fields.get(word):
            self.used[field] = None
            return operator.itemgetter(field)
        for each in (text, *self._views):
            for span in each.definitions_of(word):
                return self.read(each, span)
        raise _NotArithmetic


def _applied(function: Callable[..., float], arguments: Sequence[_Function]) -> _Function:
    return lambda values: function(*(argument(values) for argument in arguments))
