"""Runs SQL on one DuckDB connection, within the limits. The file is copied only once SQL writes."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.threads import Deadline
from pytest_birdinteract.engines.duckdb.clock import pinning
from pytest_birdinteract.engines.duckdb.connection import Connection
from pytest_birdinteract.engines.duckdb.opening import (
    Stored,
    open_in_memory,
    open_to_keep,
    open_to_read,
    open_to_try,
)
from pytest_birdinteract.engines.duckdb.process import Failed, Process
from pytest_birdinteract.engines.duckdb.statements import Statement
from pytest_birdinteract.engines.interface import SqlResult, SqlSession
from pytest_birdinteract.engines.running import TIMED_OUT, TOO_LARGE, TimeLimit, failure, row_limit, run_each

_READ_ONLY = "read-only mode"
_BREAKING = ("FatalException", "InternalException", "Crash")


class NeedsCopy(Exception):
    """The error for SQL that does more than read, in a session that has no place for a copy."""


class DuckdbSession:
    """The `SqlSession` for DuckDB. `stored` is the starting state and, once there is one, its `copy`.

    Each statement commits, as in DuckDB itself. One transaction for a whole string would refuse sound SQL,
    such as deleting some rows and then those that they referred to.
    """

    def __init__(
        self,
        process: Process,
        stored: Stored,
        limit: TimeLimit,
        clock: date | None = None,
        new_file: Callable[[], Path] | None = None,
        *,
        keeps: bool = False,
    ) -> None:
        self.stored = stored
        self.copy: Stored | None = None
        self.is_writable = False
        self._process = process
        self._limit = limit
        self._new_file = new_file
        self._keeps = keeps
        self._first = [stored.use, *(pinning(clock) if clock else ())]
        self._earlier: list[str] = []
        self._deadline = Deadline(0)
        self._loss: Failed | None = None
        self._own_work(lambda: open_to_read(process, stored))

    @property
    def connection(self) -> Connection:
        return Connection(self._execute_for_test, self._process.interrupt)

    def run(self, sqls: Sequence[str], *, every_row: bool = False) -> SqlResult:
        return run_each(sqls, self._limit, lambda sql, seconds: self._run_string(sql, seconds, every_row))

    def raise_if_fault(self, error: BaseException) -> None:
        if isinstance(error, DatabaseError):
            raise error

    def statements(self, sql: str, seconds: float) -> list[Statement]:
        """Split a string, whose `seconds` start now. Raises `Failed`."""
        self._deadline = Deadline(seconds)
        statements = [Statement(*each) for each in self._ask("split", sql)]
        if refusal := next(filter(None, (each.refusal for each in statements)), None):
            raise Failed("PermissionException", refusal)
        return [each for each in statements if each.word not in ("checkpoint", "force")]

    def execute(
        self, statement: Statement, kept: int | None, parameters: Any = None, *, remembers: bool = True
    ) -> SqlResult:
        """Raises `Failed`. Unless the session `remembers` it, a statement is not repeated on the copy."""
        if not statement.only_reads:
            if not self._new_file:
                raise NeedsCopy
            self._process.holds = None
        if statement.surely_writes:
            self.make_writable()
        try:
            columns, rows, cut = self._ask("run", statement.text, kept, parameters)
        except Failed as error:
            if self.is_writable or _READ_ONLY not in str(error).partition("\n")[0]:
                raise
            self.make_writable()
            return self.execute(statement, kept, parameters, remembers=remembers)
        if remembers and not (self.is_writable or statement.only_reads):
            self._earlier.append(statement.text)
        return SqlResult(rows, columns, cut) if statement.has_result(columns) else SqlResult()

    def execute_own(self, sql: str, seconds: float) -> SqlResult:
        """Run our own SQL unchecked, on the connection as it is. Raises `Failed`."""
        self._deadline = Deadline(seconds)
        columns, rows, _ = self._ask("run", sql, None, None)
        return SqlResult(rows, columns)

    def make_writable(self) -> None:
        """Move to a copy, and repeat there what made the connection's temporary objects and settings."""
        if self.is_writable:
            return
        if not self._new_file:
            raise NeedsCopy
        copy = self.copy = replace(self.stored, file=self._new_file())

        def work() -> None:
            shutil.copyfile(self.stored.file, copy.file)
            (open_to_keep if self._keeps else open_to_try)(self._process, copy)

        self._deadline.pause(True)
        self._own_work(work)
        self._deadline.pause(False)
        self.is_writable = True
        for sql in self._earlier:
            self._ask("run", sql, 0, None)

    def move_to_memory(self, filling: Iterable[str]) -> None:
        """Go on in a new database, which this SQL of our own makes. Raises `Failed`."""
        open_in_memory(self._process, self.stored, filling)
        self.is_writable = True
        self.reconnect()

    def reconnect(self, *first: str) -> None:
        """Start a new connection to the same data. It and every later one starts with `first`."""
        if first:
            self._first += first
            self._process.holds = None
        self._earlier.clear()
        self._deadline = Deadline(self._limit.per_string)
        self._ask("connect", self._first)

    def keep(self) -> Stored | None:
        """The copy as a file that can be opened again, if there is one and it has outlived its SQL."""
        if not self.copy or self._loss:
            return None
        self._own_work(lambda: self._process.rows("CHECKPOINT"))
        return self.copy

    def close(self) -> None:
        """Let go of a copy's memory and file."""
        if self._process.holds is None and self._process.is_alive:
            with suppress(Failed):
                self._process.ask("close")

    def _run_string(self, sql: str, seconds: float, every_row: bool) -> SqlResult:
        result, statements = SqlResult(), []
        try:
            statements = self.statements(sql, seconds)
            for position, statement in enumerate(statements, 1):
                result = self.execute(
                    statement, row_limit(sql, every_row) if position == len(statements) else 0
                )
            if _leave_a_transaction(statements):
                self.execute(Statement("TRANSACTION", "COMMIT"), 0)
        except Failed as error:
            if any(each.kind == "TRANSACTION" for each in statements):
                with suppress(Failed):
                    self._deadline = Deadline(self._limit.per_string)
                    self.execute(Statement("TRANSACTION", "ROLLBACK"), 0)
            return result_of_error(error)
        return result

    def _execute_for_test(self, sql: str, parameters: Any) -> SqlResult:
        results = [
            self.execute(each, None, parameters) for each in self.statements(sql, self._limit.for_episode())
        ]
        return results[-1] if results else SqlResult()

    def _ask(self, *request: object) -> Any:
        if self._loss:
            raise self._loss
        try:
            return self._process.ask(*request, time_left=self._time_left)
        except Failed as error:
            if error.is_storage_fault:
                raise DatabaseError(f"DuckDB cannot use its files: {error}") from None
            # An allocator may keep what it took, which would count against the next SQL.
            if error.kind in _BREAKING or (error.too_large and not (self.is_writable or self._earlier)):
                self._process.close()
            if not self._process.is_alive:
                self._recover(error)
            raise

    def _recover(self, error: Failed) -> None:
        """Go on in a new process if the old one held nothing of this session's."""
        if self.is_writable or self._earlier:
            self._loss = error
        else:
            self._process.restart()
            self._own_work(lambda: open_to_read(self._process, self.stored))
            self._process.holds = None

    def _time_left(self) -> float:
        # Cancelling an episode brings its deadline forward.
        return min(self._deadline.time_left(), self._limit.for_episode())

    def _own_work(self, work: Callable[[], object]) -> None:
        """It ends with a new connection."""
        try:
            work()
            self._process.ask("connect", self._first)
        except (Failed, OSError) as error:
            raise DatabaseError(
                f"Cannot read or copy the DuckDB database {self.stored.catalog}: {error}"
            ) from None


def result_of_error(error: Failed) -> SqlResult:
    return TIMED_OUT if error.kind == "Timeout" else TOO_LARGE if error.too_large else failure(str(error))


def as_ours(session: SqlSession) -> DuckdbSession:
    assert isinstance(session, DuckdbSession)
    return session


def _leave_a_transaction(statements: Sequence[Statement]) -> bool:
    words = [each.word for each in statements if each.kind == "TRANSACTION"]
    return words[-1:] in (["begin"], ["start"])
