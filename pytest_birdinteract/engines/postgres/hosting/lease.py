"""A run's claim on its databases and roles on an existing server, and the removal of unclaimed ones.

A live run holds an advisory lock that is numbered after its prefix. The server releases the lock when the
run's connection ends, on whichever machine the run was.
"""

import threading
import time
from contextlib import suppress

import psycopg2
from psycopg2 import errors

from pytest_birdinteract.core.errors import FatalError
from pytest_birdinteract.engines.postgres.hosting import templates
from pytest_birdinteract.engines.postgres.hosting.server import (
    PREFIX_PATTERN,
    AdminConnection,
    RunNames,
    describe,
    server_label,
)

AWAIT_SECONDS = 60.0

_WATCH_SECONDS = 0.1
# A live run that lost its connection takes its lock again well within this time.
_GRACE_SECONDS = 1.5
# pg_locks covers all databases, which matters because runs may connect to different ones.
_UNCLAIMED = f"""
    SELECT left(rolname, -length('owner')) FROM pg_roles WHERE rolname ~ '^{PREFIX_PATTERN}owner$'
    EXCEPT SELECT 'birdi_' || lpad(to_hex(classid::bigint << 32 | objid::bigint), 12, '0') || '_'
    FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
"""
# So that the lock of a machine that vanished is released in minutes, not hours.
_KEEPALIVES = "SET tcp_keepalives_idle = 120; SET tcp_keepalives_interval = 30; SET tcp_keepalives_count = 16"


class Lease:
    """A run's lock on its names on a server.

    It creates the run's owner role, which marks the run there until all else of it is gone.
    """

    def __init__(self, dsn: str, run_id: str) -> None:
        self.names = RunNames.for_run(run_id)
        self._dsn = dsn
        self._turn = threading.Lock()
        self._closed = threading.Event()
        self._fault = ""
        self._lost_at: float | None = None
        self._holder = self._claim()
        try:
            self._holder.run("CREATE ROLE {0} NOLOGIN; GRANT {0} TO CURRENT_USER", self.names.owner)
        except BaseException:
            self._holder.close()
            raise
        threading.Thread(target=self._watch, name="birdi-lease", daemon=True).start()

    def ensure_held(self) -> None:
        """Await the server, for a time that counts from when it was lost."""
        while not self._renew():
            waited = time.monotonic() - (self._lost_at or time.monotonic())
            if self._closed.is_set() or waited > AWAIT_SECONDS:
                raise FatalError(
                    f"{server_label(self._dsn)} has been away for {waited:.0f} s: {self._fault}. "
                    "Start it, and go on with --birdi-resume."
                )
            time.sleep(_WATCH_SECONDS)

    def close(self) -> None:
        """Remove the run's databases and roles. What cannot be removed now is left for the next run."""
        if self._closed.is_set():
            return
        self._closed.set()
        with self._turn:
            with (
                suppress(psycopg2.Error),
                AdminConnection(self._dsn) if self._holder.lost else self._holder as admin,
            ):
                remove_run(admin, self.names)
            self._holder.close()

    def _claim(self) -> AdminConnection:
        holder = AdminConnection(self._dsn)
        try:
            holder.run(_KEEPALIVES)
            # Shared, because the server may not have noticed yet that our last connection is gone.
            holder.rows("SELECT pg_advisory_lock_shared(%s)", int(self.names.prefix.split("_")[1], 16))
        except BaseException:
            holder.close()
            raise
        return holder

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            with suppress(FatalError):
                self._renew()

    def _renew(self) -> bool:
        with self._turn:
            if self._closed.is_set():
                return False
            if not self._holder.lost:
                return True
            self._holder.close()
            self._lost_at = self._lost_at or time.monotonic()
            try:
                self._holder = self._claim()
                intact = self._holder.rows("SELECT FROM pg_roles WHERE rolname = %s", self.names.owner)
            except psycopg2.Error as error:
                self._fault = describe(error)
                return False
            if not intact:
                self._holder.close()
                raise FatalError(
                    f"{server_label(self._dsn)} came back without this run's databases. "
                    "Go on with --birdi-resume."
                )
            self._lost_at = None
            return True


def sweep_server(admin: AdminConnection) -> None:
    """Remove what dead runs left, as far as this user may."""
    if unclaimed := set(admin.column(_UNCLAIMED)):
        time.sleep(_GRACE_SECONDS)
        for prefix in unclaimed & set(admin.column(_UNCLAIMED)):
            with suppress(psycopg2.Error):
                remove_run(admin, RunNames(prefix))


def remove_run(admin: AdminConnection, names: RunNames) -> None:
    """Drop a run's databases and roles. The owner role goes last, since a later sweep looks for it."""
    # More than once, since a worker that outlived its controller may still be cloning.
    for _ in range(3):
        roles = admin.column("SELECT rolname FROM pg_roles WHERE starts_with(rolname, %s)", names.prefix)
        databases = admin.column(
            "SELECT datname FROM pg_database WHERE starts_with(datname, %s)", names.prefix
        )
        if not databases and set(roles) <= {names.owner}:
            _drop_role(admin, names.owner)
            return
        for role in roles:
            with suppress(psycopg2.Error):
                _end_sessions(admin, role)
        for database in databases:
            with suppress(psycopg2.Error):
                admin.run("DROP DATABASE IF EXISTS {} WITH (FORCE)", database)
        for role in set(roles) - {names.owner}:
            with suppress(psycopg2.Error):
                _drop_role(admin, role)


def _end_sessions(admin: AdminConnection, role: str) -> None:
    if not admin.value("SELECT pg_has_role(%s, 'USAGE')", role):
        admin.run("GRANT {} TO CURRENT_USER", role)
    admin.rows("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", role)


def _drop_role(admin: AdminConnection, role: str) -> None:
    try:
        admin.run("DROP ROLE IF EXISTS {}", role)
    except errors.DependentObjectsStillExist:
        # This also revokes its right to set a parameter.
        templates.run_contended(admin, "DROP OWNED BY {0}; DROP ROLE {0}", role)
