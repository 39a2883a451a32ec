"""A database's own settings: those of `ALTER DATABASE ... SET`, which no copy of it inherits."""

import re
from collections.abc import Iterable

from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.host_request import HostRequest
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE
from pytest_birdinteract.engines.postgres.access import TIME_ZONE
from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection

# They set limits and rights, name things on one server, or change how values reach Python.
_NEVER_CARRIED = re.compile(
    r"""\w+_timeout|(default_)?transaction_\w+|role|session_authorization|row_security|exit_on_error
    |\w*tablespaces?|\w+_libraries|application_name|client_\w+|synchronous_commit|synchronize_seqscans
    |standard_conforming_strings|intervalstyle|bytea_output|extra_float_digits""",
    re.IGNORECASE | re.VERBOSE,
)
_STORED = """
    SELECT pg_catalog.split_part(entry, '=', 1) AS name, pg_catalog.substring(entry, '=(.*)') AS value
    FROM pg_catalog.pg_db_role_setting, pg_catalog.unnest(setconfig) AS entry
    WHERE setrole = 0 AND setdatabase = (SELECT oid FROM pg_catalog.pg_database WHERE datname = {})"""
_FOR_ADMINS = "SELECT lower(name) FROM pg_settings WHERE context <> 'user'"

_ADOPT = "SELECT pg_catalog.set_config(name, value, false) FROM ({}) AS own WHERE {}"
_OF_THIS_DATABASE = _STORED.format("pg_catalog.current_database()")
# Gives a loading session what a new connection would have.
ADOPT_ALL = _ADOPT.format(_OF_THIS_DATABASE, f"name !~* '(?x)^({_NEVER_CARRIED.pattern})$'")
ADOPT_TIME_ZONE = _ADOPT.format(_OF_THIS_DATABASE, f"name = '{TIME_ZONE}'")


def is_carried(name: str) -> bool:
    return not _NEVER_CARRIED.fullmatch(name)


def carried(admin: AdminConnection, settings: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Those that hold in a task's sessions. Of two values for one name, the later counts."""
    for_admins = set(admin.column(_FOR_ADMINS))
    return {
        name: f"ISO,{_date_order(value)}" if name == "DateStyle" else value
        for name, value in settings
        if is_carried(name) and name.lower() not in for_admins
    }


def session_settings(
    admin: AdminConnection, source: str, database: Database, request: HostRequest
) -> dict[str, str]:
    """The settings for every session on a copy of `source`, which is the server's name for `database`."""
    # The official harness works on copies too, so its sessions get none of a template's.
    own = {} if request.task_set.official else carried(admin, admin.rows(_STORED.format("%s"), source))
    return own | {TIME_ZONE: database.timezone or own.get(TIME_ZONE, OFFICIAL_TIME_ZONE)}


def _date_order(style: str) -> str:
    words = set(re.findall(r"\w+", style.upper()))
    if words & {"DMY", "EURO", "EUROPEAN"} or words == {"GERMAN"}:
        return "DMY"
    return "YMD" if "YMD" in words else "MDY"
