"""The admin's side of the server: connecting, and running the harness's own statements."""

import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import psycopg2

from pytest_birdinteract.databases.interface import Row
from pytest_birdinteract.databases.postgres.connection import (
    SECONDS_TO_ANSWER,
    GuardedConnection,
    IdleConnections,
    is_server_full,
)
from pytest_birdinteract.support.secrets import hide_passwords
from pytest_birdinteract.support.threads import Deadline
from pytest_birdinteract.values.errors import DatabaseError

# The role is named too, since a process id may have been reused.
ONE_BACKEND = "FROM pg_stat_activity WHERE pid = %s AND usename = %s"

# libpq sends these after a connection's own options, so nothing that we pass can override them.
_OVERRIDING_VARIABLES = ("PGTZ", "PGDATESTYLE", "PGGEQO")
_ADMIN_SETTINGS = {"synchronous_commit": "off", "statement_timeout": "0", "search_path": "pg_catalog"}
_COMMON_SETTINGS = {
    "DateStyle": "ISO,MDY",
    "default_transaction_isolation": r"read\ committed",
    "default_transaction_read_only": "off",
    "idle_in_transaction_session_timeout": "0",
    "idle_session_timeout": "0",
    "lock_timeout": "0",
    "standard_conforming_strings": "on",
}
_SECONDS_FOR_A_FREE_SLOT = 300
_SECONDS_FOR_A_STATEMENT = 600
_ADMIN = "admin"


class ServerFacts(NamedTuple):
    version: int
    admin_is_superuser: bool
    syncs_to_disk: bool
    prepares_transactions: bool
    on_linux: bool


_FACTS = """SELECT current_setting('server_version_num')::int, current_setting('is_superuser')::bool,
    current_setting('fsync')::bool, current_setting('max_prepared_transactions') <> '0',
    version() ~ 'linux'"""


@contextmanager
def server_faults() -> Iterator[None]:
    try:
        yield
    except (psycopg2.Error, OSError) as error:
        reason = " ".join(hide_passwords(str(error)).split())
        raise DatabaseError(f"The PostgreSQL server failed or does not answer: {reason}") from error


class Admin:
    """Every method raises `DatabaseError`, and none waits for ever."""

    def __init__(self, dsn: str) -> None:
        self._dsn = dsn
        self.idle = IdleConnections()
        for name in _OVERRIDING_VARIABLES:
            if name in os.environ:
                os.unsetenv(name)

    @cached_property
    def facts(self) -> ServerFacts:
        return ServerFacts(*self.run(_FACTS)[0])

    def epoch(self) -> str:
        with self.link() as link:
            return link.epoch

    def run(self, sql: str, values: Any = None) -> list[Row]:
        with self.link() as link:
            return self.run_on(link, sql, values)

    def run_on(self, link: GuardedConnection, sql: str, values: Any = None) -> list[Row]:
        """Copying a large database takes long, so this waits for as long as the server shows life."""
        deadline = Deadline(_SECONDS_FOR_A_STATEMENT)
        with server_faults():
            return link.query(sql, values, lambda: deadline.time_left() > 0 and self._shows_life())

    @contextmanager
    def link(self) -> Iterator[GuardedConnection]:
        link = self.idle.take(_ADMIN) or self.connect()
        try:
            yield link
        except BaseException:
            link.close()
            raise
        self.idle.put(_ADMIN, link)

    @contextmanager
    def inside(self, database: str) -> Iterator[GuardedConnection]:
        link = self.connect(dbname=database)
        try:
            yield link
        finally:
            link.close()
            link.relay.wait_for_exit()

    def connect(self, settings: dict[str, str] | None = None, **parameters: Any) -> GuardedConnection:
        """A new link: the admin's, or with `settings` an untrusted one. Waits while the server is full."""
        deadline, pause = Deadline(_SECONDS_FOR_A_FREE_SLOT), 0.02
        with server_faults():
            while True:
                try:
                    return GuardedConnection(self._open(settings, parameters), untrusted=settings is not None)
                except psycopg2.OperationalError as error:
                    if not is_server_full(error) or deadline.time_left() <= 0:
                        raise
                self.idle.close_all()
                time.sleep(random.uniform(pause / 2, pause))
                pause = min(pause * 2, 0.5)

    def end_backend(self, link: GuardedConnection) -> str:
        """Make sure that a link's backend stops working, and return the server's present epoch."""
        with self.link() as own:
            self.run_on(own, f"SELECT pg_terminate_backend(pid, 2000) {ONE_BACKEND}", (link.pid, link.role))
            return own.epoch

    def _open(self, settings: dict[str, str] | None, parameters: dict[str, Any]) -> Any:
        chosen = {**_COMMON_SETTINGS, **(settings or _ADMIN_SETTINGS)}
        return psycopg2.connect(
            self._dsn,
            options=" ".join(f"-c {name}={value}" for name, value in chosen.items()),
            client_encoding="UTF8",
            application_name="birdi",
            connect_timeout=SECONDS_TO_ANSWER,
            target_session_attrs="any",
            **parameters,
        )

    def _shows_life(self) -> bool:
        try:
            self._open(None, {}).close()
        except psycopg2.Error as error:
            return is_server_full(error)
        return True
