"""Runs SQL on one SQLite connection, within the limits."""

import os
import shutil
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Self, TypeVar

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.threads import Deadline, OutOfTime, run_until
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.engines.running import (
    LARGEST_KEPT_RESULT,
    LARGEST_SCRATCH_SPACE,
    TIMED_OUT,
    TOO_LARGE,
    Allowance,
    TimeLimit,
    TooLarge,
    failure,
    row_limit,
    row_size,
    run_each,
)
from pytest_birdinteract.engines.sqlite.answers import CopyAnswers
from pytest_birdinteract.engines.sqlite.memory import LARGEST_GROWTH, MEMORY, TURNS, Watch
from pytest_birdinteract.sql.effects import only_reads
from pytest_birdinteract.sql.tokens import code_tokens

T = TypeVar("T")

_MOST_DROPPED_ROWS = 2_000_000
_MOST_DROPPED_CELLS = 10_000_000
_SECONDS_TO_STOP = 2.0
_MOST_TRIES = 20
_NOT_ITS_OWN = "SQLite ran out of memory or space while other connections were using it."
_STORAGE_FAULTS = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB)
_TRANSACTION_ENDS = ("commit", "end")
# In the order in which SQLite tries them, after SQLITE_TMPDIR and TMPDIR. Python's order differs.
_TEMPORARY_FOLDERS = ("/var/tmp", "/usr/tmp", "/tmp", ".")


class _CopyFull(Exception):
    """The error for a write that found no space, although the disk has some now."""


