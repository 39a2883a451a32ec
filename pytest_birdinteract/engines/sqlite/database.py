"""Episodes on SQLite. Copies are SQLite's own nameless temporary databases, so a killed run leaves none."""

import re
import resource
import sqlite3
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE, Access, Relation, SqlResult
from pytest_birdinteract.engines.running import (
    LARGEST_SCRATCH_SPACE,
    LARGEST_VALUE,
    TimeLimit,
    not_blank,
)
from pytest_birdinteract.engines.sqlite.answers import Answers, CopyAnswers, answer
from pytest_birdinteract.engines.sqlite.clock import pin_clock
from pytest_birdinteract.engines.sqlite.limits import (
    PRAGMAS_OF_THE_CONNECTION,
    OnlyReading,
)
from pytest_birdinteract.engines.sqlite.memory import TURNS, zeroblob
from pytest_birdinteract.engines.sqlite.published import PublishedFile
from pytest_birdinteract.engines.sqlite.readers import IdleReaders, version_of
from pytest_birdinteract.engines.sqlite.schema import describe, read_text
from pytest_birdinteract.engines.sqlite.session import SqliteSession
from pytest_birdinteract.engines.sqlite.small_queries import (
    LONGEST_SECONDS,
    limit_to_small_queries,
    looks_small,
    run_if_small,
)
from pytest_birdinteract.sql.tokens import statements_in

T = TypeVar("T")

# SQL runs with SQLite's default cache. A state that waits keeps its pages in its file.
_CACHE_KILOBYTES = 2000
_IDLE_CACHE_KILOBYTES = 64
_MOST_OPEN_FILES = 10_240
_READING_STARTS = ("select", "with", "values", "explain", "pragma")
_VERIFIES_ROWS = re.compile("(integrity|quick)_check", re.IGNORECASE)


