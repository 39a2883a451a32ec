"""Runs the Python functions that build a database, as pytest-postgresql would."""

import inspect
from collections.abc import Callable
from typing import Any

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.secrets import Scrubber
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.core.user_code import call_sync_or_async, load_callable, users_traceback
from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection

# A connection that a loader's pool still holds would keep the database from being copied.
_END_OTHERS = """
    SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND pid <> pg_backend_pid()"""


def run_loaders(admin: AdminConnection, database: Database) -> None:
    """Call each in turn, on the database that `admin` is connected to. Raises `UsageError`."""
    info = admin.connection.info
    login = {
        "host": info.host,
        "port": info.port,
        "user": info.user,
        "dbname": info.dbname,
        "password": info.password or None,
    }
    for reference in database.loaders:
        loader = load_callable(reference, "loader", database.folder)
        try:
            _call(loader, login)
        except (Exception, SystemExit) as error:
            raise UsageError(
                f"The loader {reference} of the database {database.name} failed:\n"
                f"{Scrubber([login])(users_traceback(error))}\n"
                f"Correct it. It is called with the keywords {', '.join(login)}."
            ) from None
        admin.run(_END_OTHERS)


def _call(loader: Callable[..., Any], login: dict[str, Any]) -> None:
    # Only newer releases of pytest-postgresql pass it, and psycopg2.connect(**keywords) would refuse it.
    extra = {"autocommit": False} if "autocommit" in inspect.signature(loader).parameters else {}
    call_sync_or_async(lambda keywords: loader(**keywords), login | extra)
