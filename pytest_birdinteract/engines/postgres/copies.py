"""Private copies of a database. They are made ahead of need and dropped in the background.

Each DROP DATABASE forces a checkpoint, which writes every other fresh copy to disk, and a copy that has
reached the disk takes several times as long to remove. Copies that go together are never written.
With fsync off a checkpoint writes none, so one connection drops them in turn.
"""

import secrets
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.engines.postgres.access import PostgresAccess
from pytest_birdinteract.engines.postgres.connections import AdminPool, GuardedConnection, way_to_copy
from pytest_birdinteract.engines.postgres.logins import Logins
from pytest_birdinteract.sql.tokens import quote_name

_TOGETHER = 8
_SECONDS_TO_GATHER = 1.0
_SECONDS_TO_CONNECT = 0.25
_SECONDS_FOR_A_BATCH = 1.0

# Commits do not wait for the disk, and a crash empties unlogged tables.
RESTARTED = "The PostgreSQL server restarted, so this episode's database may have lost changes."


class Copy(NamedTuple):
    """A database, and the login of the same name that alone may connect to it."""

    name: str
    epoch: str


class Copies:
    """The maker of an engine's private copies, which also connects to them and drops them."""

    def __init__(self, admin: AdminPool, logins: Logins, postgres: PostgresAccess) -> None:
        self._admin = admin
        self._logins = logins
        self._postgres = postgres
        self._lock = threading.Lock()
        self._spare: Future[Copy] | None = None
        self._making = ThreadPoolExecutor(1, "birdi-copy")
        self._dropper = Dropper(admin)
        self._last_template: str | None = None
        self._used = False

    def new_name(self) -> str:
        return f"{self._postgres.prefix}x{secrets.token_hex(6)}"

    def create_database(self, name: str, template: str) -> str:
        """Copy `template`, and return the server's epoch, which changes when it restarts."""
        facts, self._used = self._admin.facts, True
        strategy = way_to_copy(facts.version, facts.syncs_to_disk)
        # A copy does not inherit its template's settings.
        self._logins.own_settings[name] = self._logins.own_settings.get(template, {})
        self._dropper.let_batch_pass()
        with self._admin.borrow() as connection:
            self._admin.run_on(
                connection, f"CREATE DATABASE {quote_name(name)} TEMPLATE {quote_name(template)} {strategy}"
            )
            return connection.epoch

    def make(self, template: str) -> Copy:
        name = self.new_name()
        copy = Copy(name, self.create_database(name, template))
        quoted = quote_name(name)
        # Nothing is granted to the owner by name, or one episode's DROP OWNED would touch every copy.
        self._admin.run(
            f"""{self._logins.creation_sql(name)};
            REVOKE CONNECT ON DATABASE {quoted} FROM PUBLIC;
            GRANT CONNECT ON DATABASE {quoted} TO {quoted};
            GRANT CREATE ON DATABASE {quoted} TO PUBLIC"""
        )
        return copy

    def take(self, template: str) -> Copy:
        """Like `make`, for a template that never changes. From the second call in a row for one template, the
        next copy is made in the background."""
        with self._lock:
            asked_again, self._last_template = template == self._last_template, template
            spare = self._spare
            self._spare = self._making.submit(self.make, template) if asked_again else None
        if spare and not asked_again:
            self._discard_spare(spare)
        elif spare and not spare.cancel():
            with suppress(DatabaseError):
                if (copy := spare.result()).epoch == self._admin.epoch():
                    return copy
        return self.make(template)

    def connect(self, copy: Copy) -> GuardedConnection:
        connection = self._logins.connect(copy.name, copy.name)
        if connection.epoch != copy.epoch:
            connection.close()
            raise DatabaseError(RESTARTED)
        return connection

    def discard(self, name: str) -> None:
        self._logins.own_settings.pop(name, None)
        self._dropper.drop_soon(name)

    def drop(self, name: str) -> None:
        self._logins.own_settings.pop(name, None)
        self._dropper.drop(name)

    def close(self) -> None:
        """Raises `DatabaseError` at once if the server is gone, rather than wait for it once per copy."""
        self._making.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            spare, self._spare = self._spare, None
        if self._used:
            self._admin.run("SELECT")
        if spare:
            self._discard_spare(spare)
        self._dropper.finish()

    def _discard_spare(self, spare: Future[Copy]) -> None:
        if not spare.cancel() and not spare.exception():
            self.discard(spare.result().name)


class Dropper:
    """A background queue that drops copies in batches.

    Whatever cannot be dropped, the host finds by its prefix when the run ends.
    """

    def __init__(self, admin: AdminPool) -> None:
        self._admin = admin
        self._changed = threading.Condition()
        self._waiting: list[str] = []
        self._working = False
        self._closing = False
        self._between_batches = threading.Event()
        self._between_batches.set()

    def drop(self, name: str, start: threading.Barrier | None = None) -> bool:
        """Drop a copy and its login, and say whether that worked."""
        with suppress(DatabaseError), self._admin.borrow() as connection:
            # On a full server some get no connection until the others are done.
            with suppress(threading.BrokenBarrierError):
                if start:
                    start.wait(_SECONDS_TO_CONNECT)
            self._admin.run_on(connection, f"DROP DATABASE IF EXISTS {quote_name(name)} WITH (FORCE)")
            self._admin.run_on(connection, f"DROP ROLE IF EXISTS {quote_name(name)}")
            return True
        return False

    def drop_soon(self, name: str) -> None:
        """Waits while the server is a whole batch behind, so that copies cannot fill its disk."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._waiting) < _TOGETHER)
            self._waiting.append(name)
            self._changed.notify_all()
            if not self._working:
                self._working = True
                threading.Thread(target=self._work, name="birdi-drop", daemon=True).start()

    def let_batch_pass(self) -> None:
        """Wait for the batch that is being dropped, whose checkpoints would write a new copy to disk."""
        self._between_batches.wait(_SECONDS_FOR_A_BATCH)

    def finish(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._working)

    def _work(self) -> None:
        while names := self._next_batch():
            # Making the copies has already fetched these facts.
            if self._admin.facts.syncs_to_disk:
                self._drop_together(names)
            else:
                self._drop_in_turn(names)

    def _drop_in_turn(self, names: list[str]) -> None:
        for position, name in enumerate(names, start=1):
            if not self.drop(name):
                # If the server is gone, the rest should not wait for it one after another.
                self._drop_together(names[position:])
                return

    def _drop_together(self, names: list[str]) -> None:
        self._between_batches.clear()
        start = threading.Barrier(max(len(names), 1))
        threads = [threading.Thread(target=self.drop, args=(name, start)) for name in names]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self._between_batches.set()

    def _next_batch(self) -> list[str]:
        with self._changed:
            self._changed.wait_for(
                lambda: self._closing or len(self._waiting) >= _TOGETHER, _SECONDS_TO_GATHER
            )
            names, self._waiting = self._waiting, []
            self._working = bool(names)
            self._changed.notify_all()
            return names
