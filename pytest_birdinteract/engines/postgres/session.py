"""Runs untrusted SQL on one connection, fetches its rows, and decides who is at fault when it fails."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import psycopg2
from psycopg2 import errorcodes, extensions

from pytest_birdinteract.core.errors import DatabaseError, HarnessError
from pytest_birdinteract.core.threads import Deadline
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.engines.postgres.clock import unpin
from pytest_birdinteract.engines.postgres.connections import SECONDS_TO_ANSWER, AdminPool, GuardedConnection
from pytest_birdinteract.engines.running import (
    LARGEST_KEPT_RESULT,
    MEGABYTE,
    TIMED_OUT,
    TOO_LARGE,
    UNREADABLE_VALUE,
    Allowance,
    TimeLimit,
    TooLarge,
    failure,
    not_blank,
    row_limit,
    row_size,
    run_each,
)

# A reply this small cannot go over the limit, whatever it holds.
_SURELY_SMALL = MEGABYTE // 2
_BYTES_PER_ELEMENT = 120
# The ids of char(n), and of an array of it.
_PADDED_TYPES = (1042, 1014)

# The server's own statement_timeout gets this long to act first, which keeps the connection usable.
_GRACE_SECONDS = 0.5
# Class 53 is what all episodes share: the disk, memory, the lock table and connections.
_SERVER_FAULTS = ("53", "58000", errorcodes.IO_ERROR, errorcodes.DATA_CORRUPTED, errorcodes.INDEX_CORRUPTED)
# The server's own limits on one value, and on temporary files.
_OVERSIZE = re.compile(r"invalid memory alloc request|length too large|Cannot enlarge string|temp_file_limit")
# SQL with none of these can neither end a backend nor run text that it has put together.
_CAN_END_ITS_BACKEND = re.compile(
    r"terminate|timeout|set_config|program|_to_xml|ts_stat|ts_rewrite|u&|\\|execute\b(?!\s+(function|proc))",
    re.IGNORECASE,
)
_LOST = failure("The SQL ended its own connection to the database.")


def _servers_code(error: psycopg2.Error) -> str:
    """The error's SQLSTATE, unless SQL chose it with RAISE."""
    return "" if error.diag.source_function == "exec_stmt_raise" else error.pgcode or ""


def _is_oversize(error: psycopg2.Error) -> bool:
    reason = f"{error.diag.message_primary} {error.diag.message_detail}"
    return _servers_code(error).startswith(("53", "54", "XX")) and bool(_OVERSIZE.search(reason))


def _metered(original: Any) -> Any:
    """Two characters of an array or of JSON can become a hundred bytes, so these are charged in advance."""

    def convert(text: Any, cursor: Any) -> Any:
        if text:
            cursor.allowance.spend(len(text) + _BYTES_PER_ELEMENT * sum(map(text.count, ",[{")))
        return original(text, cursor)

    return extensions.new_type(original.values, original.name, convert)


_METERED_TYPES = {
    oid: _metered(caster)
    for oid, caster in extensions.string_types.items()
    if "ARRAY" in caster.name or "JSON" in caster.name
}


