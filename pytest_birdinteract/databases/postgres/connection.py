"""One connection to the server, and the few that are kept for a moment in case they are needed again."""

import threading
import time
from collections.abc import Callable
from typing import Any

import psycopg2
from psycopg2.extensions import TRANSACTION_STATUS_ACTIVE, connection, cursor

from pytest_birdinteract.databases.interface import Row
from pytest_birdinteract.databases.postgres.relay import Relay

SECONDS_TO_ANSWER = 10

# It changes at every start. A crash of one backend leaves the postmaster, but resets the statistics.
_EPOCH = """SELECT pg_catalog.concat(extract(epoch FROM pg_catalog.pg_postmaster_start_time()), ' ',
    extract(epoch FROM (pg_catalog.pg_stat_get_archiver()).stats_reset))"""
_IDLE_SECONDS = 0.5
_MOST_IDLE = 4


class GuardedConnection:
    """Raises `psycopg2.Error`. Two links have the same `epoch` if the server did not restart between them."""

    def __init__(self, opened: connection, *, untrusted: bool) -> None:
        self.connection = opened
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
        return not self.connection.closed and self.relay.ending is None

    def query(
        self, sql: str, values: Any = None, keep_waiting: Callable[[], bool] | None = None
    ) -> list[Row]:
        """Run the harness's own SQL."""
        with self.relay.limit(SECONDS_TO_ANSWER, keep_waiting), cursor(self.connection) as plain:
            plain.execute(sql, values)
            return plain.fetchall() if plain.description is not None else []

    def close(self) -> None:
        # A test's abandoned thread may be inside a call, and `close` would wait for it.
        if (
            not self.connection.closed
            and self.connection.info.transaction_status == TRANSACTION_STATUS_ACTIVE
        ):
            self.relay.hang_up()
            return
        with self.relay.limit(1):
            self.connection.close()
        self.relay.hang_up()


class IdleConnections:
    """Closes them after half a second, so that a worker holds none while its model is thinking."""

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

    def put(self, key: str, link: GuardedConnection) -> None:
        with self._lock:
            self._idle.append((key, link, time.monotonic() + _IDLE_SECONDS))
            surplus, self._idle = self._idle[:-_MOST_IDLE], self._idle[-_MOST_IDLE:]
            if not self._sweeping:
                self._sweeping = True
                threading.Thread(target=self._sweep, name="birdi-idle", daemon=True).start()
        for _, extra, _ in surplus:
            extra.close()

    def close_all(self) -> None:
        with self._lock:
            entries, self._idle = self._idle, []
        for _, link, _ in entries:
            link.close()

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


def is_server_full(error: psycopg2.Error) -> bool:
    """libpq gives no error code for a refused connection."""
    return any(words in str(error) for words in ("too many clients", "too many connections", "slots are"))
