"""The administrator's connection to a PostgreSQL server."""

import hashlib
import re
import secrets
import select
from dataclasses import dataclass
from typing import Any, Self

import psycopg2
from psycopg2 import sql

from pytest_birdinteract.databases.interface import OFFICIAL_TIME_ZONE, Row

OLDEST_VERSION = 14
PREFIX_PATTERN = "birdi_[0-9a-f]{12}_"

# What is set for the role, the database or the server must not cut the housekeeping short.
_SETTINGS = f"""
    SET statement_timeout = 0; SET lock_timeout = 0; SET default_transaction_read_only = off;
    SET DateStyle = 'ISO, MDY'; SET standard_conforming_strings = on;
    SET client_min_messages = error; SET TimeZone = '{OFFICIAL_TIME_ZONE}';
    SELECT set_config(name, '0', false) FROM pg_settings
    WHERE name IN ('idle_session_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')
"""


class Admin:
    """In `run`, each `{}` is one of the `names`, quoted."""

    def __init__(self, dsn: str, database: str | None = None) -> None:
        self.dsn = dsn
        self.connection = psycopg2.connect(dsn, dbname=database, client_encoding="UTF8")
        try:
            self.connection.autocommit = True
            self.reset_settings()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def major_version(self) -> int:
        return self.connection.server_version // 10_000

    @property
    def lost(self) -> bool:
        """A server sends an idle connection nothing but its farewell, so this needs no round trip."""
        if self.connection.closed:
            return True
        poller = select.poll()
        poller.register(self.connection, select.POLLIN)
        if poller.poll(0):
            try:
                self.run("SELECT 1")
            except psycopg2.Error:
                return True
        return False

    def run(self, statement: str, *names: str) -> None:
        with self.connection.cursor() as cursor:
            cursor.execute(sql.SQL(statement).format(*map(sql.Identifier, names)) if names else statement)

    def rows(self, query: str, *values: object) -> list[Row]:
        with self.connection.cursor() as cursor:
            cursor.execute(query, values or None)
            return cursor.fetchall()

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: str, *values: object) -> Any:
        return self.rows(query, *values)[0][0]

    def reset_settings(self) -> None:
        self.run(f"RESET ALL; {_SETTINGS}")

    def close(self) -> None:
        self.connection.close()


@dataclass(frozen=True)
class RunNames:
    """The names of what a run creates on a server."""

    prefix: str

    @classmethod
    def for_run(cls, run_id: str) -> Self:
        """Half of it is random, because a resumed run and the shards of a run may share an id."""
        digest = hashlib.sha256(run_id.encode(errors="backslashreplace")).hexdigest()
        return cls(f"birdi_{digest[:4]}{secrets.token_hex(4)}_")

    @property
    def owner(self) -> str:
        return f"{self.prefix}owner"

    def template(self, number: int) -> str:
        return f"{self.prefix}template{number}"

    def shared_copy(self, number: int) -> str:
        return f"{self.prefix}shared{number}"


def describe(error: psycopg2.Error) -> str:
    """The server's own words on one line, without its quotation of the SQL."""
    diag = error.diag
    parts = (diag.message_primary, diag.message_detail) if diag.message_primary else (str(error),)
    return re.sub(r"\s+", " ", ". ".join(filter(None, parts))).strip().rstrip(".")
