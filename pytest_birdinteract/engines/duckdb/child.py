"""The program in which DuckDB runs. It imports nothing of this package, so that it starts quickly.

DuckDB's own memory limit does not count strings and lists, and some of its functions cannot be interrupted.
A process can be limited and killed. It also has none of its parent's variables or environment.

Requests come over the socket whose number is the first argument. A byte on standard input interrupts the
running statement, and the end of that input ends the process.
"""

import os
import resource
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any
from uuid import UUID

_BATCH = 64
_MOST_DROPPED_ROWS = 2_000_000
_MOST_DROPPED_CELLS = 10_000_000
_NOT_PLAIN = ("[", "(", "UUID", "VARIANT", "STRUCT", "TUPLE")


class Child:
    """One DuckDB instance, and one connection to it. Each public method is a request."""

    def __init__(self, largest_result: int, largest_value: int) -> None:
        self._largest_result = largest_result
        self._largest_value = largest_value
        self._instance: Any = None
        self._connection: Any = None

    def version(self) -> str:
        import duckdb

        return str(duckdb.__version__)

    def open(self, config: dict[str, Any], sqls: list[str], largest_file: int | None) -> None:
        import duckdb

        self.close()
        _limit(resource.RLIMIT_FSIZE, largest_file)
        self._connection = self._instance = duckdb.connect(":memory:", config=config)
        for sql in sqls:
            self._instance.execute(sql)

    def connect(self, sqls: list[str]) -> None:
        """Replace the connection, and with it all temporary objects, variables and open transactions."""
        if self._connection is not self._instance:
            self._connection.close()
        self._connection = self._instance.cursor()
        for sql in sqls:
            self._connection.execute(sql)

    def close(self) -> None:
        instance, self._instance, self._connection = self._instance, None, None
        if instance:
            instance.close()

    def split(self, sql: str) -> list[tuple[str, str]]:
        return [(_kind(each), each.query) for each in self._connection.extract_statements(sql)]

    def run(self, sql: str, kept: int | None, parameters: Any) -> tuple[tuple[str, ...], list[Any], bool]:
        """The columns, the first `kept` rows, and whether there were more."""
        described = self._connection.execute(sql, parameters).description or ()
        types = [str(column[1]) for column in described]
        plain = all((name.startswith("DECIMAL(") and "[" not in name) or _is_plain(name) for name in types)
        rows: list[Any] = []
        size = count = 0
        while types and (batch := self._connection.fetchmany(_BATCH)):
            count += len(batch)
            # The other rows are read and dropped, since an error may wait among them.
            for row in batch if kept is None else batch[: kept - len(rows)]:
                rows.append(row if plain else tuple(map(_converted, row)))
                sizes = list(map(sys.getsizeof if plain else _size, row))
                size += sys.getsizeof(row) + sum(sizes)
                if size > self._largest_result or max(sizes) > self._largest_value:
                    raise MemoryError
            if count - len(rows) > min(_MOST_DROPPED_ROWS, _MOST_DROPPED_CELLS // len(types)):
                raise MemoryError
        return tuple(column[0] for column in described), rows, count > len(rows)

    def watch_parent(self) -> None:
        while os.read(0, 1):
            with suppress(Exception):
                self._connection.interrupt()
        os._exit(0)


def _kind(statement: Any) -> str:
    try:
        return str(statement.type.name)
    except ValueError:  # The driver has no name for some, such as CONNECT.
        return "UNKNOWN"


def _is_plain(type_name: str) -> bool:
    return not any(sign in type_name for sign in _NOT_PLAIN)


def _converted(value: Any) -> Any:
    """As graders know values: every sequence is a list, and a UUID and a map's keys are text."""
    if isinstance(value, list | tuple):
        return [_converted(item) for item in value]
    if isinstance(value, dict):
        return {_key(key): _converted(item) for key, item in value.items()}
    return str(value) if isinstance(value, UUID) else value


def _key(key: Any) -> str:
    """With one spelling for each number, whatever its type."""
    text = str(key)
    is_fraction = hasattr(key, "as_integer_ratio") and "." in text and "e" not in text.lower()
    return text.rstrip("0").rstrip(".") if is_fraction else text


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return sys.getsizeof(value) + sum(map(_size, (*value, *value.values())))
    return sys.getsizeof(value) + (sum(map(_size, value)) if isinstance(value, list | tuple) else 0)


def _limit(kind: int, size: int | None) -> None:
    hard = resource.getrlimit(kind)[1]
    # A lower limit may hold already, and macOS refuses some.
    with suppress(ValueError, OSError):
        resource.setrlimit(kind, (hard if size is None else size, hard))


def serve(socket: int, memory: int, largest_result: int, largest_value: int) -> None:
    _limit(resource.RLIMIT_DATA, memory if memory > 0 else None)
    _limit(resource.RLIMIT_CORE, 0)
    child, parent = Child(largest_result, largest_value), Connection(socket)
    threading.Thread(target=child.watch_parent, daemon=True).start()
    while True:
        request, *arguments = parent.recv()
        try:
            parent.send((None, getattr(child, request)(*arguments)))
        except Exception as error:
            parent.send((type(error).__name__, str(error)))


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
