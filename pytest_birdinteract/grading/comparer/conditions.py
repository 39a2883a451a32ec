"""Tries two sides' checks and partial indexes on the values at and around their constants."""

import re
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal

from pytest_birdinteract.engines.parts import Part
from pytest_birdinteract.engines.workspace import SqlFailed, Workspace
from pytest_birdinteract.grading.comparer.schemas import CONDITIONS, family_of
from pytest_birdinteract.sql.text import SqlText, string_value
from pytest_birdinteract.sql.tokens import quote_name, quote_text

_MOST_ROWS = 100_000
_MOST_VALUES = 400
_LONGEST_TEXT = 10_000
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_DAYS = ("1900-01-01", "2020-01-01", "2020-01-02", "2999-01-01")


def unlike_condition(
    workspace: Workspace,
    gold: Sequence[str],
    golds: Sequence[Part],
    ours: Sequence[Part],
    parts: Collection[Part],
) -> Part | None:
    """One of `ours` that lets other rows through than those of `golds`. `parts` has the columns' types.

    Raises `SqlFailed` if they cannot be tried.
    """
    with workspace.undone():
        if any(part.kind == "type" for part in parts):
            # The gold may make a type that they name.
            workspace.run(gold)
        for part in (each for each in ours if each.kind in CONDITIONS):
            text = SqlText(" <> ".join(_condition(side, part) for side in (golds, ours)), workspace.dialect)
            own = (each for each in sorted(parts) if (each.kind, each.table) == ("column", part.table))
            columns = [each for each in own if each.name.lower() in text.words]
            # Some engines need a cast to read a date, and others are misled by one.
            try:
                found = workspace.attempt(_search(text, columns, casts=False))
            except SqlFailed:
                found = workspace.attempt(_search(text, columns, casts=True))
            if found.rows:
                return part
    return None


def _search(text: SqlText, columns: Sequence[Part], *, casts: bool) -> str:
    rows = " CROSS JOIN ".join(_values_of(each, text, len(columns), casts=casts) for each in columns)
    return f"SELECT 1 {rows and 'FROM'} {rows} WHERE {text.sql} LIMIT 1"


def _condition(side: Sequence[Part], like: Part) -> str:
    """A check lets a row through if it is NULL, and an index does not."""
    alike = (each for each in side if (each.kind, each.table) == (like.kind, like.table))
    if like.kind == "check":
        return f"coalesce({' AND '.join(sorted({f'({each.text})' for each in alike}))}, TRUE)"
    return f"coalesce({' OR '.join(f'({each.text})' for each in alike if each.role == like.role)}, FALSE)"


def _values_of(column: Part, text: SqlText, among: int, *, casts: bool) -> str:
    values = list(dict.fromkeys(["NULL", *values_around(family_of(column.text), text)]))
    name = quote_name(column.name)
    selects = (
        f"SELECT {f'CAST({value} AS {column.text})' if casts else value} AS {name}"
        for value in values[: min(round(_MOST_ROWS ** (1 / among)), _MOST_VALUES)]
    )
    return f"({' UNION ALL '.join(selects)}) {name}"


def values_around(family: str, text: SqlText) -> Iterator[str]:
    """Values of that family of types, as SQL, at and around the constants in the text."""
    strings = [string_value(token) for token in text.tokens if token.kind == "string"]
    written = [token.text for token in text.tokens if token.kind == "number"]
    written += [each for each in strings if each.lstrip("-").replace(".", "", 1).isdecimal()]
    numbers = [*map(Decimal, written), Decimal(0)]
    if family in ("integer", "number", "num", ""):
        steps = (0, 1, -1) if family == "integer" else (0, Decimal("0.01"), Decimal("-0.01"), 1, -1)
        near = (sign * number + step for sign in (1, -1) for step in steps for number in numbers)
        yield from (str(int(value) if family == "integer" else value) for value in near)
    elif family == "boolean":
        yield from ("TRUE", "FALSE")
    elif family in ("date", "moment"):
        yield from map(quote_text, (*filter(_DAY.match, strings), *_DAYS))
    elif family == "text":
        patterns = (each.replace("%", filling).replace("_", "x") for each in strings for filling in ("", "x"))
        lengths = (int(n) + step for n in numbers for step in (0, 1, -1) if n < _LONGEST_TEXT)
        cased = (each.swapcase() for each in strings)
        yield from map(quote_text, (*strings, "", " ", *patterns, *("x" * n for n in lengths), *cased))
    else:
        yield from map(quote_text, strings)
