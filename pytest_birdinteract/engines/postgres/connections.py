"""An engine's connections to the server: guarded ones, idle ones, and the admin's."""

import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import psycopg2
from psycopg2 import extensions

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.secrets import hide_passwords
from pytest_birdinteract.core.threads import Deadline
from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.engines.postgres.relay import Relay

SECONDS_TO_ANSWER = 10

# It changes at every start. A crash of one backend leaves the postmaster, but resets the statistics.
_EPOCH = """SELECT pg_catalog.concat(extract(epoch FROM pg_catalog.pg_postmaster_start_time()), ' ',
    extract(epoch FROM (pg_catalog.pg_stat_get_archiver()).stats_reset))"""
_IDLE_SECONDS = 0.5
_MOST_IDLE = 6

# The role is named too, since a process id may have been reused.
ONE_BACKEND = "FROM pg_stat_activity WHERE pid = %s AND usename = %s"

# libpq sends these after a connection's own options, so nothing that we pass can override them.
_OVERRIDING_VARIABLES = ("PGTZ", "PGDATESTYLE", "PGGEQO")
_ADMIN_SETTINGS = {"synchronous_commit": "off", "statement_timeout": "0", "search_path": "pg_catalog"}
# What is set for the role, the database or the server must not cut SQL short or change its meaning.
NEUTRAL_SETTINGS = {
    "DateStyle": "ISO,MDY",
    "default_transaction_read_only": "off",
    "idle_in_transaction_session_timeout": "0",
    "idle_session_timeout": "0",
    "lock_timeout": "0",
    "standard_conforming_strings": "on",
}
_COMMON_SETTINGS = {**NEUTRAL_SETTINGS, "default_transaction_isolation": "read committed"}
_SECONDS_FOR_A_FREE_SLOT = 300
_SECONDS_FOR_A_STATEMENT = 600
_ADMIN = "admin"


class GuardedConnection:
    """A psycopg2 connection, `raw`, behind a `Relay` that limits its time and its replies.

    It raises `psycopg2.Error`. Two have the same `epoch` if the server did not restart between them.
    """

    def __init__(self, opened: extensions.connection, *, untrusted: bool) -> None:
        self.raw = opened
        self.role = opened.info.user
        self.pid = opened.info.backend_pid
        self.relay = Relay(opened.fileno(), readable=untrusted and not opened.info.ssl_in_use)
        opened.autocommit = True
        try:
            self.epoch: str = self.query(_EPOCH)[0][0]
        except BaseException:
            self.close()
            raise
        opened.autocommit = not untrusted

    @property
    def usable(self) -> bool:
        return not self.raw.closed and self.relay.ending is None

    def query(
        self, sql: str, values: Any = None, keep_waiting: Callable[[], bool] | None = None
    ) -> list[Row]:
        """Run the harness's own SQL."""
        with self.relay.limit(SECONDS_TO_ANSWER, keep_waiting), extensions.cursor(self.raw) as plain:
            plain.execute(sql, values)
            return plain.fetchall() if plain.description is not None else []

    def close(self) -> None:
        # A test's abandoned thread may be inside a call, and `close` would wait for it.
        if not self.raw.closed and self.raw.info.transaction_status == extensions.TRANSACTION_STATUS_ACTIVE:
            self.relay.hang_up()
            return
        with self.relay.limit(1):
            self.raw.close()
        self.relay.hang_up()


