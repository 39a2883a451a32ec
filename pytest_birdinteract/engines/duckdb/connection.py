"""The connection that a task's tests get. DuckDB's own is in another process."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from pytest_birdinteract.engines.duckdb.process import Failed
from pytest_birdinteract.engines.interface import Row, SqlResult


class Connection:
    """The DB-API methods of DuckDB's connection, which is also its cursor. Errors are DuckDB's own."""

    def __init__(self, execute: Callable[[str, Any], SqlResult], interrupt: Callable[[], None]) -> None:
        self._execute = execute
        self._rows: deque[Row] = deque()
        self.interrupt = interrupt
        self.description: list[tuple[str | None, ...]] | None = None

    def execute(self, query: str, parameters: Any = None) -> Self:
        try:
            result = self._execute(query, parameters)
        except Failed as error:
            import duckdb

            raise getattr(duckdb, error.kind, duckdb.Error)(str(error)) from None
        self._rows = deque(result.rows or ())
        self.description = [(name, *[None] * 6) for name in result.columns] or None
        return self

    sql = execute

    def executemany(self, query: str, parameters: Iterable[Any]) -> Self:
        for each in parameters:
            self.execute(query, each)
        return self

    def fetchone(self) -> Row | None:
        return self._rows.popleft() if self._rows else None

    def fetchmany(self, size: int = 1) -> list[Row]:
        return [self._rows.popleft() for _ in range(min(size, len(self._rows)))]

    def fetchall(self) -> list[Row]:
        return self.fetchmany(len(self._rows))

    def cursor(self) -> "Connection":
        return Connection(self._execute, self.interrupt)

    def begin(self) -> None:
        self.execute("BEGIN")

    def commit(self) -> None:
        self._end("COMMIT")

    def rollback(self) -> None:
        self._end("ROLLBACK")

    def close(self) -> None:
        """The session owns the real connection."""

    def __iter__(self) -> Iterator[Row]:
        return iter(self.fetchone, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def _end(self, word: str) -> None:
        try:
            self.execute(word)
        except Exception as error:
            if "no transaction is active" not in str(error):
                raise
