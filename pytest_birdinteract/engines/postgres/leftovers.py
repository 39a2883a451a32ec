"""What SQL can leave outside its own database, where dropping the copy would not remove it."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.threads import Deadline
from pytest_birdinteract.engines.postgres.connections import AdminPool, GuardedConnection
from pytest_birdinteract.engines.running import TimeLimit
from pytest_birdinteract.sql.tokens import quote_name

_MAY_CHANGE_ROLES = re.compile(
    r"\b(role|user|authorization|set_config|execute(?!\s+(function|proc)))\b", re.IGNORECASE
)
_ROLE_CREATION = re.compile(
    r'\bcreate\s+(?:role|group|user(?!\s+mapping\b))\s+(?:"([^"]+)"|([\w$]+))', re.IGNORECASE
)
_OWNERS_SETTINGS = """
    SELECT datname FROM pg_db_role_setting LEFT JOIN pg_database ON pg_database.oid = setdatabase
    WHERE setrole = (SELECT oid FROM pg_roles WHERE rolname = %s)"""
_LOCK_SPACE = 0x62697264
_SECONDS_FOR_A_ROLE = 600


def may_change_roles(sqls: Sequence[str]) -> bool:
    return any(map(_MAY_CHANGE_ROLES.search, sqls))


def restore_owner(admin: AdminPool, owner: str) -> None:
    """Reset the owner role's settings and password, which another episode's SQL could read."""
    alter = f"ALTER ROLE {quote_name(owner)}"
    # Another episode may be changing the role just now. It will then do this itself.
    with suppress(DatabaseError):
        scopes = [
            f"IN DATABASE {quote_name(db)}" if db else "" for (db,) in admin.run(_OWNERS_SETTINGS, [owner])
        ]
        resets = "".join(f"{alter} {scope} RESET ALL; " for scope in scopes)
        admin.run(f"SET LOCAL lock_timeout = 200; {resets}{alter} PASSWORD NULL")


def roll_back_prepared(admin: AdminPool, database: str) -> None:
    if not admin.facts.prepares_transactions:
        return
    if prepared := admin.run("SELECT gid FROM pg_prepared_xacts WHERE database = %s", [database]):
        with admin.inside(database) as connection:
            for gid in prepared:
                admin.run_on(connection, "ROLLBACK PREPARED %s", gid)


class CreatedRoles:
    """The roles that one episode's superuser SQL creates by name.

    A role belongs to the whole server, so episodes take turns on its name, and it is dropped along with the
    copy that it was made for. A role that was there before is never dropped.
    """

    def __init__(self, admin: AdminPool, limit: TimeLimit) -> None:
        self._admin = admin
        self._limit = limit
        self._connection: GuardedConnection | None = None
        self._made_for: dict[str, str] = {}

    def claim(self, sql: str, copy: str) -> None:
        for role in sorted({quoted or bare.lower() for quoted, bare in _ROLE_CREATION.findall(sql)}):
            if role not in self._made_for:
                self._connection = self._connection or self._admin.connect()
                self._await_turn(self._connection, role)
                if self._admin.run_on(self._connection, "SELECT FROM pg_roles WHERE rolname = %s", [role]):
                    self._lock(self._connection, "pg_advisory_unlock", role)
                else:
                    self._made_for[role] = copy

    @property
    def held(self) -> bool:
        return bool(self._made_for)

    def release(self, copy: str) -> None:
        """Let go of the roles that a copy made. Call it once that copy is dropped."""
        if not self._connection:
            return
        for role in [role for role, made_for in self._made_for.items() if made_for == copy]:
            del self._made_for[role]
            if self._admin.run_on(self._connection, "SELECT FROM pg_roles WHERE rolname = %s", [role]):
                quoted = quote_name(role)
                self._admin.run_on(self._connection, f"DROP OWNED BY {quoted}; DROP ROLE {quoted}")
            self._lock(self._connection, "pg_advisory_unlock", role)
        if not self._made_for:
            self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _await_turn(self, connection: GuardedConnection, role: str) -> None:
        # Half, so that the wait ends as the harness's error and not as the agent's missed deadline.
        deadline = Deadline(min(_SECONDS_FOR_A_ROLE, self._limit.for_episode() / 2))
        while not self._lock(connection, "pg_try_advisory_lock", role):
            if deadline.time_left() <= 0:
                raise DatabaseError(
                    f"Another episode is still using the role {role}, which this one creates."
                )
            time.sleep(0.05)

    def _lock(self, connection: GuardedConnection, function: str, role: str) -> bool:
        return bool(
            self._admin.run_on(connection, f"SELECT {function}({_LOCK_SPACE}, hashtext(%s))", [role])[0][0]
        )
