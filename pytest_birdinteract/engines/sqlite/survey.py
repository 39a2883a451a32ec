"""The survey of a SQLite database."""

import hashlib
import sqlite3
from functools import partial

from pytest_birdinteract.engines.interface import SqlSession
from pytest_birdinteract.engines.sqlite.session import SqliteSession
from pytest_birdinteract.engines.survey import Definition, Survey, SurveyedRelation, Unreadable, read_rows
from pytest_birdinteract.sql.tokens import quote_name


def take_survey(session: SqlSession) -> Survey:
    assert isinstance(session, SqliteSession)
    # A virtual table keeps its rows in shadow tables, in a form that depends on how they got there.
    kinds = {row[1]: row[2] for row in read_rows(session, "PRAGMA main.table_list")}
    relations = {}
    definitions = {Definition("setting", "user_version", str(read_rows(session, "PRAGMA main.user_version")))}
    for kind, name, text in read_rows(session, "SELECT type, name, sql FROM main.sqlite_master"):
        query = f"SELECT * FROM main.{quote_name(name)}"
        if name == "sqlite_sequence":
            definitions.add(Definition("sequence", name, _digest(session.connection, query)))
        elif kinds.get(name) != "shadow" and not name.startswith("sqlite_"):
            definitions.add(Definition(kind, name, text))
            if kind in ("table", "view"):
                digest = text
                if kind == "table":
                    read = partial(_digest, session.connection, query)
                    digest = session.remembered(name, "digest", read) if kinds.get(name) == kind else read()
                relations[name.lower()] = SurveyedRelation(kind, query, digest)
    return Survey(relations, frozenset(definitions))


def _digest(connection: sqlite3.Connection, query: str) -> str:
    """The rows pass one by one, so a table may be larger than a result."""
    # Text need not be valid UTF-8, and must not look like a blob.
    decode, connection.text_factory = connection.text_factory, bytearray
    try:
        cursor = connection.execute(query)
        hashes = (hashlib.blake2b(repr(row).encode(), digest_size=16).digest() for row in cursor)
        return f"{[column[0] for column in cursor.description]} {sum(map(int.from_bytes, hashes))}"
    except sqlite3.OperationalError as error:
        # No SQL can change a table whose module or collation only its own program has.
        if str(error).startswith("no such "):
            return str(error)
        raise Unreadable(str(error)) from None
    except (sqlite3.Error, MemoryError) as error:
        raise Unreadable(repr(error)) from None
    finally:
        connection.text_factory = decode
