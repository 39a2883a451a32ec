"""A connection under our rules: every call has a time limit, and no error holds a password."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from typing import Any, TypeVar

import sqlalchemy

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import BirdiError, DatabaseError, UsageError
from pytest_birdinteract.core.threads import in_spare_thread
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.engines.live.address import dialect_of_url, filled_in, without_secrets
from pytest_birdinteract.engines.live.servers.base import MOST_ROWS, ServerConnection
from pytest_birdinteract.engines.live.servers.clickhouse import ClickhouseConnection
from pytest_birdinteract.engines.live.servers.mysql import MysqlConnection
from pytest_birdinteract.engines.live.servers.others import CONNECTIONS
from pytest_birdinteract.engines.running import (
    LARGEST_KEPT_RESULT,
    TIMED_OUT,
    TOO_LARGE,
    Allowance,
    TooLarge,
    failure,
    row_size,
)

T = TypeVar("T")

TOO_MANY_ROWS = SqlResult(error=f"Result too large: it has more than {MOST_ROWS:,} rows.", too_large=True)

_ANSWER_SECONDS = 30
# For a server to say that it has ended a query.
_GRACE_SECONDS = 10
_DRIVERS = {
    "athena": "PyAthena[SQLAlchemy]",
    "bigquery": "sqlalchemy-bigquery",
    "clickhouse": "clickhouse-sqlalchemy",
    "databricks": "databricks-sqlalchemy",
    "mysql": "PyMySQL",
    "oracle": "oracledb",
    "redshift": "sqlalchemy-redshift",
    "snowflake": "snowflake-sqlalchemy",
    "trino": "trino[sqlalchemy]",
    "tsql": "pyodbc",
}


def connection_type(dialect: DialectName) -> type[ServerConnection]:
    if dialect == "postgresql":
        from pytest_birdinteract.engines.live.servers.postgres import PostgresConnection

        return PostgresConnection
    return ({"mysql": MysqlConnection, "clickhouse": ClickhouseConnection} | CONNECTIONS)[dialect]


class Link:
    """One connection to the database at `url`, which is as the set writes it."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.is_lost = False
        self._busy: Future[Any] | None = None
        self.server = self.call(self._connect, doing="Cannot connect to the database")

    @property
    def is_idle(self) -> bool:
        """Whether it can take another call. After Ctrl-C, the last one may still be running."""
        return not self.is_lost and (self._busy is None or self._busy.done())

    def call(
        self, work: Callable[[], T], seconds: float = _ANSWER_SECONDS, doing: str = "The database failed"
    ) -> T:
        """Return `work()`. Any failure is a `DatabaseError`, with no cause that could show the password."""
        future = self._start(work)
        if not wait([future], seconds).done:
            raise self._lost(f"{doing}: it gave no answer in {seconds:g} seconds.")
        if (error := future.exception()) is None:
            return future.result()
        if isinstance(error, BirdiError):
            raise type(error)(str(error))
        raise self._lost(f"{doing}: {str(getattr(error, 'orig', None) or error) or type(error).__name__}")

    def run(self, sql: str, seconds: float, cut_at: int | None) -> SqlResult:
        """Run a query that the guard has cleared, and keep its first `cut_at` rows, or all."""
        if not self.is_idle:
            raise self._lost("The connection to the database was lost.")
        deadline = time.monotonic() + seconds
        future = self._start(lambda: self._collect(sql, seconds, cut_at))
        if not (self.server.ends_queries_itself or wait([future], seconds).done):
            self.call(self.server.cancel)
        if not wait([future], max(deadline - time.monotonic(), 0) + _GRACE_SECONDS).done:
            self._busy = future
            raise self._lost("The database did not answer when a query's time was up.")
        error = future.exception()
        if time.monotonic() >= deadline:
            # A server may give rows for a query that it has ended, as MySQL does for SLEEP.
            result = TIMED_OUT
        else:
            result = self._failure(error) if error else future.result()
        self.is_lost = self.server.is_spoiled
        if (result.error or result.cut) and not self.is_lost:
            self.call(self.server.recover, doing="The connection to the database was lost")
        return result

    def close(self) -> None:
        """A driver may not be used by two threads at once, so one that still waits is closed when it ends."""

        def hang_up(_: object = None) -> None:
            with suppress(Exception):
                self.server.close()

        if self._busy:
            self._busy.add_done_callback(hang_up)
        else:
            hang_up()

    def _start(self, work: Callable[[], T]) -> Future[T]:
        future = in_spare_thread(work)
        self._busy = future
        return future

    def _connect(self) -> ServerConnection:
        dialect = dialect_of_url(filled_in(self.url))
        try:
            url = sqlalchemy.make_url(filled_in(self.url))
        except (ValueError, sqlalchemy.exc.ArgumentError):
            raise UsageError(
                "The database's URL cannot be read. Check its port and its punctuation."
            ) from None
        try:
            return connection_type(dialect)(url)
        except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
            usual = f" The usual one is: pip install '{_DRIVERS[dialect]}'" if dialect in _DRIVERS else ""
            raise UsageError(
                f"The driver for {url.drivername}:// is not installed ({error}).{usual}"
            ) from None

    def _collect(self, sql: str, seconds: float, cut_at: int | None) -> SqlResult:
        most, allowance = cut_at or MOST_ROWS, Allowance(LARGEST_KEPT_RESULT)
        rows: list[Row] = []
        with closing(self.server.stream(sql, seconds, most + 1)) as stream:
            names, padded = next(stream)
            for row in stream:
                if len(rows) == most:
                    return SqlResult(rows, names, cut=True, padded=padded) if cut_at else TOO_MANY_ROWS
                allowance.spend(row_size(row))
                rows.append(row)
        return SqlResult(rows, names, padded=padded)

    def _failure(self, error: BaseException) -> SqlResult:
        if isinstance(error, TooLarge):
            return TOO_LARGE
        blame = self.server.blame(error) if isinstance(error, Exception) else "server"
        if blame == "server" or not isinstance(error, Exception):
            raise self._lost(f"The database failed during a query: {str(error) or type(error).__name__}")
        return TIMED_OUT if blame == "time" else failure(self.server.message(error))

    def _lost(self, message: str) -> DatabaseError:
        self.is_lost = True
        return DatabaseError(without_secrets(message, filled_in(self.url)).strip().partition("\nLINE ")[0])
