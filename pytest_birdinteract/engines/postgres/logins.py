"""The short-lived roles that untrusted SQL logs in as."""

import base64
import hashlib
import hmac
import math
import secrets
from functools import cached_property, partial
from typing import cast

from pytest_birdinteract.core.errors import FatalError
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE, Access
from pytest_birdinteract.engines.postgres.access import TIME_ZONE, PostgresAccess
from pytest_birdinteract.engines.postgres.connections import ONE_BACKEND, AdminPool, GuardedConnection
from pytest_birdinteract.engines.postgres.replication_role import FIRST_VERSION_TO_GRANT
from pytest_birdinteract.engines.postgres.watched import WatchedConnection
from pytest_birdinteract.engines.running import LARGEST_SCRATCH_SPACE
from pytest_birdinteract.sql.tokens import quote_name

_CANCEL = f"SELECT pg_cancel_backend(pid) {ONE_BACKEND}"
_LONGEST_STATEMENT_TIMEOUT = 2**31 - 1
# The official server's settings, which overrule this server's.
_OFFICIAL_SETTINGS = {
    TIME_ZONE: OFFICIAL_TIME_ZONE,
    "IntervalStyle": "postgres",
    "bytea_output": "hex",
    "extra_float_digits": "1",
}


class Logins:
    """The maker of login roles, and of their connections with the official settings.

    `own_settings` has those that a database has in their place, by its name on the server.
    """

    def __init__(self, admin: AdminPool, access: Access, postgres: PostgresAccess) -> None:
        self._admin = admin
        self._access = access
        self._owner = postgres.owner_role
        self.own_settings = {
            names[name]: settings
            for names in (postgres.templates, postgres.shared_copies)
            for name, settings in postgres.settings.items()
        }
        self._password = secrets.token_urlsafe(24)
        self._verifier = self._password if postgres.plain_passwords else _scram_verifier(self._password)

    def creation_sql(self, role: str) -> str:
        if self._access.superuser and not self._admin.facts.admin_is_superuser:
            raise FatalError("--birdi-superuser needs a --birdi-db URL whose user is a superuser.")
        power = "SUPERUSER" if self._access.superuser else ""
        # Any other admin can end a role's backends only as its member.
        members = "" if self._admin.facts.admin_is_superuser else "ROLE CURRENT_USER"
        create = f"CREATE ROLE {quote_name(role)} LOGIN {power} IN ROLE {quote_name(self._owner)} {members}"
        return f"{create}; {self._setup_sql(role)}"

    def reset(self, role: str, database: str) -> None:
        """Undo what a role can do to itself."""
        alter = f"ALTER ROLE {quote_name(role)}"
        forget = f"{alter} RESET ALL; {alter} IN DATABASE {quote_name(database)} RESET ALL"
        self._admin.run(f"{forget}; {self._setup_sql(role)}")

    def connect(self, role: str, database: str) -> GuardedConnection:
        connection = self._admin.connect(
            {**self._settings, **self.own_settings.get(database, {})},
            dbname=database,
            user=role,
            password=self._password,
            gssencmode="disable",
            connection_factory=WatchedConnection,
        )
        watched = cast(WatchedConnection, connection.raw)
        watched.on_cancel = partial(self._admin.run, _CANCEL, (connection.pid, role))
        facts = self._admin.facts
        watched.uses_setter = facts.admin_is_superuser and facts.version < FIRST_VERSION_TO_GRANT * 10_000
        if self._access.clock:
            watched.pin_clock(self._access.clock)
        return connection

    def _setup_sql(self, role: str) -> str:
        alter = f"ALTER ROLE {quote_name(role)}"
        statements = [f"{alter} PASSWORD '{self._verifier}'"]
        if self._admin.facts.admin_is_superuser:
            statements += [
                f"{alter} SET temp_file_limit = {LARGEST_SCRATCH_SPACE // 1024}",
                # Where it is loaded, it would show the gold to everybody who acts as the owner.
                f"{alter} SET pg_stat_statements.track = 'none'",
            ]
        return "; ".join(statements)

    @cached_property
    def _settings(self) -> dict[str, str]:
        milliseconds = math.ceil(min(self._access.sql_timeout * 1000, _LONGEST_STATEMENT_TIMEOUT))
        settings = {
            **_OFFICIAL_SETTINGS,
            "statement_timeout": str(milliseconds),
            "synchronous_commit": "off",
            # Otherwise a scan of the shared copy may start where another episode's has got to.
            "synchronize_seqscans": "off",
        }
        if not self._access.superuser:
            # What the SQL makes then belongs to the owner, like the tables, and outlives this login.
            settings["role"] = self._owner
        if self._admin.facts.on_linux:
            # The query of a worker that was killed stops by itself.
            settings["client_connection_check_interval"] = "1000"
        return settings


def _scram_verifier(password: str) -> str:
    """The password's SCRAM hash. One iteration makes a login cheap, and is enough for a random password."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (salt, stored_key, hmac.digest(salted, b"Server Key", "sha256"))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(base64.b64encode(part).decode() for part in parts))
