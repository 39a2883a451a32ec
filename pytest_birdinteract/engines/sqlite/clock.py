"""Where SQLite's SQL reads the clock, and the functions that pin it."""

import sqlite3
from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import Any

from pytest_birdinteract.engines.running import pinned_moment
from pytest_birdinteract.sql.tokens import Token, call_arguments, code_tokens, key_at

_KEYWORDS = {"current_date": "date", "current_time": "time", "current_timestamp": "datetime"}
# The arguments that hold a time, which is now when it says 'now' or is left out.
_TIME_ARGUMENTS = {
    **dict.fromkeys(("date", "time", "datetime", "julianday", "unixepoch"), (0,)),
    "strftime": (1,),
    "timediff": (0, 1),
}
CLOCK_FUNCTIONS = frozenset({*_KEYWORDS, *_TIME_ARGUMENTS})


def reads_clock(sql: str) -> bool:
    tokens = code_tokens(sql, "sqlite")
    return any(_reads_clock_at(tokens, index) for index in range(len(tokens)))


def _reads_clock_at(tokens: Sequence[Token], index: int) -> bool:
    if tokens[index].key in _KEYWORDS:
        return key_at(tokens, index - 1) not in (".", "as")
    function = (tokens[index].name or "").lower()
    if function not in _TIME_ARGUMENTS or key_at(tokens, index + 1) != "(":
        return False
    arguments, _ = call_arguments(tokens, index + 1) or ([], 0)
    return any(
        position == len(arguments)
        or any(
            token.text.lower() in ("'now'", '"now"') for part in arguments[position:][:1] for token in part
        )
        for position in _TIME_ARGUMENTS[function]
    )


def pin_clock(connection: sqlite3.Connection, originals: sqlite3.Connection, today: date) -> None:
    """`originals` is another connection, whose untouched functions do the work."""
    moment = pinned_moment(today)

    def call(function: str, *given: Any) -> Any:
        arguments = list(given)
        for position in _TIME_ARGUMENTS[function]:
            value = arguments[position] if position < len(arguments) else None
            word = value.lower() if isinstance(value, str) else None
            if position == len(arguments):
                arguments.append(moment)
            elif word == "now":
                arguments[position] = moment
            elif word in ("subsec", "subsecond"):
                arguments.insert(position, moment)
        marks = ", ".join("?" * len(arguments))
        return originals.execute(f"SELECT {function}({marks})", arguments).fetchone()[0]

    built_in = {name for name, *_ in originals.execute("PRAGMA function_list")}
    for function in _TIME_ARGUMENTS.keys() & built_in:
        connection.create_function(function, -1, partial(call, function), deterministic=True)
    for keyword, function in _KEYWORDS.items():
        connection.create_function(keyword, 0, partial(call, function))
