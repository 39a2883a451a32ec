"""Connects to a server that the user named, without ever showing its password."""

import os
import re
from contextlib import suppress

import psycopg2
from psycopg2.extensions import make_dsn, parse_dsn

from pytest_birdinteract.databases.server.admin import OLDEST_VERSION, Admin, describe
from pytest_birdinteract.values.errors import UsageError

_DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "30", "keepalives_interval": "10"}
_URL_FIX = (
    "Write it as postgresql://USER:PASSWORD@HOST:PORT, with the special characters of the password "
    "percent-encoded (@ is %40, / is %2F, % is %25)."
)


def reach(url: str) -> Admin:
    """The admin's `dsn` is complete, so it works in a worker that has other PG* variables."""
    parameters = _DEFAULTS | _parse(url)
    try:
        admin = _connect(parameters)
    except psycopg2.Error as error:
        raise UsageError(_explain(describe(error))) from None
    if admin.major_version < OLDEST_VERSION:
        admin.close()
        raise UsageError(
            f"{server_label(admin.dsn)} runs version {admin.major_version}. Use {OLDEST_VERSION} or newer."
        )
    return admin


def server_label(dsn: str) -> str:
    parameters = parse_dsn(dsn)
    return f"The PostgreSQL server at {parameters['host']}:{parameters['port']}"


def _parse(url: str) -> dict[str, str]:
    """libpq's messages quote the URL, or the piece of a password that it took for a host or a port."""
    with suppress(psycopg2.Error, ValueError):
        parameters: dict[str, str] = parse_dsn(re.sub(r"^(postgres(?:ql)?)\+\w+:", r"\1:", url.strip()))
        misread = any("@" in parameters.get(key, "") for key in ("host", "dbname"))
        if not misread and re.fullmatch(r"[\d,]*", parameters.get("port", "")):
            return parameters
    raise UsageError(f"The database URL cannot be read. {_URL_FIX}")


def _connect(parameters: dict[str, str]) -> Admin:
    named = parameters.get("dbname") or os.environ.get("PGDATABASE", "")
    # A connection to a template would keep it from being copied.
    if not named or named.lower().endswith(("_template", "template1")):
        parameters = parameters | {"dbname": "postgres"}
    admin = Admin(make_dsn(None, **parameters))
    info = admin.connection.info
    found = {"host": info.host, "port": info.port, "user": info.user, "password": info.password or None}
    admin.dsn = make_dsn(admin.dsn, **found)
    return admin


def _explain(reason: str) -> str:
    if re.search("password|authentication|pg_hba|role .* does not exist", reason):
        return (
            f"The PostgreSQL server refused the login: {reason}.\nCheck the user and the password. {_URL_FIX}"
        )
    return (
        f"Cannot connect to the PostgreSQL server: {reason}.\n"
        "Check that it is running, and the host, port and database in its URL."
    )
