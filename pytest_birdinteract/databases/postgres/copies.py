"""Private copies of a database. They are made ahead of need and dropped in the background."""

import secrets
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from pytest_birdinteract.databases.interface import PostgresAccess
from pytest_birdinteract.databases.postgres.admin import Admin
from pytest_birdinteract.databases.postgres.dropping import Dropper
from pytest_birdinteract.databases.postgres.link import Link
from pytest_birdinteract.databases.postgres.logins import Logins
from pytest_birdinteract.databases.sql_tokens import quote_name
from pytest_birdinteract.values.errors import DatabaseError

# Commits do not wait for the disk, and a crash empties unlogged tables.
RESTARTED = "The PostgreSQL server restarted, so this episode's database may have lost changes."

_UNUSED = "unused "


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
        self._spare: Future[Copy] | None = None
        self._making = ThreadPoolExecutor(1, "birdi-copy")
        self._dropper = Dropper(admin)
        self._last_template: str | None = None
        self._used = False

    def new_name(self) -> str:
        return f"{self._postgres.prefix}x{secrets.token_hex(6)}"

    def create_database(self, name: str, template: str) -> str:
        """Returns the server's epoch."""
        facts, self._used = self._admin.facts, True
        # Copying files is the faster way, unless its two checkpoints have to wait for the disk.
        strategy = "STRATEGY FILE_COPY" if facts.version >= 150000 and not facts.syncs_to_disk else ""
        self._dropper.let_batch_pass()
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
        """Like `make`, for a template that never changes. One asked for twice running gets a spare."""
        with self._lock:
            in_demand, self._last_template = template == self._last_template, template
            spare = self._spare
            self._spare = self._making.submit(self._make_spare, template) if in_demand else None
        if spare and not in_demand:
            self._discard_spare(spare)
        elif spare and not spare.cancel():
            with suppress(DatabaseError):
                if (copy := spare.result()).epoch == self._admin.epoch():
                    return copy
        return self.make(template)

    def connect(self, copy: Copy) -> Link:
        link = self._admin.idle.take(f"{_UNUSED}{copy.name}") or self._logins.connect(copy.name, copy.name)
        if link.epoch != copy.epoch:
            link.close()
            raise DatabaseError(RESTARTED)
        return link

    def discard(self, name: str) -> None:
        self._dropper.drop_soon(name)

    def drop(self, name: str) -> None:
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

    def _make_spare(self, template: str) -> Copy:
        """With a connection that waits for a moment, since the first one to a new database is slow."""
        copy = self.make(template)
        self._admin.idle.put(f"{_UNUSED}{copy.name}", self.connect(copy))
        return copy

    def _discard_spare(self, spare: Future[Copy]) -> None:
        if not spare.cancel() and not spare.exception():
            self.discard(spare.result().name)