class SqliteOpener:
    """The `Opener` for SQLite."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._readers = IdleReaders()
        self._answers: dict[Hashable, Answers] = {}
        _allow_more_open_files()

    def open(self, name: str, time_left: Callable[[], float] | None = None) -> "SqliteDatabase":
        if name not in self._access.files:
            raise DatabaseError(f"This run has no database named {name}.")
        limit = TimeLimit(self._access.sql_timeout, time_left)
        return SqliteDatabase(name, self._access, limit, self._readers, self._answers)

    def close(self) -> None:
        self._readers.close()


class SqliteDatabase:
    """The `TaskDatabase` for SQLite: the hosted file, until SQL changes the state."""

    engine = dialect = "sqlite"
    time_zone = OFFICIAL_TIME_ZONE
    reads_in_pairs = False

    def __init__(
        self,
        name: str,
        access: Access,
        limit: TimeLimit,
        readers: IdleReaders,
        answers: dict[Hashable, Answers],
    ) -> None:
        self.name = name
        self._access = access
        self._limit = limit
        self._readers = readers
        self._version = version_of(access.files[name])
        self._answers_by_version = answers
        self._tries_small = True
        self._own_answers: Answers = {}
        self._own_state: sqlite3.Connection | None = None
        self._state_is_stuck = False
        self._published: PublishedFile | None = None

    def advance(self, sqls: Sequence[str]) -> SqlResult:
        result = self.read(sqls) if not_blank(sqls) else SqlResult()
        if result is None:
            with self.fresh_copy() as session:
                result = session.run(sqls)
                if not session.stuck:
                    self._own_answers = {}
                    # Copying again leaves behind temporary tables, pragmas and the like.
                    self._own_state = self._own_work(
                        lambda: self._copy_of(session.connection, _IDLE_CACHE_KILOBYTES)
                    )
        return replace(result, rows=None, columns=(), cut=False)

    def fresh_copy(self, *, for_tests: Sequence[str] = ()) -> AbstractContextManager[SqliteSession]:
        # A test may take the authorizer off.
        return self._on_a_copy_of(self._state, {} if for_tests else self._answers())

    def remembered(self, question: Hashable, ask: Callable[[], T]) -> T:
        return answer(self._answers(), question, ask)

    def _answers(self) -> Answers:
        if not self._access.fast_paths:
            return {}
        if self._own_state:
            return self._own_answers
        return self._answers_by_version.setdefault(self._version, {})

    @contextmanager
    def _on_a_copy_of(
        self, source: Callable[[], sqlite3.Connection], answers: Answers
    ) -> Iterator[SqliteSession]:
        copy = self._own_work(lambda: self._copy_of(source(), _CACHE_KILOBYTES))
        copy.set_authorizer(authorizer := CopyAnswers(answers))
        with SqliteSession(copy, self._limit, authorizer).in_use() as session:
            yield session

    def read(
        self, sqls: Sequence[str], *, every_row: bool = False, to_show: bool = False
    ) -> SqlResult | None:
        sqls = not_blank(sqls)
        if len(sqls) != 1 or not self._access.fast_paths:
            return None
        if small := self._read_if_small(sqls[0]):
            return small
        words = _words_of_one_statement(sqls[0])
        if not words or words[0] not in _READING_STARTS:
            return None
        if words[:-1] in (["pragma"], ["pragma", "main", "."]) and words[-1] in PRAGMAS_OF_THE_CONNECTION:
            with self._on_a_copy_of(_one_page, {}) as session:
                return session.run(sqls, every_row=every_row)
        lists_opcodes = words[0] == "explain" and words[1:2] != ["query"]
        writes = not {"into", "update"}.isdisjoint(words)
        if ((lists_opcodes and writes) or _VERIFIES_ROWS.search(sqls[0])) and self._hides_checks():
            return None
        result = self._read_state(sqls, every_row, OnlyReading(explained=words[0] == "explain"))
        return _with_a_copys_version(result) if result and lists_opcodes else result

    def _read_if_small(self, sql: str) -> SqlResult | None:
        if self._own_state or not looks_small(sql, clock_is_pinned=self._access.clock is not None):
            return None
        key, seconds = ("small", self._version), self._limit.for_next_string()
        if not self._tries_small or key in self._readers.unusable or seconds < LONGEST_SECONDS:
            return None
        if (reader := self._readers.take(key)) is None:
            reader = self._own_work(lambda: _with_cache(self._state(), _IDLE_CACHE_KILOBYTES))
            if not self._own_work(lambda: limit_to_small_queries(reader)):
                self._readers.unusable.add(key)
                reader.close()
                return None
        result = run_if_small(reader, sql)
        self._readers.keep(key, reader)
        # An episode's queries tend to be alike.
        self._tries_small = result is not None
        return result

    def _hides_checks(self) -> bool:
        """SQLite leaves out the CHECK constraints of a file that it cannot write to."""
        query = "SELECT 1 FROM sqlite_master WHERE sql LIKE '%check%'"
        return not self._own_state and bool(self._own_work(lambda: self._state().execute(query).fetchall()))

    def _read_state(self, sqls: Sequence[str], every_row: bool, authorizer: OnlyReading) -> SqlResult | None:
        version = None if self._own_state else self._version
        kept = self._readers.take(version) if version else None
        state = self._own_work(lambda: _with_cache(kept or self._state(), _CACHE_KILOBYTES))
        state.set_authorizer(authorizer)
        session = SqliteSession(state, self._limit)
        try:
            result = session.run(sqls, every_row=every_row)
        finally:
            if session.stuck:
                self._state_is_stuck = state is self._own_state
            else:
                state.set_authorizer(None)
                self._own_work(lambda: _with_cache(state, _IDLE_CACHE_KILOBYTES))
        if authorizer.refused:
            return None
        if version and authorizer.plain and result.error is None and not session.stuck:
            self._readers.keep(version, state)
        return result

    def schema_text(self, *, sample_rows: bool = True) -> str:
        return self._own_work(lambda: describe(self._state(), sample_rows=sample_rows))

    def relations(self) -> list[Relation]:
        return []

    def publish(self) -> str:
        published = self._published = self._published or PublishedFile()
        self._own_work(
            lambda: published.show(self._state() if self._own_state else self._access.files[self.name])
        )
        return published.url

    def without_generated_names(self, text: str) -> str:
        return text

    def close(self) -> None:
        self._own_state = None
        if self._published:
            self._published.close()
            self._published = None

    def _own_work(self, work: Callable[[], T]) -> T:
        try:
            # Another episode's SQL may have taken all the memory that the limit allows.
            with suppress(MemoryError), TURNS.together():
                return work()
            with TURNS.alone():
                return work()
        except (sqlite3.Error, MemoryError, OSError) as error:
            raise DatabaseError(f"Cannot read or copy the SQLite database {self.name}: {error!r}") from None

    def _state(self) -> sqlite3.Connection:
        if self._state_is_stuck:
            raise DatabaseError(f"A query on {self.name} timed out, and SQLite could not stop it.")
        if self._own_state:
            return self._own_state
        # `immutable` needs no lock, -wal or -shm file, so the folder may be read-only.
        file = self._access.files[self.name]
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
        connection.create_function("zeroblob", 1, zeroblob, deterministic=True)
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


def _words_of_one_statement(sql: str) -> list[str]:
    statements = statements_in(sql, "sqlite")
    return [token.key for token in statements[0]] if len(statements) == 1 else []


def _one_page() -> sqlite3.Connection:
    empty = _connect(":memory:")
    empty.execute("PRAGMA user_version = 0")
    return empty


def _with_a_copys_version(opcodes: SqlResult) -> SqlResult:
    """One opcode of EXPLAIN holds the schema's version and generation, which are 1 in every new copy."""
    rows = [
        (*row[:4], 1, "1", *row[6:]) if row[1:3] == ("Transaction", 0) else row for row in opcodes.rows or ()
    ]
    return replace(opcodes, rows=rows) if rows else opcodes