class MeteredCursor(extensions.cursor):
    """A cursor that counts the memory its rows take, and stops at the limit."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.allowance = Allowance(LARGEST_KEPT_RESULT)
        self.string_types = dict(_METERED_TYPES)

    def collect(self, most_rows: int | None, reply_size: int) -> SqlResult:
        """Raises `TooLarge`, or whatever a conversion raises."""
        if self.description is None:
            return SqlResult()
        if reply_size <= _SURELY_SMALL:
            rows = self.fetchmany(most_rows) if most_rows else self.fetchall()
        else:
            rows = []
            for row in islice(self, most_rows):
                self.allowance.spend(row_size(row))
                rows.append(row)
        names = tuple(column.name for column in self.description)
        padded = tuple(at for at, column in enumerate(self.description) if column.type_code in _PADDED_TYPES)
        return SqlResult(rows, names, self.rowcount > len(rows), padded=padded)


class PostgresSession:
    """The `SqlSession` for PostgreSQL.

    `history` holds all SQL that has run on this state, here or earlier.

    `sqlstate` is the last error's. `after_first_run` gets the SQL of the first `run`, unless that fails.
    `remembered` keeps answers that are the same in every copy of its template, until the server restarts.
    """

    def __init__(
        self,
        connection: GuardedConnection,
        admin: AdminPool,
        limit: TimeLimit,
        scrub: Callable[[str], str],
        history: Sequence[str] = (),
    ) -> None:
        self.sqlstate: str | None = None
        self.after_first_run: Callable[[list[str], GuardedConnection], None] | None = None
        self.remembered: Callable[[Hashable, Callable[[], list[Row]]], list[Row]] | None = None
        self.guarded = connection
        self._admin = admin
        self._limit = limit
        self._scrub = scrub
        self._history = history
        self._ending_settled = False

    @property
    def connection(self) -> Any:
        return self.guarded.raw

    def run(self, sqls: Sequence[str], *, every_row: bool = False) -> SqlResult:
        result = run_each(sqls, self._limit, lambda sql, seconds: self._run_string(sql, seconds, every_row))
        tell, self.after_first_run = self.after_first_run, None
        if tell and result.error is None:
            tell(not_blank(sqls), self.guarded)
        return result

    def raise_if_fault(self, error: BaseException) -> None:
        if not isinstance(error, psycopg2.Error) or _is_oversize(error):
            return
        if _servers_code(error).startswith(_SERVER_FAULTS):
            raise DatabaseError(f"The PostgreSQL server failed: {error.diag.message_primary}")
        if _servers_code(error) == errorcodes.QUERY_CANCELED and "user request" in str(error):
            by_the_sql = any(
                "cancel" in sql.lower() or _CAN_END_ITS_BACKEND.search(sql) for sql in self._history
            )
            if not (by_the_sql or getattr(self.connection, "cancelled", False)):
                raise DatabaseError("The SQL was cancelled from outside the run.")

    def close(self) -> None:
        """Raises `DatabaseError` if the server failed under a test, whose verdict is then worth nothing."""
        closed_by_a_test = self.connection.closed == 1
        lost = self.guarded.relay.ending == "lost" and not closed_by_a_test
        self.guarded.close()
        if lost or not self.guarded.relay.wait_for_exit():
            self._settle_ending(lost=lost)

    def _run_string(self, sql: str, seconds: float, every_row: bool) -> SqlResult:
        self.sqlstate = None
        try:
            cursor: MeteredCursor = self.connection.cursor(cursor_factory=MeteredCursor)
            with closing(cursor):
                reply_size = self._execute(cursor, sql, seconds)
                return cursor.collect(row_limit(sql, every_row), reply_size)
        except TimeoutError:
            result = TIMED_OUT
        except TooLarge:
            result = TOO_LARGE
        except psycopg2.Error as error:
            result = self._explain(error)
        except HarnessError:
            raise
        except Exception as error:  # Such as the year 10000, or JSON nested too deeply for Python.
            result = failure(f"{UNREADABLE_VALUE}{error}")
        with suppress(psycopg2.Error), self.guarded.relay.limit(SECONDS_TO_ANSWER):
            self.connection.rollback()
        return self._after_ending() or result

    def _execute(self, cursor: MeteredCursor, sql: str, seconds: float) -> int:
        deadline = Deadline(seconds)

        def abandoned() -> bool:
            # Cancelling an episode brings its deadline forward.
            return self._limit.for_episode() < -_GRACE_SECONDS

        with self.guarded.relay.limit(seconds + _GRACE_SECONDS, abandoned=abandoned):
            cursor.execute(sql)
            reply_size = self.guarded.relay.received
            if deadline.time_left() < 0:
                raise TimeoutError
            if self.connection.readonly:
                self.connection.rollback()
            else:
                self.connection.commit()
        return reply_size

    def _explain(self, error: psycopg2.Error) -> SqlResult:
        self.sqlstate = error.pgcode
        self.raise_if_fault(error)
        if error.pgcode == errorcodes.QUERY_CANCELED:
            return TIMED_OUT
        if _is_oversize(error):
            return TOO_LARGE
        denied = error.pgcode == errorcodes.INSUFFICIENT_PRIVILEGE
        return failure(self._scrub(unpin(str(error))), needs_superuser=denied)

    def _after_ending(self) -> SqlResult | None:
        """The result of a string during which the connection ended, other than by a test's `close`."""
        if self.connection.closed != 2 or self._ending_settled:
            return None
        ending = self.guarded.relay.ending
        # After a fatal error psycopg2 may give up before the relay has seen the server's socket close.
        self._settle_ending(lost=ending in (None, "lost"))
        return {"late": TIMED_OUT, "too_large": TOO_LARGE}.get(ending or "", _LOST)

    def _settle_ending(self, *, lost: bool) -> None:
        if self._ending_settled:
            return
        if self._admin.end_backend(self.guarded) != self.guarded.epoch:
            raise DatabaseError("The PostgreSQL server restarted while SQL was running.")
        if lost and not any(map(_CAN_END_ITS_BACKEND.search, self._history)):
            raise DatabaseError("The connection to the PostgreSQL server was lost, and not through the SQL.")
        self._ending_settled = True
