"""Pins SQLite's clock by replacing its date functions, so views, triggers and defaults follow too."""

import sqlite3
from datetime import date
from functools import partial
from typing import Any

from pytest_birdinteract.databases.clock import SQLITE_KEYWORDS, SQLITE_TIME_ARGUMENTS, pinned_moment


def pin_clock(connection: sqlite3.Connection, originals: sqlite3.Connection, today: date) -> None:
    """`originals` is another connection, whose untouched functions do the work."""
    moment = pinned_moment(today)

    def call(function: str, *given: Any) -> Any:
        arguments = list(given)
        for position in SQLITE_TIME_ARGUMENTS[function]:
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
    for function in SQLITE_TIME_ARGUMENTS.keys() & built_in:
        connection.create_function(function, -1, partial(call, function), deterministic=True)
    for keyword, function in SQLITE_KEYWORDS.items():
        connection.create_function(keyword, 0, partial(call, function))
