"""SQL as the paper's runners send it: each string goes to the driver as it is."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, cast

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.engines.interface import SqlResult, SqlSession, TaskDatabase
from pytest_birdinteract.grading.fetching import as_psycopg2_raised
from pytest_birdinteract.sql.tokens import code_tokens

# The drivers' own messages.
_EMPTY = "can't execute an empty query"
_SEVERAL = "You can only execute one statement at a time."
_STILL_RUNNING = "cannot commit transaction - SQL statements in progress"
_NO_TRANSACTION = "cannot {} - no transaction is active"

_NO_ROWS = "SELECT 1 WHERE 0"


def as_the_runners_use(database: TaskDatabase) -> TaskDatabase:
    """The database, refusing what the drivers refuse: psycopg2 a blank string, and sqlite3 two statements."""
    return cast(TaskDatabase, _Database(database))


def error_text(error: str, dialect: DialectName) -> str:
    """An error as the a-Interact runners show it: only a flag on SQLite, or psycopg2's whole message."""
    return "True" if dialect == "sqlite" else as_psycopg2_raised(error)


def taken_for_timeout(error: str | None, dialect: DialectName) -> bool:
    """Mini takes any error with the word "timeout" for one, even where that is a column's name."""
    return dialect == "sqlite" and "timeout" in (error or "").lower()


@dataclass(frozen=True)
class _Database:
    database: TaskDatabase

    def __getattr__(self, name: str) -> Any:
        return getattr(self.database, name)

    def read(
        self, sqls: Sequence[str], *, every_row: bool = False, to_show: bool = False
    ) -> SqlResult | None:
        if any(_refusal(sql, self.database.dialect) for sql in sqls):
            return None
        result = self.database.read(sqls, every_row=every_row, to_show=to_show)
        return result and _as_fetched(result, sqls, self.database.dialect)

    @contextmanager
    def fresh_copy(self, *, for_tests: Sequence[str] = ()) -> Iterator["_Session"]:
        with self.database.fresh_copy(for_tests=for_tests) as session:
            yield _Session(session, self.database.dialect)


@dataclass(frozen=True)
class _Session:
    session: SqlSession
    dialect: DialectName

    def __getattr__(self, name: str) -> Any:
        return getattr(self.session, name)

    def run(self, sqls: Sequence[str], *, every_row: bool = False) -> SqlResult:
        for position, sql in enumerate(sqls):
            if refusal := _refusal(sql, self.dialect):
                before = self.session.run(sqls[:position], every_row=every_row)
                return SqlResult(error=refusal) if before.error is None else before
        if self.dialect == "sqlite":
            # The sandbox refuses VACUUM, which changes no row.
            sqls = [_NO_ROWS if _words(sql) == ["vacuum"] else sql for sql in sqls]
        return _as_fetched(self.session.run(sqls, every_row=every_row), sqls, self.dialect)


def _as_fetched(result: SqlResult, sqls: Sequence[str], dialect: DialectName) -> SqlResult:
    if dialect != "sqlite" or not sqls or result.error is not None:
        return result
    if result.rows and _commits_before_fetching(sqls[-1]):
        return SqlResult(error=_STILL_RUNNING)
    # sqlite3 fetches an empty list from a statement that has no result.
    return replace(result, rows=result.rows or [])


def _commits_before_fetching(sql: str) -> bool:
    """Whether Mini commits while a write still has rows to return, which SQLite refuses."""
    if sql.strip().lower().startswith(("select", "with")):
        return False
    return any(token.key == "returning" for token in code_tokens(sql, "sqlite"))


def _words(sql: str) -> list[str]:
    return [token.key for token in code_tokens(sql, "sqlite") if token.text != ";"]


def _refusal(sql: str, dialect: DialectName) -> str | None:
    if dialect != "sqlite":
        return None if sql.strip() else _EMPTY
    # Each string is committed, so no transaction is open when the next one starts.
    words = [word for word in _words(sql) if word != "transaction"]
    if words in (["commit"], ["end"], ["rollback"]):
        return _NO_TRANSACTION.format("rollback" if words == ["rollback"] else "commit")
    tokens = code_tokens(sql, dialect)
    ends = (token.end for token in tokens[:-1] if token.text == ";" and token is not tokens[0])
    return _SEVERAL if any(sqlite3.complete_statement(sql[:end].replace("\0", " ")) for end in ends) else None
