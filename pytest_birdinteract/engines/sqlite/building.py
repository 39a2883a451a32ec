"""Builds a SQLite file from SQL dumps."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.dump_files import (
    Dump,
    Loading,
    Refused,
    load_in_any_order,
    read_dumps,
    split_statements,
    without_transactions,
)

# What is not closed takes the rest of the text.
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_TO_SEMICOLON = re.compile(
    rf"""(?:[^;'"`\[/-]+|'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|{_COMMENT}|[^;])*+;?""", re.DOTALL
)
# The whole load is one transaction, and files may come before those that they refer to.
_LEFT_OUT = re.compile(r"(?:VACUUM|PRAGMA\s+(?:journal_mode|synchronous|foreign_keys))\b", re.IGNORECASE)
_ESCAPE = re.compile(r"\\(?:\\|u?([0-9a-fA-F]{4})|\+([0-9a-fA-F]{6})|U([0-9a-fA-F]{8}))")
_NO_COLLATION = "no such collation sequence: "


def is_write_fault(error: Exception) -> bool:
    """Whether our own temporary file is to blame, and not the user's data."""
    return getattr(error, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")


def build_file(database: Database, target: Path) -> None:
    with closing(sqlite3.connect(target, isolation_level=None, cached_statements=0)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        if sqlite3.sqlite_version_info < (3, 50):
            connection.create_function("unistr", 1, _unistr, deterministic=True)
        connection.execute("BEGIN")
        execute = partial(_execute, connection)
        load_in_any_order([Loading(dump, _statements(dump), execute) for dump in read_dumps(database)])
        connection.commit()


def _unistr(text: str) -> str:
    """The function with which `.dump` writes control characters, from SQLite 3.50 on."""
    return _ESCAPE.sub(lambda code: chr(int(code[code.lastindex], 16)) if code.lastindex else "\\", text)


def stand_in_for_collation(connection: sqlite3.Connection, error: sqlite3.Error) -> bool:
    """If `error` is for a collation of the database's application, add one of that name, and say so.

    It serves to build the file. Tasks never get it, so SQL that needs the real order still fails.
    """
    name = str(error).removeprefix(_NO_COLLATION)
    if name == str(error):
        return False
    connection.create_collation(name, lambda one, other: (one > other) - (one < other))
    return True


def _execute(connection: sqlite3.Connection, statement: str) -> None:
    try:
        connection.execute(statement)
    except sqlite3.Error as error:
        if is_write_fault(error):
            raise
        if not stand_in_for_collation(connection, error):
            raise Refused(str(error), may_wait=str(error).startswith("no such ")) from None
        _execute(connection, statement)


def _statements(dump: Dump) -> Iterator[tuple[int, str]]:
    statements = without_transactions(dump, split_statements(dump, _TO_SEMICOLON, sqlite3.complete_statement))
    return (each for each in statements if not _LEFT_OUT.match(each[1]))
