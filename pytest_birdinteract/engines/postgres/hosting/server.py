"""A server as hosting sees it: the admin's connection, its URL and capacity, and the names of a run."""

import hashlib
import os
import re
import secrets
import select
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, Self

import psycopg2
from psycopg2 import sql
from psycopg2.extensions import make_dsn, parse_dsn

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE, Row
from pytest_birdinteract.engines.postgres.connections import NEUTRAL_SETTINGS, way_to_copy

OLDEST_VERSION = 14
PREFIX_PATTERN = "birdi_[0-9a-f]{12}_"

_SETTINGS = {
    **NEUTRAL_SETTINGS,
    "TimeZone": OFFICIAL_TIME_ZONE,
    "client_min_messages": "error",
    # With many tables, the server would take seconds to compile a query of its catalog.
    "jit": "off",
    "transaction_timeout": "0",
}
# The join leaves out the settings that this version of the server lacks.
_RESET = f"""
    RESET ALL; SET statement_timeout = 0;
    SELECT set_config(name, value, false)
    FROM (VALUES {", ".join(map(str, _SETTINGS.items()))}) AS own(name, value) JOIN pg_settings USING (name)
"""

_DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "30", "keepalives_interval": "10"}
_URL_FIX = (
    "Write it as postgresql://USER:PASSWORD@HOST:PORT, with the special characters of the password "
    "percent-encoded (@ is %40, / is %2F, % is %25)."
)

_PER_WORKER = 1
_SPARE = 8

# Episodes log in as ordinary roles, which may not use the reserved connections.
_CAPACITY = """
    SELECT current_setting('max_connections')::int,
        current_setting('superuser_reserved_connections')::int
            + coalesce(current_setting('reserved_connections', true)::int, 0),
        (SELECT sum(numbackends) - 1 FROM pg_stat_database WHERE datname IS NOT NULL)
"""


class AdminConnection:
    """One plain connection as the admin, for hosting.

    It has no time limit, since a dump may load for long, and it raises psycopg2's errors, since hosting
    tells them apart. An engine needs the opposite, and uses `AdminPool`.

    In `run`, each `{}` is one of the `names`, quoted.
    """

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

    @property
    def way_to_copy(self) -> str:
        return way_to_copy(self.connection.server_version, self.value("SHOW fsync") == "on")

    def reset_settings(self) -> None:
        self.run(_RESET)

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


def reach(url: str) -> AdminConnection:
    """The admin's `dsn` is complete, so it works in a worker that has other PG* variables."""
    parameters = parse_url(url)
    try:
        admin = _connect(parameters)
    except psycopg2.Error as error:
        raise connection_refusal(error) from None
    if admin.major_version < OLDEST_VERSION:
        admin.close()
        raise UsageError(
            f"{server_label(admin.dsn)} runs version {admin.major_version}. Use {OLDEST_VERSION} or newer, "
            "or run `birdi setup postgres` and leave this server out."
        )
    if _is_pooled(admin):
        admin.close()
        raise UsageError(
            f"{server_label(admin.dsn)} is behind a connection pooler, such as PgBouncer. A run cannot work "
            "through one, in any pool mode.\nName the server's own host and port: a hosted service calls "
            "that its direct connection."
        )
    return admin


def _is_pooled(admin: AdminConnection) -> bool:
    """A pooler makes up process ids. So does a plain proxy, but that passes on a connection's settings."""
    if admin.value("SELECT pg_backend_pid()") == admin.connection.info.backend_pid:
        return False
    try:
        with (
            closing(psycopg2.connect(admin.dsn, options="-c lock_timeout=1234")) as probe,
            probe.cursor() as cursor,
        ):
            cursor.execute("SHOW lock_timeout")
            return bool(cursor.fetchall() != [("1234ms",)])
    except psycopg2.Error as error:
        return "startup parameter" in str(error)


def server_label(dsn: str) -> str:
    parameters = parse_dsn(dsn)
    return f"The PostgreSQL server at {parameters['host']}:{parameters['port']}"


def parse_url(url: str) -> dict[str, str]:
    """libpq's messages quote the URL, or the piece of a password that it took for a host or a port."""
    with suppress(psycopg2.Error, ValueError):
        parameters: dict[str, str] = parse_dsn(re.sub(r"^(postgres(?:ql)?)\+\w+:", r"\1:", url.strip()))
        misread = any("@" in parameters.get(key, "") for key in ("host", "dbname"))
        if not misread and re.fullmatch(r"[\d,]*", parameters.get("port", "")):
            return _DEFAULTS | parameters
    raise UsageError(f"The database URL cannot be read. {_URL_FIX}")


def _connect(parameters: dict[str, str]) -> AdminConnection:
    named = parameters.get("dbname") or os.environ.get("PGDATABASE", "")
    # A connection to a template would keep it from being copied.
    if not named or named.lower().endswith(("_template", "template1")):
        parameters = parameters | {"dbname": "postgres"}
    admin = AdminConnection(make_dsn(None, **parameters))
    info = admin.connection.info
    found = {"host": info.host, "port": info.port, "user": info.user, "password": info.password or None}
    admin.dsn = make_dsn(admin.dsn, **found)
    return admin


def connection_refusal(error: psycopg2.Error) -> UsageError:
    reason = describe(error)
    if re.search("password|authentication|pg_hba|role .* does not exist", reason):
        return UsageError(
            f"The PostgreSQL server refused the login: {reason}.\nCheck the user and the password. {_URL_FIX}"
        )
    return UsageError(
        f"Cannot connect to the PostgreSQL server: {reason}.\n"
        "Check that it is running, and the host, port and database in its URL."
    )


def require_capacity(dsn: str, workers: int) -> None:
    with AdminConnection(dsn) as admin:
        limit, reserved, used = admin.rows(_CAPACITY)[0]
    free = limit - reserved - used
    needed = workers * _PER_WORKER + _SPARE
    if needed > free:
        fitting = (free - _SPARE) // _PER_WORKER
        fewer = f"Use -n {fitting} or less, or raise" if fitting > 0 else "Raise"
        raise UsageError(
            f"{server_label(dsn)} has {free} free connections (max_connections is {limit}), and "
            f"this run needs {needed}. {fewer} max_connections to {limit + needed - free}."
        )