class IdleConnections:
    """A few unused connections, kept in case they are needed again.

    Each closes after half a second, so that a worker holds none while it waits for its model.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[tuple[str, GuardedConnection, float]] = []
        self._sweeping = False

    def take(self, key: str) -> GuardedConnection | None:
        while True:
            with self._lock:
                if not (entry := next((e for e in reversed(self._idle) if e[0] == key), None)):
                    return None
                self._idle.remove(entry)
            if entry[1].usable:
                return entry[1]
            entry[1].close()

    def put(self, key: str, connection: GuardedConnection) -> None:
        with self._lock:
            self._idle.append((key, connection, time.monotonic() + _IDLE_SECONDS))
            surplus, self._idle = self._idle[:-_MOST_IDLE], self._idle[-_MOST_IDLE:]
            if not self._sweeping:
                self._sweeping = True
                threading.Thread(target=self._sweep, name="birdi-idle", daemon=True).start()
        for _, extra, _ in surplus:
            extra.close()

    def close_all(self) -> None:
        with self._lock:
            entries, self._idle = self._idle, []
        for _, connection, _ in entries:
            connection.close()

    def _sweep(self) -> None:
        while True:
            with self._lock:
                if not self._idle:
                    self._sweeping = False
                    return
                seconds = self._idle[0][2] - time.monotonic()
                expired = self._idle.pop(0)[1] if seconds <= 0 else None
            if expired:
                expired.close()
            else:
                time.sleep(seconds)


def as_options(settings: Mapping[str, str]) -> str:
    """The value of libpq's `options` that starts a session with these settings."""
    return " ".join(
        "-c " + re.sub(r"[\s\\]", r"\\\g<0>", f"{name}={value}") for name, value in settings.items()
    )


def is_server_full(error: psycopg2.Error) -> bool:
    """Decided by the message, since libpq gives no error code for a refused connection."""
    return any(words in str(error) for words in ("too many clients", "too many connections", "slots are"))


class ServerFacts(NamedTuple):
    """The properties of a server that decide how an engine uses it."""

    version: int
    admin_is_superuser: bool
    syncs_to_disk: bool
    prepares_transactions: bool
    on_linux: bool


_FACTS = """SELECT current_setting('server_version_num')::int, current_setting('is_superuser')::bool,
    current_setting('fsync')::bool, current_setting('max_prepared_transactions') <> '0',
    version() ~ 'linux'"""


def way_to_copy(version: int, syncs_to_disk: bool) -> str:
    """For CREATE DATABASE. Copying files is faster, unless its two checkpoints have to wait for the disk."""
    return "STRATEGY FILE_COPY" if version >= 150000 and not syncs_to_disk else ""


@contextmanager
def server_faults() -> Iterator[None]:
    try:
        yield
    except (psycopg2.Error, OSError) as error:
        reason = " ".join(hide_passwords(str(error)).split())
        raise DatabaseError(f"The PostgreSQL server failed or does not answer: {reason}") from error


class AdminPool:
    """An engine's connections as the admin, opened on demand and shared by its threads.

    Every method raises `DatabaseError`, and none waits for ever.
    """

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
        with self.borrow() as connection:
            return connection.epoch

    def run(self, sql: str, values: Any = None) -> list[Row]:
        with self.borrow() as connection:
            return self.run_on(connection, sql, values)

    def run_on(self, connection: GuardedConnection, sql: str, values: Any = None) -> list[Row]:
        """Run the admin's SQL for as long as the server answers, since a large copy takes long."""
        deadline = Deadline(_SECONDS_FOR_A_STATEMENT)
        with server_faults():
            return connection.query(sql, values, lambda: deadline.time_left() > 0 and self._shows_life())

    @contextmanager
    def borrow(self) -> Iterator[GuardedConnection]:
        connection = self.idle.take(_ADMIN) or self.connect()
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        self.idle.put(_ADMIN, connection)

    @contextmanager
    def inside(self, database: str) -> Iterator[GuardedConnection]:
        connection = self.connect(dbname=database)
        try:
            yield connection
        finally:
            connection.close()
            connection.relay.wait_for_exit()

    def connect(self, settings: dict[str, str] | None = None, **parameters: Any) -> GuardedConnection:
        """Connect as the admin or, with `settings`, for untrusted SQL. Waits while the server is full."""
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

    def end_backend(self, connection: GuardedConnection) -> str:
        """Make sure that a connection's backend stops working, and return the server's present epoch."""
        with self.borrow() as own:
            self.run_on(
                own,
                f"SELECT pg_terminate_backend(pid, 2000) {ONE_BACKEND}",
                (connection.pid, connection.role),
            )
            return own.epoch

    def _open(self, settings: dict[str, str] | None, parameters: dict[str, Any]) -> Any:
        chosen = {**_COMMON_SETTINGS, **(settings or _ADMIN_SETTINGS)}
        return psycopg2.connect(
            self._dsn,
            options=as_options(chosen),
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