class SqliteSession:
    """The `SqlSession` for SQLite.

    `stuck` says that a step ignored its interruption, and still holds the connection. Only a session on a
    copy has `answers`, and any other only reads.
    """

    def __init__(
        self, connection: sqlite3.Connection, limit: TimeLimit, answers: CopyAnswers | None = None
    ) -> None:
        self._answers = answers
        self._connection = connection
        self.stuck = False
        self._limit = limit
        self._read_only = answers is None
        self._lending = ExitStack()
        self._watch_while_lent: Watch | None = None

    @property
    def connection(self) -> sqlite3.Connection:
        """What is run on it cannot be tried again, so it gets enough room to outlast another SQL's excess."""
        if self._watch_while_lent is None:
            watching = MEMORY.watching(self._connection, 2 * LARGEST_GROWTH)
            self._watch_while_lent = self._lending.enter_context(watching)
        return self._connection

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        """Afterwards, whatever still runs on the connection is interrupted."""
        try:
            with self._lending:
                yield self
        finally:
            self.interrupt()
        if self._watch_while_lent and self._watch_while_lent.grew_elsewhere:
            raise DatabaseError(_NOT_ITS_OWN)

    def run(self, sqls: Sequence[str], *, every_row: bool = False) -> SqlResult:
        return run_each(sqls, self._limit, lambda sql, seconds: self._run_string(sql, seconds, every_row))

    def remembered(self, table: str, question: Hashable, ask: Callable[[], T]) -> T:
        """An answer that rests on that table alone. Copies that have not written to it ask only once."""
        return self._answers.about(table, question, ask) if self._answers else ask()

    def interrupt(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # A test may have closed the connection.
            self._connection.interrupt()

    def raise_if_fault(self, error: BaseException) -> None:
        if isinstance(error, MemoryError) or (self._watch_while_lent and self._watch_while_lent.tripped):
            raise DatabaseError("SQLite ran out of memory in a task's test.")
        _raise_if_storage_fault(error, is_query=False)

    def _run_string(self, sql: str, seconds: float, every_row: bool) -> SqlResult:
        statements, kept_rows = list(statements_of(sql)), row_limit(sql, every_row)
        with TURNS.together() as others_ran:
            result, watch = self._run_watched(statements, kept_rows, seconds)
            if result is not None:
                return result
            shared = others_ran() or watch.grew_elsewhere
        # Something else may have held the memory or the disk, so only a second failure is the SQL's own.
        if any(word in _TRANSACTION_ENDS for word, _ in statements[:-1]):
            if shared:
                raise DatabaseError(_NOT_ITS_OWN)
            return TOO_LARGE
        for _ in range(_MOST_TRIES):
            with TURNS.alone():
                result, watch = self._run_watched(statements, kept_rows, self._limit.for_next_string())
                if result is not None or not watch.grew_elsewhere:
                    return result or TOO_LARGE
        raise DatabaseError(_NOT_ITS_OWN)

    def _run_watched(
        self, statements: list[tuple[str, str]], kept: int | None, seconds: float
    ) -> tuple[SqlResult | None, Watch]:
        """The result is None if memory or space ran out."""
        result = None
        is_query = self._read_only or all(only_reads(text, "sqlite") for _, text in statements)
        with (
            MEMORY.watching(self._connection, may_starve=is_query) as watch,
            suppress(MemoryError, _CopyFull),
        ):
            result = self._run_in_time(statements, kept, seconds, is_query)
        if not watch.tripped or self.stuck:
            return result, watch
        # The interruption may have met the rollback too.
        self._connection.rollback()
        return (result if result and result.error is None and not watch.starved else None), watch

    def _run_in_time(
        self, statements: list[tuple[str, str]], kept: int | None, seconds: float, is_query: bool
    ) -> SqlResult:
        if self.stuck:
            return TIMED_OUT
        finished = threading.Event()

        def work() -> SqlResult:
            try:
                return self._run_transaction(statements, kept)
            except (sqlite3.Error, sqlite3.Warning, TooLarge, UnicodeError) as error:
                return _explain(error, is_query=is_query)
            finally:
                with suppress(sqlite3.Error):
                    self._connection.rollback()
                finished.set()

        def stop() -> None:
            # An interruption that falls between two statements is lost, hence the repeats.
            patience = Deadline(_SECONDS_TO_STOP)
            while not finished.is_set() and patience.time_left() > 0:
                self.interrupt()
                finished.wait(0.01)
            self.stuck = not finished.is_set()

        deadline = Deadline(seconds)

        def time_left() -> float:
            nonlocal deadline
            # Cancelling an episode brings its deadline forward.
            if self._limit.for_episode() <= 0:
                deadline = Deadline(0)
            return deadline.time_left()

        try:
            return run_until(work, time_left, stop, shares_thread=True)
        except OutOfTime:
            if deadline.time_left() > 0:  # It is the episode's, which is stopping this thread.
                raise
            return TIMED_OUT

    def _run_transaction(self, statements: list[tuple[str, str]], kept_rows: int | None) -> SqlResult:
        result = SqlResult()
        for position, (word, text) in enumerate(statements, 1):
            result = SqlResult()
            if word == "begin" and self._connection.in_transaction:
                continue
            # Some pragmas, foreign_keys above all, silently do nothing inside a transaction.
            if not (self._read_only or self._connection.in_transaction or word in ("begin", "pragma")):
                self._connection.execute("BEGIN")
            with closing(self._connection.cursor()) as cursor:
                cursor.row_factory = None
                result = _collect(cursor.execute(text), kept_rows if position == len(statements) else 0)
        self._connection.commit()
        return result


def statements_of(sql: str) -> Iterator[tuple[str, str]]:
    """Each statement's first word and text. SQLite says which semicolons are inside a trigger."""
    first, in_trigger, last_two = None, False, ("", "")
    for token in code_tokens(sql, "sqlite"):
        if token.text != ";":
            first = first or token
        elif first and (not in_trigger or last_two == (";", "end")):
            in_trigger = not sqlite3.complete_statement(text := sql[first.start : token.end])
            if not in_trigger:
                yield first.key, text
                first = None
        last_two = last_two[1], token.key
    if first:
        yield first.key, sql[first.start :]


def _collect(cursor: sqlite3.Cursor, kept_rows: int | None) -> SqlResult:
    if cursor.description is None:
        cursor.fetchall()
        return SqlResult()
    rows: list[Row] = []
    columns = tuple([column[0] for column in cursor.description])
    allowance = Allowance(LARGEST_KEPT_RESULT)
    for row in islice(cursor, kept_rows):
        allowance.spend(row_size(row))
        rows.append(row)
    if cursor.fetchone() is None:
        return SqlResult(rows, columns)
    # The other rows are read and dropped, since an error may wait among them.
    deque(islice(cursor, min(_MOST_DROPPED_ROWS, _MOST_DROPPED_CELLS // len(columns))), maxlen=0)
    if cursor.fetchone() is not None:
        raise TooLarge
    return SqlResult(rows, columns, cut=True)


def _explain(error: Exception, *, is_query: bool) -> SqlResult:
    _raise_if_storage_fault(error, is_query=is_query)
    code = getattr(error, "sqlite_errorcode", 0)
    if code == sqlite3.SQLITE_FULL:
        raise _CopyFull
    return TOO_LARGE if isinstance(error, TooLarge) or code == sqlite3.SQLITE_TOOBIG else failure(str(error))


def _raise_if_storage_fault(error: BaseException, *, is_query: bool) -> None:
    code = getattr(error, "sqlite_errorcode", 0)
    # SQL can corrupt a virtual table, which has a code of its own, but not the file.
    if code & 0xFF in _STORAGE_FAULTS or code == sqlite3.SQLITE_CORRUPT:
        raise DatabaseError(f"SQLite cannot use its files: {error}.")
    # SQLite has one error for a full disk and for a copy that grew past its limit. A query grows no copy.
    if code == sqlite3.SQLITE_FULL:
        folder = _temporary_folder()
        if is_query or shutil.disk_usage(folder).free < LARGEST_SCRATCH_SPACE:
            raise DatabaseError(
                f"SQLite's temporary folder, {folder}, is full. Free some space, or set SQLITE_TMPDIR."
            )


def _temporary_folder() -> str:
    folders = (os.environ.get("SQLITE_TMPDIR", ""), os.environ.get("TMPDIR", ""), *_TEMPORARY_FOLDERS)
    return next((each for each in folders if os.access(each, os.W_OK | os.X_OK) and Path(each).is_dir()), ".")
