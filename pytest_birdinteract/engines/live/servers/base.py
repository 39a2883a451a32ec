"""A connection to a server of which we know only what SQLAlchemy and the DB-API say."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import sqlalchemy
from sqlalchemy import URL

from pytest_birdinteract.core.threads import warnings_ignored
from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.engines.live.guard import Rule
from pytest_birdinteract.engines.live.tables import Table, tables_from

Blame = Literal["sql", "time", "server"]

MOST_ROWS = 100_000
CATALOG_SECONDS = 120
# Rows are counted against the limit on size only once their batch is in memory.
BATCH = 20


class Heading(NamedTuple):
    """A result's columns. `padded` has the positions of those of type char(n)."""

    names: tuple[str, ...]
    padded: tuple[int, ...] = ()


Stream = Generator[Any, None, None]
"""A result: its `Heading`, and then each row. Closing it early gives the query up."""


class ServerConnection:
    """One connection. Its methods raise the driver's errors, and can wait for ever."""

    rules: Sequence[Rule] = ()
    """What the guard refuses on this server."""
    limit_sql = ""
    """Sets the time limit, in whole `{seconds}`. With none, the query is cancelled when its time is up."""
    begin_sql: Sequence[str] = ()
    columns_query = "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = {table}"
    first_rows = "SELECT {columns} FROM {table} LIMIT {count}"
    ping = "SELECT 1"
    first_read = "SELECT 1"
    """Makes a transaction take its snapshot, if the server has them."""
    checks_login = False

    def __init__(self, url: URL) -> None:
        self.is_spoiled = False
        """Whether a query was given up in a way that leaves the connection unusable."""
        self._cursor: Any = None
        self._engine = sqlalchemy.create_engine(self.with_driver(url), poolclass=sqlalchemy.NullPool)
        self._connection = self._engine.connect()
        self.driver: Any = self._connection.connection.dbapi_connection
        self.quote = self._engine.dialect.identifier_preparer.quote

    def with_driver(self, url: URL) -> URL:
        return url

    @property
    def ends_queries_itself(self) -> bool:
        return bool(self.limit_sql)

    def begin(self) -> None:
        self.execute(*self.begin_sql)

    def roll_back(self) -> None:
        self._engine.dialect.do_rollback(self._connection.connection)

    def recover(self) -> None:
        """Make ready for the next query, after one that failed. It raises if the connection is lost."""
        self.query(self.ping)

    def stream(self, sql: str, seconds: float, most_rows: int | None) -> Stream:
        """The server may stop after `most_rows`."""
        if self.limit_sql:
            self.execute(self.limit_sql.format(seconds=int(seconds) + 1))
        cursor = self._cursor = self.driver.cursor()
        self.send(cursor, sql, seconds)
        try:
            yield Heading(tuple(column[0] for column in cursor.description or ()))
            yield from fetched(cursor)
        finally:
            cursor.close()

    def send(self, cursor: Any, sql: str, seconds: float) -> None:
        cursor.execute(sql)

    def cancel(self) -> None:
        """End the running query, from another thread."""
        for owner, name in ((self._cursor, "cancel"), (self.driver, "cancel"), (self.driver, "interrupt")):
            if hasattr(owner, name):
                getattr(owner, name)()
                return

    def blame(self, error: Any) -> Blame:
        """Whose fault a query's error is, as far as the error itself shows."""
        is_lost = isinstance(error, OSError | EOFError)
        return "server" if is_lost or self._engine.dialect.is_disconnect(error, None, None) else "sql"

    def message(self, error: Exception) -> str:
        return str(error)

    def close(self) -> None:
        with suppress(Exception):
            self._connection.invalidate()
        self._connection.close()

    def execute(self, *commands: str) -> None:
        for command in commands:
            cursor = self.driver.cursor()
            cursor.execute(command)
            cursor.close()

    def query(self, sql: str) -> list[Row]:
        return list(self.stream(sql, CATALOG_SECONDS, None))[1:]

    def version(self) -> str:
        return ".".join(map(str, self._engine.dialect.server_version_info or ["unknown"]))

    def time_zone(self) -> str | None:
        """The session's, if values come with a zone."""
        return None

    def powers(self) -> list[str]:
        """What the login may do beyond reading, as in "may write to orders"."""
        return []

    def acting_functions(self) -> list[str]:
        """Each function that may do more than read, by `outline_name`. If `x.f` can call it, `. f` too."""
        return []

    def has_snapshots(self) -> bool:
        return False

    def tables(self, every_schema: bool) -> list[Table]:
        """Those that the login can read: in the connection's own schema, or in all."""
        inspector = sqlalchemy.inspect(self._connection)
        near = inspector.default_schema_name
        schemas = inspector.get_schema_names() if every_schema or not near else [near]
        with warnings_ignored():
            found = [self._reflected(inspector, schema, schema == near) for schema in schemas]
        self._connection.rollback()
        return [table for tables in found for table in tables if table.schema.lower() != "information_schema"]

    def _reflected(self, inspector: sqlalchemy.Inspector, schema: str, is_near: bool) -> list[Table]:
        views = set(inspector.get_view_names(schema))
        columns = inspector.get_multi_columns(schema, kind=sqlalchemy.engine.ObjectKind.ANY)
        rows = [
            (schema, name, is_near, name in views, "", each["name"], self._type(each), each.get("comment"))
            for (_, name), own in columns.items()
            for each in own
        ]
        return tables_from(rows, ((schema, *key) for key in self._keys(inspector, schema)))

    def _type(self, column: Any) -> str:
        with suppress(sqlalchemy.exc.CompileError):
            return (
                f"{column['type'].compile(self._engine.dialect)}{'' if column['nullable'] else ' NOT NULL'}"
            )
        return ""

    def _keys(self, inspector: sqlalchemy.Inspector, schema: str) -> Iterator[tuple[str, str]]:
        def listed(names: Sequence[str]) -> str:
            return f"({', '.join(map(self.quote, names))})"

        with suppress(NotImplementedError):
            for (_, table), key in inspector.get_multi_pk_constraint(schema).items():
                if key.get("constrained_columns"):
                    yield table, f"PRIMARY KEY {listed(key['constrained_columns'])}"
            for (_, table), keys in inspector.get_multi_foreign_keys(schema).items():
                for each in keys:
                    target = f"{self.quote(each['referred_table'])} {listed(each['referred_columns'])}"
                    yield table, f"FOREIGN KEY {listed(each['constrained_columns'])} REFERENCES {target}"


def fetched(cursor: Any) -> Iterator[Row]:
    while rows := cursor.fetchmany(BATCH):
        yield from map(tuple, rows)
