"""Episodes on SQLite. Copies are SQLite's own nameless temporary databases, so a killed run leaves none."""

import resource
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any, TypeVar

from pytest_birdinteract.databases.clock import SQLITE_KEYWORDS, SQLITE_TIME_ARGUMENTS, pinned_moment
from pytest_birdinteract.databases.interface import OFFICIAL_TIME_ZONE, Access, Relation, SqlResult
from pytest_birdinteract.databases.running import (
    LARGEST_SCRATCH_SPACE,
    LARGEST_VALUE,
    TimeLimit,
    not_blank,
)
from pytest_birdinteract.databases.sql_tokens import code_tokens, split_at_semicolons
from pytest_birdinteract.databases.sqlite.limits import OnlyReading, stay_in_the_copy
from pytest_birdinteract.databases.sqlite.memory import HEAP_LIMIT, TURNS
from pytest_birdinteract.databases.sqlite.published import PublishedFile
from pytest_birdinteract.databases.sqlite.schema import describe, read_text
from pytest_birdinteract.databases.sqlite.session import SqliteSession
from pytest_birdinteract.values.dialects import DialectName
from pytest_birdinteract.values.errors import DatabaseError

T = TypeVar("T")

# SQL runs with SQLite's default cache. A state that waits keeps its pages in its file.
_CACHE_KILOBYTES = 2000
_IDLE_CACHE_KILOBYTES = 64
_MOST_OPEN_FILES = 10_240


class SqliteEngine:
    """The `Engine` for SQLite."""

    def __init__(self, access: Access) -> None:
        self._access = access
        _allow_more_open_files()

    def open(self, name: str, time_left: Callable[[], float] | None = None) -> "SqliteDatabase":
        if name not in self._access.sqlite_files:
            raise DatabaseError(f"This run has no database named {name}.")
        return SqliteDatabase(name, self._access, TimeLimit(self._access.sql_timeout, time_left))

    def close(self) -> None:
        """Each episode holds its own connections, so there is nothing to release."""


class SqliteDatabase:
    """The `TaskDatabase` for SQLite: the hosted file, until SQL changes the state."""

    dialect: DialectName = "sqlite"
    time_zone = OFFICIAL_TIME_ZONE

    def __init__(self, name: str, access: Access, limit: TimeLimit) -> None:
        self.name = name
        self._access = access
        self._limit = limit
        self._own_state: sqlite3.Connection | None = None
        self._state_is_stuck = False
        self._published: PublishedFile | None = None

    def advance(self, sqls: Sequence[str]) -> SqlResult:
        result = self.read(sqls) if not_blank(sqls) else SqlResult()
        if result is None:
            with self.fresh_copy() as session:
                result = session.run(sqls)
                if not session.stuck:
                    # Copying again leaves behind temporary tables, pragmas and the like.
                    self._own_state = self._own_work(
                        lambda: self._copy_of(session.connection, _IDLE_CACHE_KILOBYTES)
                    )
        return replace(result, rows=None, columns=(), cut=False)

    @contextmanager
    def fresh_copy(self) -> Iterator[SqliteSession]:
        copy = self._own_work(lambda: self._copy_of(self._state(), _CACHE_KILOBYTES))
        copy.set_authorizer(stay_in_the_copy)
        session = SqliteSession(copy, self._limit)
        try:
            # A task's test can run the submission on the connection itself.
            with HEAP_LIMIT.applied():
                yield session
        finally:
            session.interrupt()

    def read(self, sqls: Sequence[str], *, every_row: bool = False) -> SqlResult | None:
        sqls = not_blank(sqls)
        if not (self._access.fast_paths and len(sqls) == 1 and _is_one_query(sqls[0])):
            return None
        authorizer = OnlyReading()
        state = self._own_work(lambda: _with_cache(self._state(), _CACHE_KILOBYTES))
        state.set_authorizer(authorizer)
        session = SqliteSession(state, self._limit, read_only=True)
        try:
            result = session.run(sqls, every_row=every_row)
        finally:
            if session.stuck:
                self._state_is_stuck = state is self._own_state
            else:
                state.set_authorizer(None)
                self._own_work(lambda: _with_cache(state, _IDLE_CACHE_KILOBYTES))
        return None if authorizer.refused else result

    def schema_text(self, *, sample_rows: bool = True) -> str:
        return self._own_work(lambda: describe(self._state(), sample_rows=sample_rows))

    def relations(self) -> list[Relation]:
        return []

    def publish(self) -> str:
        published = self._published = self._published or PublishedFile()
        self._own_work(lambda: published.show(self._state()))
        return published.url

    def without_generated_names(self, text: str) -> str:
        return text

    def close(self) -> None:
        self._own_state = None
        if self._published:
            self._published.close()

    def _own_work(self, work: Callable[[], T]) -> T:
        try:
            # Another episode's SQL may have taken all the memory that the limit allows.
            with suppress(MemoryError), TURNS.together():
                return work()
            with TURNS.alone():
                return work()
        except (sqlite3.Error, MemoryError) as error:
            raise DatabaseError(f"Cannot read or copy the SQLite database {self.name}: {error!r}") from None

    def _state(self) -> sqlite3.Connection:
        if self._state_is_stuck:
            raise DatabaseError(f"A query on {self.name} timed out, and SQLite could not stop it.")
        if self._own_state:
            return self._own_state
        # `immutable` needs no lock, -wal or -shm file, so the folder may be read-only.
        file = self._access.sqlite_files[self.name]
        return self._prepare(_connect(f"{file.absolute().as_uri()}?mode=ro&immutable=1"))

    def _copy_of(self, source: sqlite3.Connection, cache_kilobytes: int) -> sqlite3.Connection:
        copy = _with_cache(_connect(""), cache_kilobytes)
        source.backup(copy)
        # The cache was counted in pages, and the copy has now taken the source's page size.
        _with_cache(copy, cache_kilobytes)
        (pages,), (page_size,) = (copy.execute(f"PRAGMA {x}").fetchone() for x in ("page_count", "page_size"))
        copy.execute(f"PRAGMA max_page_count = {pages + LARGEST_SCRATCH_SPACE // page_size}")
        return self._prepare(copy)

    def _prepare(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        # A damaged file must fail here, where it cannot be taken for the SQL's error.
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
        connection.text_factory = read_text
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LARGEST_VALUE)
        if self._access.clock:
            pin_clock(connection, _connect(":memory:", cached_statements=16), self._access.clock)
        return connection


class _Connection(sqlite3.Connection):
    """A connection that closes when its last user lets go.

    Closing it under a test's abandoned thread could crash Python.
    """

    def __del__(self) -> None:
        with suppress(sqlite3.Error):
            self.close()


def _connect(uri: str, cached_statements: int = 0) -> sqlite3.Connection:
    # A cached statement would not be shown to the next authorizer.
    return sqlite3.connect(
        uri, uri=True, check_same_thread=False, factory=_Connection, cached_statements=cached_statements
    )


def _with_cache(connection: sqlite3.Connection, kilobytes: int) -> sqlite3.Connection:
    connection.execute(f"PRAGMA cache_size = -{kilobytes}")
    return connection


def _allow_more_open_files() -> None:
    """Each episode with a state of its own holds a file open, and many systems start with 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _is_one_query(sql: str) -> bool:
    statements = split_at_semicolons(code_tokens(sql, "sqlite"))
    return len(statements) == 1 and statements[0][0].key in ("select", "with", "values")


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
