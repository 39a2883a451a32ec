"""What a SQLite file holds: its tables, and CREATE statements for a database that brings no schema text.

A sound file may need its application's collations, functions or modules. Only the tables that use them
cannot be read.
"""

import re
import sqlite3
from contextlib import suppress

from pytest_birdinteract.engines.interface import HostedTable
from pytest_birdinteract.engines.running import SAMPLE_SIZE, with_sample
from pytest_birdinteract.sql.tokens import quote_name

_ENTRIES = r"""
    SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
    ORDER BY type != 'table', rowid"""
_VIRTUAL = "SELECT sql FROM sqlite_master WHERE type = 'table' AND rootpage = 0"


def read_text(data: bytes) -> str:
    """A `text_factory`. SQLite stores any bytes as text, and one cell does not tell its code page."""
    return data.decode(errors="backslashreplace")


def describe(connection: sqlite3.Connection, *, sample_rows: bool) -> str:
    return "\n\n".join(
        _with_rows(connection, name, f"{sql};") if kind == "table" and sample_rows else f"{sql};"
        for kind, name, sql in _entries(connection)
    )


def list_tables(connection: sqlite3.Connection) -> list[HostedTable]:
    return [_table(connection, name) for kind, name, _ in _entries(connection) if kind == "table"]


def _entries(connection: sqlite3.Connection) -> list[tuple[str, str, str]]:
    """Without the shadow tables, in which a full-text or R*Tree index keeps its data."""
    shadows = {name for _, name, kind, *_ in connection.execute("PRAGMA table_list") if kind == "shadow"}
    # SQLite goes by the name alone, so it takes the user's table in `content=notes_content` for one too.
    shadows -= {word for (sql,) in connection.execute(_VIRTUAL) for word in re.findall(r"\w+", sql)}
    return [entry for entry in connection.execute(_ENTRIES).fetchall() if entry[1] not in shadows]


def _table(connection: sqlite3.Connection, name: str) -> HostedTable:
    columns: list[str] = []
    empty = False
    try:
        listed = connection.execute("SELECT name FROM pragma_table_xinfo(?) WHERE hidden != 1", [name])
        columns = [column for (column,) in listed]
        empty = not connection.execute(f"SELECT 1 FROM {quote_name(name)} LIMIT 1").fetchone()
    except sqlite3.OperationalError as error:
        # Damage and faults of the disk have other codes.
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_ERROR:
            raise
    return HostedTable(name, tuple(columns), empty)


def _with_rows(connection: sqlite3.Connection, name: str, statement: str) -> str:
    # The statement is of use even if the table, a column's name or a value cannot be read.
    with suppress(sqlite3.OperationalError, sqlite3.DataError, UnicodeDecodeError):
        cursor = connection.execute(f"SELECT * FROM {quote_name(name)} NOT INDEXED LIMIT {SAMPLE_SIZE}")
        return with_sample(statement, [column[0] for column in cursor.description], list(cursor))
    return statement
