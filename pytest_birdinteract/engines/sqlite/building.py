"""Builds a SQLite file from SQL dumps."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from errno import errorcode
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.dump_files import (
    NEVER_COMMITTED,
    UNSUPPORTED,
    Dump,
    Reader,
    load_in_any_order,
    read_dumps,
)

# What is not closed takes the rest of the text.
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_GAP = re.compile(rf"(?:[\s;]+|{_COMMENT})*+", re.DOTALL)
_TO_SEMICOLON = re.compile(
    rf"""(?:[^;'"`\[/-]+|'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|{_COMMENT}|[^;])*+;?""", re.DOTALL
)
# The whole load is one transaction, and files may come before those that they refer to.
_LEFT_OUT = re.compile(
    r"(?:(?P<begins>BEGIN)|(?P<commits>COMMIT|END)|VACUUM|PRAGMA\s+(?:journal_mode|synchronous|foreign_keys))\b",
    re.IGNORECASE,
)
# `.dump` ends like this when it could not read all of a database.
_ROLLBACK = re.compile(r"ROLLBACK\b", re.IGNORECASE)
_ESCAPE = re.compile(r"\\(?:\\|u?([0-9a-fA-F]{4})|\+([0-9a-fA-F]{6})|U([0-9a-fA-F]{8}))")
_NO_COLLATION = "no such collation sequence: "


def is_write_fault(error: Exception) -> bool:
    """Whether our own temporary file is to blame, and not the user's data."""
    name = getattr(error, "sqlite_errorname", None) or errorcode.get(getattr(error, "errno", None) or 0)
    return name in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "ENOSPC", "EDQUOT", "EFBIG")


def build_file(database: Database, target: Path) -> None:
    with closing(sqlite3.connect(target, isolation_level=None, cached_statements=0)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        if sqlite3.sqlite_version_info < (3, 50):
            connection.create_function("unistr", 1, _unistr, deterministic=True)
        connection.execute("BEGIN")
        load_in_any_order([_Build(dump, connection) for dump in read_dumps(database)])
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


class _Build:
    """A dump that is being loaded into SQLite."""

    def __init__(self, dump: Dump, connection: sqlite3.Connection) -> None:
        self._dump = dump
        self._connection = connection
        self._unread = _statements(dump)
        self._next: tuple[int, str] | None = None
        self.waiting: UsageError | None = None

    def advance(self) -> bool:
        advanced, self.waiting = False, None
        while current := self._next or next(self._unread, None):
            line, statement = self._next = current
            try:
                self._connection.execute(statement)
            except sqlite3.Error as error:
                if is_write_fault(error):
                    raise
                if stand_in_for_collation(self._connection, error):
                    continue
                self.waiting = self._dump.error(line, statement, str(error))
                if not str(error).startswith("no such "):
                    raise self.waiting from None
                break
            advanced, self._next = True, None
        return advanced


def _statements(dump: Dump) -> Iterator[tuple[int, str]]:
    transaction = None
    for line, statement in _split(Reader(dump)):
        if _ROLLBACK.match(statement):
            raise dump.error(line, statement, UNSUPPORTED)
        if not (left_out := _LEFT_OUT.match(statement)):
            yield line, statement
        elif left_out["begins"]:
            transaction = line, statement
        elif left_out["commits"]:
            transaction = None
    if transaction:
        raise dump.error(*transaction, NEVER_COMMITTED)


def _split(reader: Reader) -> Iterator[tuple[int, str]]:
    while True:
        text = reader.text
        start = _after(_GAP, text, reader.start)
        end = _after(_TO_SEMICOLON, text, start)
        while end < len(text) and not sqlite3.complete_statement(text[start:end]):
            end = _after(_TO_SEMICOLON, text, end)
        if start < len(text):
            reader.move_to(start)
        # A statement that reaches the end of what has been read may go on.
        if end == len(text) and reader.read_on():
            continue
        if start == len(text):
            return
        yield reader.line, text[start:end]
        reader.move_to(end)


def _after(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
