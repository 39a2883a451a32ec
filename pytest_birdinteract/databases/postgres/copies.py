"""Private copies of a database. They are made ahead of need and dropped in the background."""

import secrets
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from pytest_birdinteract.databases.interface import PostgresAccess
from pytest_birdinteract.databases.postgres.admin import Admin
from pytest_birdinteract.databases.postgres.link import Link
from pytest_birdinteract.databases.postgres.logins import Logins
from pytest_birdinteract.databases.sql_tokens import quote_name
from pytest_birdinteract.values.errors import DatabaseError

# Commits do not wait for the disk, and a crash empties unlogged tables.
RESTARTED = "The PostgreSQL server restarted, so this episode's database may have lost changes."

# A Management phase can take two in quick succession: one to be graded on, and one to move on from.
_SPARES = 2
_MOST_WAITING_DROPS = 8


class Copy(NamedTuple):
    """A database, and the login of the same name that alone may connect to it."""

    name: str
    epoch: str


class Copies:
    def __init__(self, admin: Admin, logins: Logins, postgres: PostgresAccess) -> None:
        self._admin = admin
        self._logins = logins
        self._postgres = postgres
        self._lock = threading.Lock()
        self._spares: list[tuple[str, Future[Copy]]] = []
        self._making = ThreadPoolExecutor(1, "birdi-copy")
        self._dropping = ThreadPoolExecutor(1, "birdi-drop")
        self._room_to_wait = threading.Semaphore(_MOST_WAITING_DROPS)
        self._last_template: str | None = None
        self._used = False

    def new_name(self) -> str:
        return f"{self._postgres.prefix}x{secrets.token_hex(6)}"

    def create_database(self, name: str, template: str) -> str:
        """Returns the server's epoch."""
        facts, self._used = self._admin.facts, True
        # Copying files is the faster way, unless its two checkpoints have to wait for the disk.
        strategy = "STRATEGY FILE_COPY" if facts.version >= 150000 and not facts.syncs_to_disk else ""
        with self._admin.link() as link:
            self._admin.run_on(
                link, f"CREATE DATABASE {quote_name(name)} TEMPLATE {quote_name(template)} {strategy}"
            )
            return link.epoch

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
        """Like `make`, for a template that never changes. One that is asked for twice running gets spares."""
        with self._lock:
            in_demand, self._last_template = template == self._last_template, template
            spare = next((entry for entry in self._spares if entry[0] == template), None)
            if spare:
                self._spares.remove(spare)
            unwanted = self._restock(template) if in_demand else []
        for other in unwanted:
            self._dropping.submit(self._drop_spare, other)
        if spare and not spare[1].cancel():
            with suppress(DatabaseError):
                if (copy := spare[1].result()).epoch == self._admin.epoch():
                    return copy
        return self.make(template)

    def connect(self, copy: Copy) -> Link:
        link = self._logins.connect(copy.name, copy.name)
        if link.epoch != copy.epoch:
            link.close()
            raise DatabaseError(RESTARTED)
        return link

    def discard(self, name: str) -> None:
        if self._room_to_wait.acquire(blocking=False):
            with suppress(RuntimeError):  # The engine was closed while an episode was still unwinding.
                dropped = self._dropping.submit(self.drop, name)
                dropped.add_done_callback(lambda _: self._room_to_wait.release())
                return
        self.drop(name)

    def drop(self, name: str) -> None:
        """Whatever cannot be dropped now, the host finds by its prefix."""
        with suppress(DatabaseError):
            self._admin.run(f"DROP DATABASE IF EXISTS {quote_name(name)} WITH (FORCE)")
            self._admin.run(f"DROP ROLE IF EXISTS {quote_name(name)}")

    def close(self) -> None:
        """Raises `DatabaseError` at once if the server is gone, rather than wait for it once per copy."""
        self._making.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            spares, self._spares = self._spares, []
        try:
            if self._used:
                self._admin.run("SELECT")
            for _, spare in spares:
                self._drop_spare(spare)
            self._dropping.shutdown()
        finally:
            self._dropping.shutdown(wait=False, cancel_futures=True)

    def _restock(self, template: str) -> list[Future[Copy]]:
        unwanted = [spare for source, spare in self._spares if source != template]
        self._spares = [entry for entry in self._spares if entry[0] == template]
        while len(self._spares) < _SPARES:
            self._spares.append((template, self._making.submit(self.make, template)))
        return unwanted

    def _drop_spare(self, spare: Future[Copy]) -> None:
        if not spare.cancel() and not spare.exception():
            self.drop(spare.result().name)
