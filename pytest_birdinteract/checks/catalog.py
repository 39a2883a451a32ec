"""What the hosted databases hold: their tables, the columns, and whether there are rows."""

import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pytest_birdinteract.databases.interface import Access
from pytest_birdinteract.values.errors import UsageError

_CONNECTIONS = 4

# Each gives a table's name, its name as SQL, and a column.
_SQLITE_COLUMNS = """
    SELECT t.name, printf('"%w"', t.name), c.name FROM sqlite_master t, pragma_table_xinfo(t.name) c
    WHERE t.type = 'table' AND t.rootpage > 0 AND t.name NOT GLOB 'sqlite_*'"""
_POSTGRES_COLUMNS = """
    SELECT relname, t.oid::regclass::text, attname FROM pg_class t JOIN pg_attribute ON attrelid = t.oid
    WHERE t.oid >= 16384 AND relkind IN ('r', 'p') AND NOT relispartition AND attnum > 0 AND NOT attisdropped
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = t.tableoid AND objid = t.oid AND deptype = 'e')
    ORDER BY 2, attnum"""


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[str, ...]
    empty: bool


Catalog = dict[str, list[Table]]


def read_catalog(access: Access) -> Catalog:
    """It goes past the engine, whose copy and role for each database would cost more than the queries."""
    if access.postgres:
        copies = access.postgres.shared_copies
        # Most of the time goes into the first connection to each database.
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            tables = pool.map(partial(_postgres_tables, access.postgres.dsn), copies, copies.values())
            return dict(zip(copies, tables, strict=True))
    return {name: _sqlite_tables(name, file) for name, file in access.sqlite_files.items()}


def _sqlite_tables(name: str, file: Path) -> list[Table]:
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
            return _tables(lambda sql: connection.execute(sql).fetchall(), _SQLITE_COLUMNS)
    except sqlite3.Error as error:
        raise UsageError(f"The database {name} is damaged: {error}. Copy its file again.") from None


def _postgres_tables(dsn: str, name: str, copy: str) -> list[Table]:
    import psycopg2

    from pytest_birdinteract.databases.postgres.hosting.server import AdminConnection, describe

    try:
        with AdminConnection(dsn, copy) as admin:
            return _tables(admin.rows, _POSTGRES_COLUMNS)
    except psycopg2.Error as error:
        raise UsageError(f"Cannot read the database {name}: {describe(error)}. Check the server.") from None


def _tables(rows: Callable[[str], Sequence[tuple[Any, ...]]], columns_query: str) -> list[Table]:
    columns: dict[tuple[str, str], list[str]] = {}
    for table, spelled, column in rows(columns_query):
        columns.setdefault((table, spelled), []).append(column)
    return [
        Table(table, tuple(names), empty=not rows(f"SELECT 1 FROM {spelled} LIMIT 1"))
        for (table, spelled), names in columns.items()
    ]
